"""What is known of a group of observations apart from their looks: its past, future and pay."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoders.methods.vectors.chains import Chains
from decoders.model.evidence import log_rising

MIXING_ROUNDS, MIXING_WORK = 150, 100_000_000
# The prior is worth this many observations, as a share of what suits dense dynamics.
CONCENTRATIONS = 1, 1 / 4, 1 / 16


@dataclass(frozen=True, eq=False)
class Profiles:
    """One row of counts for each group. Its columns form blocks, each a multinomial sample.

    `block` gives the block of each column, in ascending order.
    """

    counts: np.ndarray
    block: np.ndarray
    has_past: bool = True

    @classmethod
    def of(
        cls, chains: Chains, groups: np.ndarray, n_groups: int, labels: np.ndarray, past: bool
    ) -> "Profiles":
        """Count what surrounds each group, with the neighbours known by their `labels`.

        For each action there is a block of next labels and one of rewards. One more says whether
        the episode terminated. With `past`, the last holds the previous action and label, or the
        start.
        """
        steps, n_actions, n_labels = chains.steps, chains.n_actions, labels.max() + 1
        action, here, pairs = chains.action[steps], groups[steps], n_actions * n_labels

        def tally(group: np.ndarray, column: np.ndarray | int, width: int) -> np.ndarray:
            counts = np.bincount(group * width + column, minlength=n_groups * width)
            return counts.reshape(n_groups, width)

        acts = chains.acted >= 0
        paid = chains.acted[acts] * chains.n_levels + chains.level[acts]
        tables = [
            tally(here, action * n_labels + labels[steps + 1], pairs),
            tally(groups[acts], paid, n_actions * chains.n_levels),
            tally(groups[steps + 1], chains.final[steps + 1], 2),
        ]
        widths = [n_labels] * n_actions + [chains.n_levels] * n_actions + [2]
        if past:
            tables.append(tally(groups[steps + 1], action * n_labels + labels[steps], pairs))
            tables.append(tally(groups[chains.first], 0, 1))
            widths.append(pairs + 1)
        counts = np.hstack(tables)
        used = counts.any(axis=0)
        block = np.repeat(np.arange(len(widths)), widths)[used]
        return cls(counts[:, used].astype(float), np.unique(block, return_inverse=True)[1], past)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.block, prepend=-1))

    def _totals(self, counts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(counts, self._starts, axis=-1)

    @cached_property
    def _prior(self) -> np.ndarray:
        """Dirichlet weights: the pooled frequencies, worth a few observations in each block."""
        pooled = self.counts.sum(axis=0)
        strength = np.minimum(np.bincount(self.block), 2 * np.sqrt(np.bincount(self.block)))
        dense = pooled * (strength / self._totals(pooled))[self.block]
        priors = (share * dense for share in CONCENTRATIONS)
        return max(priors, key=lambda prior: self._evidence(self.counts, prior).sum())

    def evidence(self, counts: np.ndarray) -> np.ndarray:
        """The log marginal likelihood of each row."""
        return self._evidence(counts, self._prior)

    def _evidence(self, counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
        def rising(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
            rows, columns = np.nonzero(counts)
            terms = log_rising(prior[columns], counts[rows, columns])
            return np.bincount(rows, terms, len(counts))

        return rising(counts, prior) - rising(self._totals(counts), self._totals(prior))

    def columns(self) -> np.ndarray:
        """The counts and their blocks' totals, a group to a column, for `merging_gains`."""
        return np.vstack([self.counts.T, self._totals(self.counts).T]).astype(np.int64, order="C")

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The evidence's term for every count that a column can reach, and where each begins."""
        pooled = self.counts.sum(axis=0)
        lengths = np.r_[pooled, self._totals(pooled)].astype(np.int64) + 1
        prior, starts = np.r_[self._prior, self._totals(self._prior)], lengths.cumsum() - lengths
        counts = np.arange(lengths.sum()) - starts.repeat(lengths)
        terms = log_rising(prior.repeat(lengths), counts)
        terms[starts[len(pooled)] :] *= -1
        return terms, starts

    def merging_gains(self, columns: np.ndarray, one: int, others: np.ndarray) -> np.ndarray:
        """The gain in evidence from merging one group with each of the others."""
        (terms, starts), used = self._terms, np.flatnonzero(columns[:, one])
        own, theirs = columns[used, one], columns[used].take(others, axis=1) + starts[used, None]
        together = terms.take(theirs + own[:, None]) - terms.take(theirs)
        return together.sum(axis=0) - terms[starts[used] + own].sum()

    def as_mixtures(
        self, counts: np.ndarray, sources: np.ndarray, allowed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Explain each row as a blend of its `allowed` sources: the shares, and the evidence."""
        weights = sources + self._prior
        chances = (weights / self._totals(weights)[:, self.block]).astype(np.float32)
        shares = (allowed / allowed.sum(axis=1, keepdims=True)).astype(np.float32)
        counts = counts.astype(np.float32)
        for _ in range(
            np.clip(MIXING_WORK // max(len(counts) * sources.size, 1), 10, MIXING_ROUNDS)
        ):
            # EM creeps where sources are alike, so each step is lengthened.
            pull = (counts / (shares @ chances)) @ chances.T + 1e-12
            shares *= (pull / pull.max(axis=1, keepdims=True)) ** 2
            shares /= shares.sum(axis=1, keepdims=True)
            shares[shares < 1e-12] = 0  # subnormal numbers are slow
        price = 0.5 * np.log1p(counts.sum(axis=1)) * np.maximum((shares > 0.02).sum(axis=1) - 1, 1)
        return shares, (counts * np.log(shares @ chances)).sum(axis=1, dtype=float) - price
