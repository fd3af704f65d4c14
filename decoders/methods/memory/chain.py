"""A hidden Markov model of symbols, held as its expected counts, and fitted by EM."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.special import entr, xlogy

from decoders.data.episodes import UNKNOWN
from decoders.data.log import Log
from decoders.model.evidence import log_rising, reward_levels, shrunk
from decoders.model.filtering import NONE, Dynamics, Runs, forward_backward
from decoders.model.inference import runs_of
from decoders.model.tallies import tally
from decoders.verdict.cues import Predicted
from decoders.verdict.gains import joint

# Stepwise EM moves this far towards the counts of each batch.
STEP, FEWEST_BATCHES, LONGEST_BATCH = 0.7, 8, 4_000
IMAGINED_STEPS = 1e-3  # in each row, which rules nothing out and still lets the filter skip states
REMEMBERED = 0.1  # visits of a rare state
STRENGTHS = 8.0 ** np.arange(-3, 4)  # of the Dirichlet priors
AMPLE, SURE = 8, 0.9  # the count and the share of the one cell of a row that is all but certain
NEGLIGIBLE = 1e-3  # a count


class Chain(NamedTuple):
    """Expected counts. The states of a family lie side by side, which keeps the filter quick.

    Attributes:
        flows, outcomes: (A, S, S) and (A, L, S), as the transitions and levels of `Dynamics`.
        emitted, starts: (K, S) for the K symbols, and (S,).
        family: (S,), the state without memory that each state was split from.
    """

    flows: np.ndarray
    outcomes: np.ndarray
    emitted: np.ndarray
    starts: np.ndarray
    family: np.ndarray

    @property
    def n_states(self) -> int:
        return len(self.family)

    @property
    def visits(self) -> np.ndarray:
        return self.emitted.sum(axis=0) + 1e-12

    def doubt(self) -> np.ndarray:
        """For each state, the entropy of its symbol, outcome and next state, over all its steps."""
        tables = self.flows, self.outcomes.swapaxes(1, 2), self.emitted.T[None]
        return np.sum([(entr(n).sum(axis=2) - entr(n.sum(axis=2))).sum(axis=0) for n in tables], 0)

    def parameters(self) -> tuple[np.ndarray, Dynamics]:
        """The evidence of each symbol and of none, and the rest of what the filter takes."""
        prior = self.visits / self.visits.sum()
        levels = shrunk(self.outcomes.swapaxes(1, 2), 1 / self.outcomes.shape[1], IMAGINED_STEPS)
        transition, start = (shrunk(n, prior, IMAGINED_STEPS) for n in (self.flows, self.starts))
        evidence = np.vstack([self.emitted / self.visits, np.ones(self.n_states)])
        return evidence, Dynamics(transition, levels.swapaxes(1, 2), start, prior)

    def taken(self, states: np.ndarray) -> "Chain":
        """The counts of these states, in this order."""
        return Chain(self.flows[:, states][..., states], *(part[..., states] for part in self[1:]))

    def grouped(self, group: np.ndarray) -> "Chain":
        """The counts of groups of states, which must lie within families."""
        first = np.unique(group, return_index=True)[1]
        member = csc_array((np.ones(len(group)), group, np.arange(len(group) + 1)))

        def summed(table: np.ndarray) -> np.ndarray:
            return (member @ table.reshape(-1, len(group)).T).T.reshape(*table.shape[:-1], -1)

        flows = np.stack([member @ table for table in summed(self.flows)])
        return Chain._make([flows, *map(summed, self[1:4]), self.family[first]])


class Scored(NamedTuple):
    """A chain, its log-evidence and log-likelihood, and the likeliest state at each position."""

    chain: Chain
    evidence: float
    likelihood: float
    states: np.ndarray


@dataclass(frozen=True, eq=False)
class Sequences:
    """A log of symbols.

    Attributes:
        runs: A row is a symbol, or K where none was logged. A level includes the ending.
        shape: A, L and K.
    """

    runs: Runs
    shape: tuple[int, int, int]

    @classmethod
    def of(cls, log: Log, symbols: np.ndarray, n_symbols: int) -> "Sequences":
        """From the symbol of each observation of a log."""
        episodes = log.episodes
        assert episodes is not None
        level = 0 if episodes.rewards is None else reward_levels(episodes.rewards)
        levels, level = np.unique(2 * level + episodes.step_ends_episode, return_inverse=True)
        runs = runs_of(episodes, log.action, level, symbols)
        runs.row[~episodes.is_logged] = n_symbols
        return cls(runs, (len(log.actions), len(levels), n_symbols))

    def steps(self, states: np.ndarray) -> Predicted:
        """The steps between these states of the positions, with their next symbols and outcomes."""
        action, level, symbol, _ = self.runs
        now = np.flatnonzero(action != NONE)
        given, effect = joint(states[now], action[now]), joint(symbol[now + 1], level[now])
        return Predicted(now, self.first[now], states[now], given, effect)

    @cached_property
    def first(self) -> np.ndarray:
        """For each position, the first of its run."""
        opens = np.append(True, self.runs.action[:-1] == NONE)
        return np.flatnonzero(opens)[opens.cumsum() - 1]

    @cached_property
    def batches(self) -> list[Runs]:
        """Stretches of the runs. The step between two of them is left out."""
        size = min(len(self.first) // FEWEST_BATCHES + 1, LONGEST_BATCH)
        parts = []
        for begin in range(0, len(self.first), size):
            parts.append(Runs(*(np.array(c[begin : begin + size], np.int32) for c in self.runs)))
            parts[-1].action[-1] = NONE
        return parts

    def counted(self, states: np.ndarray, family: np.ndarray) -> Chain:
        """The chain whose state at each position is known, or else UNKNOWN."""
        (n_actions, n_levels, n_symbols), size = self.shape, len(family)
        action, level, symbol, is_start = self.runs
        return Chain(
            tally((n_actions, size, size), action, states, np.append(states[1:], UNKNOWN)),
            tally((n_actions, n_levels, size), action, level, states),
            tally((n_symbols + 1, size), symbol, states)[:-1],
            tally((size,), states[is_start]),
            family,
        )

    def of_partition(self, part: np.ndarray) -> Scored:
        """The chain without memory whose states are these parts of the symbols."""
        is_used = np.isin(np.arange(len(part)), self.runs.row)
        parts, state = np.unique(part[is_used]), np.full(len(part) + 1, UNKNOWN)
        state[:-1] = np.searchsorted(parts, part)
        return self.scored(self.counted(state[self.runs.row], np.arange(len(parts))))

    def trained(self, chain: Chain, n_batches: int, rng: np.random.Generator) -> Chain:
        """Stepwise EM, as in Liang and Klein, "Online EM for Unsupervised Models"."""
        count = len(self.batches)
        order = np.concatenate([rng.permutation(count) for _ in range(-(-n_batches // count))])
        totals = [table.copy() for table in chain[:4]]
        # A rare state would be forgotten between its batches, without a trace of its first counts.
        kept = (chain.visits < count * self.shape[0]) * REMEMBERED / chain.visits.clip(1)
        traces = [chain.flows * kept[:, None], *(table * kept for table in chain[1:4])]
        for index in order[:n_batches]:
            current = Chain._make([*totals, chain.family])
            found = _expected(self.batches[index], *current.parameters())[0]
            for total, table, trace in zip(totals, found, traces, strict=True):
                total *= 1 - STEP
                total += np.multiply(table, STEP * count, out=table)
                total += trace
        return Chain._make([*totals, chain.family])

    def scored(self, chain: Chain) -> Scored:
        """One pass of EM over all the steps, and the evidence for its result.

        That is the lower bound of Cheeseman and Stutz, "Bayesian Classification (AutoClass)".
        """
        chain = chain.taken(np.flatnonzero(chain.visits > NEGLIGIBLE))
        emission, dynamics = chain.parameters()
        totals, states, likelihood = [np.zeros(table.shape) for table in chain[:4]], [], 0.0
        for batch in self.batches:
            found, part, beliefs = _expected(batch, emission, dynamics)
            likelihood += part
            states.append(beliefs.argmax(axis=1))
            for total, table in zip(totals, found, strict=True):
                total += table
        chances = dynamics.transition, dynamics.levels, emission[:-1], dynamics.start
        evidence = likelihood - sum(
            xlogy(n, p + 1e-300).sum() for n, p in zip(totals, chances, strict=True)
        )
        flows, outcomes, emitted, starts = totals
        evidence += sum(map(table_evidence, (flows, outcomes.swapaxes(1, 2), emitted.T, starts)))
        return Scored(
            Chain._make([*totals, chain.family]), evidence, likelihood, np.concatenate(states)
        )


def table_evidence(counts: np.ndarray) -> float:
    """The log-evidence of rows of counts, under the best mixture of priors centred on their sum.

    A row that is all but certain is given its first draw, as in Berger and Pericchi, "The Intrinsic
    Bayes Factor". Otherwise each step of a long corridor would pay for naming its successor.
    """
    counts = counts.reshape(-1, counts.shape[-1])
    row, column = np.nonzero(counts > NEGLIGIBLE)
    if not len(cells := counts[row, column]):
        return 0.0
    usual, totals = np.bincount(column, cells)[column] / cells.sum(), np.bincount(row, cells)
    terms = np.array(
        [np.bincount(row, log_rising(a * usual, cells)) - log_rising(a, totals) for a in STRENGTHS]
    )
    odds, weights = np.exp(terms - terms.max(axis=0)), np.full(len(terms), 1 / len(terms))
    for _ in range(10):
        weights *= (odds / (weights @ odds)).mean(axis=1)
    given = -np.log(usual) @ (cells > np.maximum(SURE * totals[row], AMPLE))
    return float((np.log(weights @ odds) + terms.max(axis=0)).sum() + given)


def _expected(
    runs: Runs, emission: np.ndarray, dynamics: Dynamics
) -> tuple[tuple[np.ndarray, ...], float, np.ndarray]:
    """The counts of a chain for one batch, its log-likelihood, and its beliefs."""
    found, size = forward_backward(emission, runs, dynamics), len(runs.row)
    shown = csc_array(
        (np.ones(size, np.float32), runs.row, np.arange(size + 1)), (len(emission), size)
    )
    starts = found.beliefs[runs.is_start > 0].sum(axis=0)
    counts = found.flows, found.levels, (shown @ found.beliefs)[:-1], starts
    return counts, found.log_likelihoods.sum(), found.beliefs
