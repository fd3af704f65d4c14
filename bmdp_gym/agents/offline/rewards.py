"""The reward that a plan is made for: the logged one, or one that the user gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bmdp_gym.agents.offline.steps import ENDED, Steps
from bmdp_gym.support import checks
from bmdp_gym.support.policies import takes
from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.episodes import UNKNOWN
from decoders.data.log import Log

Reward: TypeAlias = Callable[..., float] | ArrayLike | None


@dataclass(frozen=True, eq=False)
class KnownReward:
    """A function of the observation and the action, or a table (S, A)."""

    given: Any
    actions: list[Any]

    def __call__(self, observations: Batch, beliefs: Any) -> np.ndarray:
        """The reward of each observation of a batch and each action."""
        if not callable(self.given):
            return beliefs[:, : len(self.given)] @ self.given
        rows = streaming.each(observations, np.arange(batches.length(observations)))
        values = [self.given(row, action) for row in rows for action in self.actions]
        return _checked(values).reshape(-1, len(self.actions))


def read_reward(
    reward: Reward, log: Log, steps: Steps, observations: Batch, beliefs: Any
) -> tuple[Steps, float, np.ndarray, KnownReward | None]:
    """The steps with the rewards to estimate, their scale, and the known ones as (n, A).

    The `observations` and the `beliefs` are those of the contexts.
    """
    actions, given = batches.rows(log.actions.values, keep_arrays=True), None
    paid, known = 0 * steps.reward, np.zeros((beliefs.shape[0], len(actions)))
    if reward is None:
        cells = log.counts.outcomes if log.episodes is None else None
        if (log.episodes.rewards if log.episodes else cells and cells.reward_range) is None:
            raise ValueError("the source has no rewards: pass reward=f(observation, action)")
        paid = steps.reward
    elif callable(reward) and not takes(reward, 2):
        steps = _with_rewards(reward, steps, observations, actions)
        paid = steps.reward
    else:
        if not callable(reward):
            shape = beliefs.shape[1] - 1, len(actions)
            table = checks.finite_array("a reward table", reward, shape, shape[:1])
            reward = np.broadcast_to(table.reshape(shape[0], -1), shape)
        # Nothing is chosen where an episode has ended, so the function is not asked there.
        final = np.setdiff1d(steps.target, np.append(steps.context, steps.following))
        live = np.setdiff1d(np.arange(len(known)), final)
        given = KnownReward(reward, actions)
        known[live] = given(streaming.view(observations, live), beliefs[live])
    scale = float(max(np.abs(paid).max(), np.abs(known).max())) or 1.0
    deviation = steps.deviation / scale * (reward is None)
    return replace(steps, reward=paid / scale, deviation=deviation), scale, known / scale, given


def _with_rewards(function: Any, steps: Steps, observations: Batch, actions: Any) -> Steps:
    """The steps with what they would have paid."""
    if not takes(function, 3):
        raise ValueError(
            "a reward function takes (observation, action) or "
            "(observation, action, next_observation)"
        )
    if (is_lost := steps.target == UNKNOWN).all() or np.any(steps.following[is_lost] == ENDED):
        raise ValueError(
            "the source does not hold the observations that its episodes end in, so a reward "
            "cannot depend on the next observation: pass reward=f(observation, action)"
        )
    steps = steps.where(~is_lost)
    moves = np.column_stack([steps.context, steps.action, steps.target])
    edges, edge = np.unique(moves, axis=0, return_inverse=True)
    before, after = (streaming.each(observations, edges[:, end]) for end in (0, 2))
    paid = list(map(function, before, (actions[a] for a in edges[:, 1].tolist()), after))
    return replace(steps, reward=_checked(paid)[edge])


def _checked(values: list[Any]) -> np.ndarray:
    return checks.finite_array("what the reward function returns", values, (len(values),))
