"""What to count on, given the values that a log shows: rewards, or what follows a step."""

from dataclasses import dataclass

import numpy as np

from bmdp_gym.agents import shrinkage
from bmdp_gym.agents.decoded_log import DecodedLog
from bmdp_gym.agents.shrinkage import Shrunk, Tally

Extremes = tuple[float, float]  # the least and the greatest single value

ERRORS = 0.5  # posterior standard deviations that a plan takes off each mean
CERRORS = 1.0
POWER = 2


class Caution:
    """The default of a plan: shrunken means, less a part of their errors.

    An action that a state never tried is taken to lead to the worst. One that only a context
    never tried is so to the extent that a state says little about its contexts.
    """

    def by_state(self, pairs: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        found = shrinkage.by_state(pairs, log.counts.n_actions)
        return np.where(log.pair_counts > 0, lowered(found, extremes, ERRORS), extremes[0])

    def by_context(self, cells: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        found, share = shrinkage.by_context(cells, log)
        return with_untried(lowered(found, extremes, CERRORS), log, share, extremes[0])


@dataclass(frozen=True)
class Pessimism(Caution):
    """The plain mean of a state and action tried N times, less weight / √N of the range."""

    weight: float

    def by_state(self, pairs: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        means = pairs.means.reshape(log.pair_counts.shape) - self.penalty(log, extremes)
        return np.where(log.pair_counts > 0, np.maximum(means, extremes[0]), extremes[0])

    def by_context(self, cells: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        found, share = shrinkage.by_context(cells, log)
        means = np.clip(found.mean - self.penalty(log, extremes)[log.states], *extremes)
        return with_untried(means, log, share, extremes[0])

    def penalty(self, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        return self.weight * np.ptp(extremes) / np.sqrt(np.maximum(log.pair_counts, 1))


class NoCaution(Caution):
    """The best guess, for estimating a return. An untried action is like its state's others."""

    def by_state(self, pairs: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        steps, sums = log.pair_counts, pairs.sums.reshape(log.pair_counts.shape)
        overall = sums.sum() / steps.sum()
        guess = (sums.sum(axis=1) + overall) / (steps.sum(axis=1) + 1)
        return np.where(steps > 0, sums / np.maximum(steps, 1), guess[:, None])

    def by_context(self, cells: Tally, log: DecodedLog, extremes: Extremes) -> np.ndarray:
        return np.clip(shrinkage.by_context(cells, log)[0].mean, *extremes)


def lowered(found: Shrunk, extremes: Extremes, errors: float) -> np.ndarray:
    """Never by more than half the way to the worst, or a far goal would look like none."""
    mean = np.clip(found.mean, *extremes)
    return mean - np.minimum(errors * found.error, (mean - extremes[0]) / 2)


def with_untried(values: np.ndarray, log: DecodedLog, share: float, worst: float) -> np.ndarray:
    # Even where a state says nothing, its order of the actions is better than none.
    trust = (1 - min(share**POWER, 0.999)) * (log.pair_counts > 0)[log.states]
    trust[log.cell_context, log.cell_action] = 1
    return values - (1 - trust) * (values - worst)
