"""How rewards, endings and moves depend on the step of an episode."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bmdp_gym.agents.offline.steps import ENDED, Steps
from decoders.data.episodes import UNKNOWN
from decoders.model.dependence import residual_levels
from decoders.model.drift import drift_evidence, drift_rates, local_means, trend
from decoders.model.evidence import DECISIVE
from decoders.model.tallies import tally

# Longer episodes are cut into bands of steps, and so are those of very large models.
MOST_BANDS, MOST_CELLS = 200, 10**7
FEWEST_EPISODES = 3  # in fewer, the step cannot be told from whatever else changes slowly
FEWEST_TRIES = 10  # of the average context and action, for each to drift in its own way
UNPOOLED = 1e9  # a rate of drift at which only a step without data borrows any


def fixed_end(steps: Steps, pair: np.ndarray) -> tuple[Steps, int | None]:
    """Take the endings at the last step for a horizon, if all episodes end there but not by chance.

    What would have followed those steps is then unknown. Also gives that horizon.
    """
    is_last, ended = steps.step == steps.step.max(), steps.following == ENDED
    ends, tries = (np.bincount(pair, x * ~is_last) + 1 for x in (ended, 1))
    if not ended[is_last].all() or np.log(ends / tries)[pair[is_last]].sum() > -DECISIVE:
        return steps, None
    following = np.where(is_last, UNKNOWN, steps.following)
    return replace(steps, following=following), int(steps.step.max()) + 1


@dataclass(frozen=True, eq=False)
class Timing:
    """The rate at which each of three kinds of outcome drifts, for each state or each context.

    Attributes:
        n_steps, width: The steps that the log shows, and how many of them form a band.
        rates: For rewards, by pair and whether the step ended; for endings and moves, by pair.
        evidence: In nats, that the step matters.
    """

    by_context: bool
    n_actions: int
    n_steps: int
    width: int
    rates: tuple[np.ndarray, ...] = ()
    evidence: float = 0.0

    @classmethod
    def found(
        cls, steps: Steps, states: np.ndarray, n_actions: int, repeats: bool
    ) -> list["Timing"]:
        """The timing by state, if there is any, and then that by context if it is better."""
        steps = steps.where(steps.is_original & (steps.step != UNKNOWN))
        if np.count_nonzero(steps.step == 1) < FEWEST_EPISODES:
            return []
        n_steps, size = int(steps.step.max()) + 1, (states.max() + 1) ** 2 * n_actions
        width = -(-n_steps // np.clip(MOST_CELLS // min(size, len(steps.step)), 2, MOST_BANDS))
        timings = [cls(False, n_actions, n_steps, width)._fitted(steps, states)]
        finer = cache(lambda: cls(True, n_actions, n_steps, width)._fitted(steps, states))
        if repeats and len(steps.step) >= FEWEST_TRIES * len(states) * n_actions:
            timings += [finer()] if finer().evidence > timings[0].evidence + DECISIVE else []
        if repeats and len(timings) == 1 and timings[0].evidence:
            # Where states lump contexts, the step may only stand for the context.
            pair = steps.context.astype(np.int64) * n_actions + steps.action
            if np.median(np.bincount(pair)[pair]) >= FEWEST_TRIES:
                timings += [] if finer().evidence else [finer()]
        return timings if any(timing.evidence for timing in timings) else []

    def outcomes(self, steps: Steps, states: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For rewards, endings and moves: each row's group, and its outcome or UNKNOWN."""
        node = steps.context.astype(np.int64) if self.by_context else states[steps.context]
        pair, ended = node * self.n_actions + steps.action, 1 * (steps.following == ENDED)
        moved = np.where(steps.following < 0, UNKNOWN, states[np.maximum(steps.following, 0)])
        return [(2 * pair + ended, steps.reward), (pair, ended), (pair, moved)]

    def _fitted(self, steps: Steps, states: np.ndarray) -> "Timing":
        (group, reward), *others = self.outcomes(steps, states)
        slope = trend(steps.step, group, reward)
        levels = residual_levels(group, reward - slope[group] * steps.step)
        band = steps.step // self.width
        kinds = [(band[y >= 0], x[y >= 0], y[y >= 0]) for x, y in [(group, levels), *others]]
        rates, evidence = zip(*(drift_rates(drift_evidence(*kind)) for kind in kinds), strict=True)
        return replace(self, rates=rates, evidence=sum(evidence) + DECISIVE * slope.any())

    def unpooled(self) -> "Timing":
        """Keep all steps apart where any differ, since no interval shows the bias of smoothing."""
        return replace(self, rates=tuple(np.full(1, UNPOOLED * each.any()) for each in self.rates))


class StepEffects:
    """How a model's edges differ at each step from all steps pooled. Each row has an `edge`."""

    def __init__(self, timing: Timing, steps: Steps, states: np.ndarray, edge: np.ndarray) -> None:
        rows = np.empty(edge.max() + 1, int)
        rows[edge] = np.arange(len(edge))
        self.timing, is_timed = timing, steps.step != UNKNOWN
        band, n_bands = steps.step // timing.width, (timing.n_steps - 1) // timing.width + 1
        (group, reward), *others = timing.outcomes(steps, states)
        slope = trend(steps.step[is_timed], group[is_timed], reward[is_timed])
        slope = np.pad(slope, (0, group.max() + 1 - len(slope)))[group]
        self._slope, self._group = slope[rows], group[rows]
        self._trend = np.bincount(edge, slope * steps.step) / np.bincount(edge)
        sizes, sums = (
            tally((n_bands, group.max() + 1), band, group, weights=x)
            for x in (None, reward - slope * steps.step)
        )
        rates = timing.rates[0].take(np.arange(sizes.shape[1]), mode="clip")
        self._means = local_means(sums, sizes, rates)
        self._has_data = sizes.sum(axis=0)[self._group] > 0
        self._ratios = []
        for (group, outcome), rates in zip(others, timing.rates[1:], strict=True):
            if rates.any():
                width = outcome.max() + 2
                keys, column = np.unique(group * width + outcome + 1, return_inverse=True)
                known = np.where(outcome < 0, UNKNOWN, band)
                counts = tally((n_bands, len(keys)), known, column)
                sizes = tally((n_bands, group.max() + 1), known, group)[:, keys // width]
                local = local_means(counts, sizes, rates.take(keys // width, mode="clip"))
                pooled = counts.sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)
                ratios = np.where(pooled > 0, local / np.maximum(pooled, 1e-300), 1)
                self._ratios.append((ratios, column[rows]))

    def at(self, step: int, reward: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the pooled reward and count of each edge to those of one step."""
        # The last moves of a log are those of its few survivors, and say nothing of later steps.
        all_ratios = self._ratios if step < self.timing.n_steps else []
        step, group = min(step, self.timing.n_steps - 1), self._group
        band, reward = step // self.timing.width, reward - self._trend
        for ratios, column in all_ratios:
            count = count * np.maximum(ratios[band, column], 1e-12)
        mean = np.bincount(group, count * reward)[group] / np.bincount(group, count)[group]
        shift = self._means[band, group] + self._slope * step - mean
        return reward + self._has_data * shift, count
