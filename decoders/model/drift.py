"""Share data between the steps of episodes, as far as their outcomes allow.

Each group of data, such as a state and an action, follows a random walk over the steps. Its rate
is the variance that one step adds, in units of that of one outcome: 0 pools all steps, and a large
rate keeps them apart. See Smith, "A Generalization of the Bayesian Steady Forecasting Model".
"""

import numpy as np

from decoders.data.vocabulary import number_integers
from decoders.model.evidence import DECISIVE, log_rising

RATES = 10.0 ** np.arange(-5, 2)
MIXING_ROUNDS = 30
# Nats for drift in any group. Few suffice, since allowing for drift that is not there costs little.
LEAST_EVIDENCE = 3.0


def drift_evidence(step: np.ndarray, group: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """How much better each step is predicted from the recent ones than from all steps pooled.

    Args:
        step, group, outcome: Whole numbers from 0, with one entry for each datum.

    Returns:
        The log Bayes factor of each of `RATES` for each group, as (rates, groups).
    """
    from scipy.sparse import csr_array

    width, n_steps = int(outcome.max(initial=0)) + 1, int(step.max(initial=0)) + 1
    keys, column = number_integers(np.append(group.astype(np.int64) * width + outcome, 0))
    table = csr_array((np.ones(len(step)), (step, column[:-1])), (n_steps, len(keys)))
    owner, rates = keys // width, RATES[:, None]
    pooled = table.sum(axis=0) / np.maximum(np.bincount(group, minlength=1), 1)[owner]
    prior = 1 / (rates * n_steps)  # which lets a group stray as far as its walk does
    carried = np.zeros((len(RATES), len(keys)))
    totals, evidence = np.zeros((2, len(RATES), owner[-1] + 1))
    for row in map(slice, table.indptr[:-1], table.indptr[1:]):
        seen, counts = table.indices[row], table.data[row]
        groups, first = np.unique(owner[seen], return_index=True)
        sizes = np.add.reduceat(counts, first)
        gains = log_rising(prior * pooled[seen] + carried[:, seen], counts)
        gains = np.add.reduceat(gains - counts * np.log(pooled[seen]), first, axis=1)
        evidence[:, groups] += gains - log_rising(prior + totals[:, groups], sizes)
        totals[:, groups] += sizes
        carried[:, seen] += counts
        kept = 1 / (1 + rates * totals)
        totals *= kept
        carried *= kept[:, owner]
    return evidence


def drift_rates(evidence: np.ndarray) -> tuple[np.ndarray, float]:
    """Each group's most probable rate, under a prior that is fitted to all the groups.

    Also gives the evidence that any group drifts. If that is too little, it and all rates are 0.
    """
    logs = np.vstack([np.zeros(evidence.shape[1]), evidence])
    likelihood, prior = np.exp(logs - logs.max(axis=0)), np.full(len(logs), 1 / len(logs))
    for _ in range(MIXING_ROUNDS):
        prior = prior * (likelihood / (prior @ likelihood)).mean(axis=1)
    total = float(np.sum(np.log(prior @ likelihood) + logs.max(axis=0)))
    rates = np.append(0, RATES)[(prior[:, None] * likelihood).argmax(axis=0)]
    return (rates, total) if total > LEAST_EVIDENCE else (0 * rates, 0.0)


def local_means(sums: np.ndarray, sizes: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The mean at each step, given the data of all steps, or 0 in a column that has none.

    Args:
        sums, sizes: (steps, columns), the total of each step's data and how many they are.
        rates: (columns,).
    """
    data = np.stack([sums, sizes], axis=1)
    smoothed = data.astype(float)
    for order in slice(None), slice(None, None, -1):
        carried = np.zeros(data.shape[1:])
        for total, own in zip(smoothed[order], data[order], strict=True):
            total += carried
            carried += own
            carried /= 1 + rates * carried[1]
    return smoothed[:, 0] / np.maximum(smoothed[:, 1], 1e-300)


def trend(step: np.ndarray, group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each group, the slope of its values over the steps if a line explains them, or else 0.

    Unlike a random walk, a line also holds at steps far from any data.
    """
    sizes = np.bincount(group)
    t, y = (x - (np.bincount(group, x) / np.maximum(sizes, 1))[group] for x in (step, values))
    y = y * (np.abs(y) > 1e-9 * np.abs(values))
    tt, ty, yy = (np.bincount(group, x) + 1e-300 for x in (t * t, t * y, y * y))
    unexplained = np.maximum(1 - ty / tt * ty / yy, 1e-12)
    # Few distinct values lie on a line by chance, so only those count as evidence.
    distinct = np.bincount(np.unique(group + 1j * values).real.astype(int))
    is_line = (unexplained < 0.1) & (-(distinct - 2) / 2 * np.log(unexplained) > DECISIVE)
    return np.where(is_line & (yy > 1e-200), ty / tt, 0)
