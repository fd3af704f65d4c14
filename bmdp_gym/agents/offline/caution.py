"""What to count on, given the returns that a log shows for each pair or cell."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bmdp_gym.agents.offline import shrinkage
from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.shrinkage import Shrunk, Tally

Extremes = tuple[float, float]  # the least and the greatest single value

# Posterior standard deviations taken off a mean, for a logger that acts at random and for one
# that always knows what it wants.
LEAST_ERRORS, MOST_ERRORS = 0.05, 2.5


class Caution(Protocol):
    def by_state(self, pairs: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        """A value for each state and action."""

    def by_context(self, cells: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        """A value for each context and action."""


class Prudence:
    """The default of a plan: shrunken means, less a part of their errors.

    If the logger acts at random, how often it tried an action says nothing, and the posterior mean
    is the best guide. The more it has preferences, the more a rare action is likely to be bad.
    """

    def by_state(self, pairs: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        found = shrinkage.by_state(pairs, log.counts.n_actions)
        return np.where(log.pair_counts > 0, self._lowered(found, log, extremes), extremes[0])

    def by_context(self, cells: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        found, share = shrinkage.by_context(cells, log)
        return distrusted(self._lowered(found, log, extremes), cells, log, share, extremes[0])

    def _lowered(self, found: Shrunk, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        """Never by more than half the way to the worst, or a far goal would look like none."""
        errors = LEAST_ERRORS + (MOST_ERRORS - LEAST_ERRORS) * log.logger.decisiveness
        mean = np.clip(found.mean, *extremes)
        return mean - np.minimum(errors * found.error, (mean - extremes[0]) / 2)


@dataclass(frozen=True)
class Pessimism:
    """The plain mean of a state and action tried N times, less weight / √N of the range."""

    weight: float

    def by_state(self, pairs: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        means = pairs.means.reshape(log.pair_counts.shape) - self._penalty(log, extremes)
        return np.where(log.pair_counts > 0, np.maximum(means, extremes[0]), extremes[0])

    def by_context(self, cells: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        found, share = shrinkage.by_context(cells, log)
        means = np.clip(found.mean - self._penalty(log, extremes)[log.states], *extremes)
        return distrusted(means, cells, log, share, extremes[0])

    def _penalty(self, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        return self.weight * np.ptp(extremes) / np.sqrt(np.maximum(log.pair_counts, 1))


class BestGuess:
    """No caution, for estimating a return. An untried action is like its state's others."""

    def by_state(self, pairs: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        steps, sums = log.pair_counts, pairs.sums.reshape(log.pair_counts.shape)
        guess = (sums.sum(axis=1) + sums.sum() / steps.sum()) / (steps.sum(axis=1) + 1)
        return np.where(steps > 0, sums / np.maximum(steps, 1), guess[:, None])

    def by_context(self, cells: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        return np.clip(shrinkage.by_context(cells, log)[0].mean, *extremes)


def distrusted(
    values: np.ndarray, cells: Tally, log: DecodedLog, share: float, worst: float
) -> np.ndarray:
    """Take back what a state promises beyond a context's own steps, as far as contexts differ.

    A plan seeks out such promises, and where they are false it tries them again and again.
    `share` is the part of the variance that lies between a state's contexts. A logger that tells
    them apart also shows that they differ.
    """
    at, distrust = (log.cell_context, log.cell_action), max(share**2, log.logger.discernment)
    own = values[at] - share**2 * np.maximum(values[at] - cells.means, 0)
    # Even where a state says next to nothing, its order of the actions is better than none.
    trust = max(1 - distrust, 1e-3) * (log.pair_counts > 0)[log.states]
    values = worst + trust * (values - worst)
    values[at] = own
    return values
