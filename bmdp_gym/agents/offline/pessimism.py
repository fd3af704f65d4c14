"""Pessimistic Q values: what a plan may count on, given the returns that a log shows."""

import numpy as np

from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.empirical_model import EmpiricalModel
from decoders.data.vocabulary import number_integers
from decoders.model import shrinkage

# Posterior standard deviations taken off a mean, for a logger that acts at random and for one
# that always knows what it wants.
LEAST_ERRORS, MOST_ERRORS = 0.05, 2.5


class Pessimism:
    """Lowers the estimates of a model. What a state never tried leads to the worst.

    By default, means are shrunk and lose a part of their errors. If the logger acts at random,
    how often it tried an action says nothing, and the posterior mean is the best guide. The more
    it has preferences, the more a rare action is likely to be bad.

    With a `weight`, a state and action tried N times loses weight / √N of the range instead.
    """

    def __init__(self, table: EmpiricalModel, weight: float | None) -> None:
        self.table, self.weight = table, weight
        decisiveness, self.discernment = preferences(table.log)
        self.errors = LEAST_ERRORS + (MOST_ERRORS - LEAST_ERRORS) * decisiveness

    def q(self, step: int, value: np.ndarray) -> np.ndarray:
        """From the discounted V of the next step to Q, as (nodes, A)."""
        table, cells = self.table, self.table.cells
        returns, tries = table.returns(step, value), table.log.pair_counts[cells.states]
        worst, best = table.extremes(returns, value)
        at, share = (cells.context, cells.action), 0.0
        if table.by_context:
            (mean, error), share = shrinkage.by_context(returns, cells)
        elif self.weight is None:
            mean, error = shrinkage.by_state(
                returns.pooled(cells.pair, tries.size), cells.n_actions
            )
        else:
            mean = returns.pooled(cells.pair, tries.size).means.reshape(tries.shape)
        mean = np.clip(mean, worst, best)
        if self.weight is None:  # at most half way to the worst, or a far goal would look like none
            q = mean - np.minimum(self.errors * error, (mean - worst) / 2)
        else:
            q = np.maximum(mean - self.weight * (best - worst) / np.sqrt(tries + 1e-9), worst)
        # A plan seeks out what a state promises beyond a context's own steps, and where that is
        # false it tries it again and again. So it is taken back, as far as contexts differ.
        own = q[at] - share**2 * np.maximum(q[at] - returns.means, 0)
        # Even where a state says next to nothing, its order of the actions is better than none.
        trust = max(1 - max(share**2, self.discernment), 1e-3) * (tries > 0)
        q = worst + trust * (q - worst) - 1e-9 * max(-worst, best)  # a tie goes to what was tried
        q[at] = own
        return q


def preferences(log: DecodedLog) -> np.ndarray:
    """How far the logger is from uniform actions, and from choosing by the state alone.

    Both reach 1 if it always takes the same action in a context.
    """
    steps, pairs = log.steps, log.pair_counts
    cells, cell = number_integers(steps.context.astype(np.int64) * log.n_actions + steps.action)
    by_cell, context = np.bincount(cell, steps.count), cells // log.n_actions
    visits = np.bincount(context, by_cell, len(log.states))
    state = np.indices(pairs.shape)[0].ravel()
    if (weights := visits * (visits > 1)).any():
        by_state = _agreement(pairs.ravel(), state, np.bincount(log.states, weights, log.n_states))
        by_context = _agreement(by_cell, context, weights)
    else:
        by_state = by_context = _agreement(pairs.ravel(), state, weights := pairs.sum(axis=1))
    bases = np.array([1 / np.count_nonzero(pairs.any(axis=0)), by_state])
    # Agreement grows with the square of a preference, so its noise must not pass for one.
    sure = by_context - 2 * np.sqrt(np.count_nonzero(weights)) / weights.sum()
    return np.sqrt(np.maximum(sure - bases, 0) / np.maximum(1 - bases, 1e-9))


def _agreement(counts: np.ndarray, row: np.ndarray, weights: np.ndarray) -> float:
    """The chance that two steps of a row have the same action, averaged over rows by weight."""
    totals = np.bincount(row, counts, len(weights))
    same = np.bincount(row, counts * (counts - 1), len(weights))
    return float(weights @ (same / np.maximum(totals * (totals - 1), 1)) / max(weights.sum(), 1))
