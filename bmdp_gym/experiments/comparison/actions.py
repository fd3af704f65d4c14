"""A finite list of actions for any action space, since decoders and plans count by action."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.support.spaces import every_value, stack
from decoders import Episodes
from decoders.data import batches
from decoders.data.action_bins import nearest_bin
from decoders.data.episodes import fractions_in
from decoders.data.vocabulary import UNSEEN, Vocabulary
from decoders.support.kmeans import k_means, nearest
from decoders.support.limits import MAX_ACTIONS

LEVELS, MOST_POINTS = 5, 32  # of a continuous action: for each coordinate, and in all


class Numbered(gym.ActionWrapper):
    """Takes numbers from 0 in place of the environment's own actions."""

    def __init__(self, env: gym.Env, levels: int | None) -> None:
        super().__init__(env)
        space = env.action_space
        if isinstance(space, gym.spaces.Box):
            self.values: Any = _grid(space, levels or LEVELS)
        elif levels is not None:
            raise ValueError(f"action_levels needs continuous actions, not {space}")
        else:
            self.values = every_value(space)
        if self.values is None or batches.length(self.values) > MAX_ACTIONS:
            raise ValueError(
                f"actions must be a Box or have at most {MAX_ACTIONS:,} values, not {space}"
            )
        self.listed = batches.rows(self.values, keep_arrays=True)
        self.action_space = gym.spaces.Discrete(len(self.listed))
        self.numbers = Vocabulary.encode(self.values)

    def action(self, action: Any) -> Any:
        return self.listed[action]

    def number(self, action: Any) -> int:
        """The number of one of the environment's own actions, or of the nearest continuous one."""
        space = self.env.action_space
        if isinstance(space, gym.spaces.Box) and np.shape(action) == space.shape:
            return int(nearest_bin(np.array([action]), self.values)[0])
        vocabulary, codes = self.numbers
        if (
            not space.contains(action)
            or (code := vocabulary.lookup(stack([action], space))[0]) == UNSEEN
        ):
            raise ValueError(f"the policy chose {action!r}, which is not in {space}")
        return int(np.argmax(codes == code))


def _grid(space: gym.spaces.Box, levels: int) -> np.ndarray:
    """Evenly spaced levels in each coordinate, or a fixed sample of so large a grid."""
    low = np.where(space.bounded_below, space.low, np.minimum(space.high, 1) - 2)
    steps = np.linspace(low, np.where(space.bounded_above, space.high, low + 2), levels)
    if levels**low.size > (most := max(MOST_POINTS, levels)):
        cells = np.random.default_rng(0).integers(levels, size=(most, low.size))
    else:
        cells = np.indices([levels] * low.size).reshape(low.size, -1).T
    return np.take_along_axis(steps, cells.reshape(-1, *space.shape), axis=0).astype(space.dtype)


def numbered(episodes: Episodes, levels: int | None) -> Episodes:
    """Logged episodes, with each continuous action replaced by the number of its cluster."""
    if episodes.actions is None or not len(fractions_in(episodes.actions)):
        return episodes
    parts = [part.reshape(len(part), -1) for part in batches.leaves(episodes.actions)]
    points, levels = np.hstack(parts).astype(float), levels or LEVELS
    count = min(levels ** points.shape[1], max(MOST_POINTS, levels))
    actions = nearest(points, k_means(points, count, np.random.default_rng(0)))
    return replace(episodes, actions=actions, action_values=None, propensities=None)
