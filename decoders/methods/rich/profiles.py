"""What is known of a group of observations apart from their looks: its past, future and pay."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from decoders.methods.rich.chains import Chains

MIXING_ROUNDS = 150


@dataclass(frozen=True, eq=False)
class Profiles:
    """One row of counts for each group. Its columns form blocks, each a multinomial sample.

    `block` gives the block of each column, in ascending order.
    """

    counts: np.ndarray
    block: np.ndarray

    @classmethod
    def of(
        cls, chains: Chains, groups: np.ndarray, n_groups: int, labels: np.ndarray
    ) -> "Profiles":
        """Count what surrounds each group, with the neighbours known by their `labels`.

        For each action there is a block of next labels and one of rewards. One more holds the
        previous action and label, or the start, and the last whether the episode terminated.
        """
        steps, n_actions, n_labels = chains.steps, chains.n_actions, labels.max() + 1
        action, here, pairs = chains.action[steps], groups[steps], n_actions * n_labels

        def tally(group: np.ndarray, column: np.ndarray | int, width: int) -> np.ndarray:
            counts = np.bincount(group * width + column, minlength=n_groups * width)
            return counts.reshape(n_groups, width)

        paid = action * chains.n_levels + chains.level[steps]
        counts = np.hstack([
            tally(here, action * n_labels + labels[steps + 1], pairs),
            tally(here, paid, n_actions * chains.n_levels),
            tally(groups[steps + 1], action * n_labels + labels[steps], pairs),
            tally(groups[chains.first], 0, 1),
            tally(groups[steps + 1], chains.final[steps + 1], 2),
        ])  # fmt: skip
        widths = [n_labels] * n_actions + [chains.n_levels] * n_actions + [pairs + 1, 2]
        used = counts.any(axis=0)
        block = np.repeat(np.arange(len(widths)), widths)[used]
        return cls(counts[:, used].astype(float), np.unique(block, return_inverse=True)[1])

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
        return pooled * (strength / self._totals(pooled))[self.block]

    @cached_property
    def _log_normaliser(self) -> float:
        return float(gammaln(self._prior).sum() - gammaln(self._totals(self._prior)).sum())

    def evidence(self, counts: np.ndarray) -> np.ndarray:
        """The log marginal likelihood of each row."""
        weights = counts + self._prior
        cells, totals = gammaln(weights), gammaln(self._totals(weights))
        return cells.sum(axis=-1) - totals.sum(axis=-1) - self._log_normaliser

    def as_mixtures(
        self, counts: np.ndarray, sources: np.ndarray, allowed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Explain each row as a blend of its `allowed` sources: the shares, and the evidence."""
        weights = sources + self._prior
        chances = weights / self._totals(weights)[:, self.block]
        shares = allowed / allowed.sum(axis=1, keepdims=True)
        for _ in range(MIXING_ROUNDS):
            # EM creeps where sources are alike, so each step is lengthened.
            pull = (counts / (shares @ chances)) @ chances.T + 1e-12
            shares *= (pull / pull.max(axis=1, keepdims=True)) ** 2
            shares /= shares.sum(axis=1, keepdims=True)
        price = 0.5 * np.log1p(counts.sum(axis=1)) * np.maximum((shares > 0.02).sum(axis=1) - 1, 1)
        return shares, (counts * np.log(shares @ chances)).sum(axis=1) - price
