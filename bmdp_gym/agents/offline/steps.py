"""The steps of a log as columns of numbers."""

from dataclasses import dataclass, fields, replace

import numpy as np

from decoders import Counts
from decoders.data.episodes import UNKNOWN
from decoders.data.log import Log
from decoders.data.outcomes import Outcomes, scatter
from decoders.support.integers import ranges

ENDED = -2  # in place of the context after a step that ended its episode


@dataclass(frozen=True, eq=False)
class Steps:
    """A row for each step whose observation was logged, or for each group of counted steps.

    Attributes:
        context, action, target: The step, whose target may be UNKNOWN.
        following: The target, or ENDED.
        count, reward, deviation: How many steps the row holds, and the mean and the standard
            deviation of their rewards. Copies count, but a typical episode counts once.
        step: The number within the episode, or UNKNOWN.
        age: How many rows lead up to this one without a gap.
        unit: Rows that cannot be held out apart share a number: an episode and its copies.
        is_original: Whether the row is no copy.
        propensity: The logger's chance of the action, or NaN.
    """

    context: np.ndarray
    action: np.ndarray
    target: np.ndarray
    following: np.ndarray
    count: np.ndarray
    reward: np.ndarray
    deviation: np.ndarray
    step: np.ndarray
    age: np.ndarray
    unit: np.ndarray
    is_original: np.ndarray
    propensity: np.ndarray

    @classmethod
    def of_episodes(cls, log: Log, contexts: np.ndarray, ends: np.ndarray) -> "Steps":
        """From the context of each observation, and whether each step terminated."""
        episodes = log.episodes
        assert episodes is not None
        (context, target), nothing = episodes.before_and_after(contexts), np.zeros(log.n_steps)
        run, age = ranges(episodes.lengths)
        row = np.arange(len(run))
        age = np.minimum(age, row - 1 - np.maximum.accumulate(np.where(context < 0, row, -1)))
        copies = np.median(np.bincount(log.originals)[log.originals[log.is_original]])
        return cls(
            context,
            log.action,
            target,
            np.where(ends, ENDED, target),
            nothing + 1 / copies,
            nothing if episodes.rewards is None else episodes.rewards.astype(float),
            nothing,
            episodes.step_numbers,
            age,
            log.folds.unit[log.folds.at(row + run)],
            log.is_original[run],
            nothing + (np.nan if episodes.propensities is None else episodes.propensities),
        ).where(context != UNKNOWN)

    @classmethod
    def of_counts(cls, counts: Counts) -> "Steps":
        """Counts hold rewards and endings by context and action, so its edges share them."""
        source, action = counts.source.astype(np.int64), counts.action
        cells = counts.outcomes or Outcomes.uneventful(counts.edges)
        keys = cells.context.astype(np.int64) * counts.n_actions + cells.action
        cell, parts = np.searchsorted(keys, source * counts.n_actions + action), []
        logged = np.bincount(cell, counts.count, len(keys)) / cells.steps
        # Which of a cell's edges ended an episode shows only in their targets.
        ending = np.zeros(counts.n_contexts)
        if (ends := counts.endings) is not None:
            ending[ends.context] = ends.steps / counts.visits[ends.context]
        for is_end, total in (False, cells.steps - cells.ended), (True, cells.ended):
            count = counts.count * ((ending if is_end else 1 - ending) + 1e-12)[counts.target]
            count *= (total * logged)[cell] / np.bincount(cell, count)[cell]
            count = np.append(count, total * (1 - logged))
            target = np.append(counts.target, np.full(len(keys), UNKNOWN))
            columns = np.r_[cell, : len(keys)], target, np.where(is_end, ENDED, target), count
            parts.append([column[count > 1e-6] for column in columns])
        cell, target, following, count = map(np.concatenate, zip(*parts, strict=True))
        unit = np.abs(cells.reward_range or 0).max() or 1
        deviation = np.sqrt(scatter(cells.steps, *cells.rescaled(0, unit)) / cells.steps) * unit
        moves = cells.context[cell], cells.action[cell], target, following, count
        rest = (np.broadcast_to(value, len(cell)) for value in (UNKNOWN, 0, 0, True, np.nan))
        return cls(*moves, (cells.reward_sum / cells.steps)[cell], deviation[cell], *rest)

    def where(self, keep: np.ndarray) -> "Steps":
        return replace(self, **{f.name: getattr(self, f.name)[keep] for f in fields(self)})
