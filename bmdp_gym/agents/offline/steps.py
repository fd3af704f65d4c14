"""The steps of a log as columns of numbers."""

from dataclasses import dataclass, fields, replace

import numpy as np

from decoders import Counts, Episodes
from decoders.data.episodes import UNKNOWN
from decoders.data.log import Log
from decoders.data.outcomes import scatter
from decoders.model.dependence import refined
from decoders.support.integers import ranges

ENDED = -2  # in place of the context after a step that ended its episode


@dataclass(frozen=True, eq=False)
class Steps:
    """A row for each step whose observation was logged, or for each group of counted steps.

    Attributes:
        context, action, following: The next context may also be ENDED or UNKNOWN.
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
    def of_episodes(cls, log: Log, contexts: np.ndarray, states: np.ndarray) -> "Steps":
        """From the context and the state of each observation."""
        episodes = log.episodes
        assert episodes is not None
        (context, following), nothing = episodes.before_and_after(contexts), np.zeros(log.n_steps)
        run, age = ranges(episodes.lengths)
        row = np.arange(len(run))
        age = np.minimum(age, row - 1 - np.maximum.accumulate(np.where(context < 0, row, -1)))
        copies = np.median(np.bincount(log.originals)[log.originals[log.is_original]])
        pair = episodes.before_and_after(states)[0] * len(log.actions) + log.action
        return cls(
            context,
            log.action,
            np.where(_endings(episodes, pair, log.is_original[run]), ENDED, following),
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
        rows = [counts.source, counts.action, counts.target, counts.count.astype(float)]
        reward = deviation = np.zeros(len(counts.count))
        if (cells := counts.outcomes) is not None:
            keys = cells.context.astype(np.int64) * counts.n_actions + cells.action
            cell = np.searchsorted(keys, rows[0].astype(np.int64) * counts.n_actions + rows[1])
            # Which of a cell's edges ended an episode shows only in their targets.
            arrivals = np.bincount(counts.target, counts.count, counts.n_contexts)
            ending = np.zeros(counts.n_contexts)
            if counts.endings is not None:
                ending[counts.endings.context] = counts.endings.steps
            rows[3] *= 1 - (ending / np.maximum(arrivals, 1))[counts.target]
            linked, going_on = np.bincount(cell, rows[3], len(keys)), cells.steps - cells.ended
            rows[3] *= np.minimum(going_on / np.maximum(linked, 1e-12), 1)[cell]
            for target, count in (ENDED, cells.ended), (UNKNOWN, going_on - linked):
                more = cells.context, cells.action, np.full(len(keys), target), count
                rows = list(map(np.append, rows, more))
                cell = np.append(cell, np.arange(len(keys)))
            unit = np.abs(cells.reward_range or 0).max() or 1
            spread = np.sqrt(scatter(cells.steps, *cells.rescaled(0, unit)) / cells.steps) * unit
            reward, deviation = (cells.reward_sum / cells.steps)[cell], spread[cell]
        rest = (np.broadcast_to(x, len(reward)) for x in (UNKNOWN, 0, 0, True, np.nan))
        return cls(*rows[:4], reward, deviation, *rest).where(rows[3] > 1e-9)  # type: ignore[call-arg]

    def where(self, keep: np.ndarray) -> "Steps":
        return replace(self, **{f.name: getattr(self, f.name)[keep] for f in fields(self)})


def _endings(episodes: Episodes, pair: np.ndarray, is_original: np.ndarray) -> np.ndarray:
    """Flag the steps that terminated their episodes.

    If the log does not say, the last steps did where what happens in them shows that they are
    last. It could not show a time limit.
    """
    if episodes.terminated is not None or episodes.rewards is None:
        return episodes.step_ends_episode
    is_cut = np.zeros(episodes.n_episodes, bool)
    if episodes.interrupted is not None:
        is_cut = episodes.interrupted
    is_last, step = replace(episodes, terminated=~is_cut).step_ends_episode, episodes.step_numbers
    is_paid = 1 * (episodes.rewards != 0)
    if is_paid.any() and is_last[is_paid > 0].all() and np.ptp(step[is_last]):
        return is_last
    causes = {"pair": pair, "reward": is_paid}
    tested = np.flatnonzero(is_original & (step != UNKNOWN))
    return is_last & bool(refined(step + 1, 1 * is_last, causes, tested)[0])
