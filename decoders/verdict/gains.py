"""How much a finer table predicts beyond a coarser one: the test behind most checks.

Each step is predicted from the steps before it in its fine group, shrunk towards the coarse
table, so no step is scored by a table that has seen it. The total gain is then the log Bayes factor
of a Dirichlet–multinomial model, and by chance it exceeds k nats with probability under exp(−k).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from decoders.model.evidence import log_rising

# A gain counts from this many nats in all.
SIGNIFICANT = 8.0
# How many steps the coarse table is worth within a fine group.
STRENGTHS = 4.0 ** np.arange(-2, 7)[:, None]


class Gain(NamedTuple):
    """For each state, what the finer table adds there, in nats for each step of the whole log."""

    by_state: np.ndarray

    @property
    def size(self) -> float:
        return float(self.by_state.sum())


def joint(*columns: np.ndarray) -> np.ndarray:
    """A small number for each combination of values that occurs. Values are integers from 0."""
    key = columns[0].astype(np.int64)
    for column in columns[1:]:
        key = key * (int(column.max(initial=0)) + 1) + column
        if key.max(initial=0) > 8 * len(key):
            key = np.unique(key, return_inverse=True)[1]
    return key


def sharing(*columns: np.ndarray) -> np.ndarray:
    """For each step, how many steps have its combination of values."""
    key = joint(*columns)
    return np.bincount(key)[key]


def chance(target: np.ndarray, given: np.ndarray) -> np.ndarray:
    """For each step, the frequency of its target among the steps with its condition."""
    return sharing(given, target) / sharing(given)


def entropy(target: np.ndarray, given: np.ndarray) -> float:
    return float(-np.log(chance(target, given)).mean())


def gain(
    target: np.ndarray,
    coarse: np.ndarray,
    group: tuple[np.ndarray, ...],
    state: np.ndarray,
    tries: int = 1,
) -> Gain:
    """What the columns of `group` add to `coarse`, the probability of each step's target.

    A group lies within one state. The size is what the finer table would gain with unlimited
    data, since thin data can prove a large effect long before it can profit from it. The best
    of several `tries` must be that many times less likely by chance.
    """
    n_states = int(state.max(initial=0)) + 1
    key = _hashed(np.zeros(len(state), np.uint64), *group)
    (groups, group_sizes), (cells, cell_sizes) = _repeated(key), _repeated(_hashed(key, target))
    found = np.zeros(n_states)
    # Where steps of one group agree no more than chance has it, there is nothing to measure.
    agreement = np.bincount(state[cells], cell_sizes * (cell_sizes - 1) / coarse[cells], n_states)
    pairs = np.bincount(state[groups], group_sizes * (group_sizes - 1), n_states)
    if not np.any(agreement - pairs > 4 * np.sqrt(pairs) + 1e-6):
        return Gain(found)

    def summed(rows: np.ndarray, sizes: np.ndarray, prior: np.ndarray) -> np.ndarray:
        terms = log_rising(prior, sizes) - sizes * np.log(prior)
        return np.array([np.bincount(state[rows], row, n_states) for row in terms])

    evidence = summed(cells, cell_sizes, STRENGTHS * coarse[cells])
    evidence = evidence - summed(groups, group_sizes, STRENGTHS)

    # States that stand out get a strength of their own, and the others are tested together.
    significant = SIGNIFICANT + np.log(tries)
    alone = evidence.max(axis=0) > significant + np.log(n_states)
    evidence[:, ~alone] = evidence[:, ~alone].sum(axis=1, keepdims=True)
    best = evidence.max(axis=0)
    strength = np.where(evidence >= best - 2, STRENGTHS, 0).max(axis=0)  # the cautious end
    rows = np.flatnonzero(best[state] > significant)
    prior, base = strength[state[rows]], coarse[rows]
    information = digamma(prior * base + 1) - digamma(prior + 1) - np.log(base)
    return Gain(found + np.bincount(state[rows], information, n_states) / len(state))


def _hashed(key: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """Mix columns into the keys' upper bits, which is quicker than numbering the combinations."""
    for column in columns:
        key = (key + column.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return key


def _repeated(key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One step for each hashed key that occurs more than once, and how often it does."""
    low = np.uint64((1 << len(key).bit_length()) - 1)  # these bits carry the step through the sort
    packed = np.sort(key & ~low | np.arange(len(key), dtype=np.uint64))
    begins = np.flatnonzero(np.append(True, (packed[1:] ^ packed[:-1]) > low))
    sizes = np.diff(begins, append=len(key))
    return (packed[begins[sizes > 1]] & low).astype(np.int64), sizes[sizes > 1].astype(float)
