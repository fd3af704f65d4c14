"""The reward that a plan is made for: a part by state, and a part by observation."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.shrinkage import SIGNIFICANT, Tally
from bmdp_gym.support import checks
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.placeholders import END
from decoders.data.vocabulary import UNSEEN, Vocabulary

Reward: TypeAlias = Callable[..., float] | ArrayLike | None


@dataclass(frozen=True, eq=False)
class Rewards:
    """r(x, a) = by_state[f(x), a] + by_observation([x])[0, a].

    `noise` is the range of single rewards where they are estimated, and 0 where they are known.
    """

    by_state: np.ndarray
    by_observation: Callable[[Batch], np.ndarray] | None = None
    noise: float = 0.0


@dataclass(frozen=True, eq=False)
class GivenReward:
    function: Callable[[Any, Any], float]
    actions: list[Any]

    def __call__(self, observations: Batch) -> np.ndarray:
        rows = batches.rows(observations, keep_arrays=True)
        values = [self.function(row, action) for row in rows for action in self.actions]
        return as_rewards(values).reshape(len(rows), -1)


@dataclass(frozen=True, eq=False)
class ContextEffects:
    contexts: Vocabulary
    effects: np.ndarray

    def __call__(self, observations: Batch) -> np.ndarray:
        context = self.contexts.lookup(observations)
        return self.effects[context] * (context != UNSEEN)[:, None]


def as_rewards(values: list[Any]) -> np.ndarray:
    return checks.finite_array("what the reward function returns", values, (len(values),))


class Paid(NamedTuple):
    """What each cell's steps paid, and the mean of those that did not end their episode.

    All are multiples of `unit`, so that squares neither overflow nor vanish.
    """

    tally: Tally
    going_on: np.ndarray
    extremes: tuple[float, float]
    unit: float


def unit_of(rewards: ArrayLike) -> float:
    return float(np.abs(rewards).max()) or 1.0


def read_reward(log: DecodedLog, reward: Reward) -> Paid | Rewards:
    """The `reward` keyword as a sample to estimate from, or else as known rewards."""
    shape = log.pair_counts[:-1].shape
    if reward is None:
        return logged(log)
    if not callable(reward):
        table = checks.finite_array("a reward table", reward, shape, shape[:1])
        return Rewards(np.broadcast_to(table.reshape(shape[0], -1), shape))
    if takes(reward, 2):
        return Rewards(np.zeros(shape), GivenReward(reward, log.actions))
    if takes(reward, 3):
        return relabelled(log, reward)
    raise ValueError(
        "a reward function takes (observation, action) or (observation, action, next_observation)"
    )


def takes(function: Callable[..., Any], n_arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(n_arguments))
    except TypeError:
        return False
    return True


def logged(log: DecodedLog) -> Paid:
    counts, outcomes = log.counts, log.counts.outcomes
    if outcomes is None or outcomes.reward_range is None:
        raise ValueError("the source has no rewards: pass reward=f(observation, action)")
    at_the_end = np.zeros(counts.n_contexts)
    if (endings := counts.endings) is not None:
        at_the_end[endings.context] = endings.reward_sum / endings.steps
    final = log.by_cell((counts.count - log.cell_moves.data) * at_the_end[counts.target])
    going_on = (outcomes.reward_sum - final) / np.maximum(outcomes.steps - outcomes.ended, 1)
    (least, most), unit = outcomes.reward_range, unit_of(outcomes.reward_range)
    tally = Tally(outcomes.steps, *outcomes.rescaled(0, unit))
    return Paid(tally, going_on / unit, (least / unit, most / unit), unit)


def relabelled(log: DecodedLog, function: Callable[..., float]) -> Paid:
    """What the logged steps would have paid."""
    counts, actions = log.counts, log.actions
    unlogged = log.steps is not None and log.steps.episodes.unlogged_ends is not None
    if unlogged or END.marks(counts.contexts.values).any():
        raise ValueError(
            "the source does not hold the observations that its episodes end in, so a reward "
            "cannot depend on the next observation: pass reward=f(observation, action)"
        )
    contexts = batches.rows(log.labels.observations, keep_arrays=True)
    edges = zip(counts.source.tolist(), counts.action.tolist(), counts.target.tolist(), strict=True)
    paid = as_rewards([function(contexts[x], actions[a], contexts[y]) for x, a, y in edges])
    paid /= (unit := unit_of(paid))
    tally = Tally(*(log.by_cell(counts.count * paid**power) for power in range(3)))
    live = log.cell_moves.data
    going_on = log.by_cell(live * paid) / np.maximum(log.by_cell(live), 1)
    return Paid(tally, going_on, (paid.min(), paid.max()), unit)


def cost_of_delay(log: DecodedLog) -> float:
    """The share of its reward that an episode demonstrably loses with each step that it lasts.

    This is for tasks that pay once, at the end, and less the later. A model without time takes
    that for noise, and its plan would wait for the ending that happened to come early.
    """
    if log.steps is None or (rewards := log.steps.episodes.rewards) is None:
        return 0.0
    episodes, (source, _) = (
        log.steps.episodes,
        log.steps.episodes.before_and_after(log.steps.context),
    )
    paid = np.flatnonzero(rewards)
    if len(paid) < 3 or rewards.min() < 0 or not episodes.step_ends_episode[paid].all():
        return 0.0
    pair = log.states[source[paid]] * log.counts.n_actions + log.steps.action[paid]
    _, group, sizes = np.unique(pair, return_inverse=True, return_counts=True)
    lengths = episodes.lengths[np.searchsorted(np.cumsum(episodes.lengths), paid, "right")]
    shares = rewards[paid] / rewards.max()
    delay, gain = (x - (np.bincount(group, x) / sizes)[group] for x in (lengths, shares))
    if not delay.any():
        return 0.0
    slope = gain @ delay / (delay @ delay)
    noise = np.sum((gain - slope * delay) ** 2) / max(len(paid) - len(sizes) - 1, 1e-9)
    return min(-slope, 0.5) if -slope > SIGNIFICANT * np.sqrt(noise / (delay @ delay)) else 0.0
