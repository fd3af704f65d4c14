"""Everything that the explorer has seen, by level: the number of steps taken in the episode."""

from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.agents.interaction import Trajectory, key_of, with_room
from decoders.data.episodes import Episodes
from decoders.data.vectors import MAX_WIDTH
from decoders.support.limits import require_at_most

UNKNOWN = -1


class Reader:
    """Turns an observation into a vector or, if it is an id, into a number of its own."""

    def __init__(self, space: gym.Space) -> None:
        self.space, self.has_ids = space, _is_id(space)
        self._is_array = isinstance(space, gym.spaces.Box | gym.spaces.MultiBinary)
        self.width = 0 if self.has_ids else gym.spaces.flatdim(space)
        require_at_most(self.width, MAX_WIDTH, "numbers in an observation")
        self.numbers: dict[Hashable, int] = {}

    def __call__(self, observation: Any, *, remember: bool) -> Any:
        if self.has_ids:
            key = key_of(observation)
            if remember:
                return self.numbers.setdefault(key, len(self.numbers))
            return self.numbers.get(key, UNKNOWN)
        if not self._is_array:
            observation = gym.spaces.flatten(self.space, observation)
        elif np.shape(observation) != self.space.shape:
            raise ValueError(
                f"expected an observation of shape {self.space.shape}, "
                f"got one of shape {np.shape(observation)}"
            )
        vector = np.array(observation).ravel()  # a copy, since environments may reuse theirs
        if not np.isfinite(vector).all():
            raise ValueError("the observation holds NaN or infinite values")
        return vector


class History:
    """Arrays with a row for each episode. `depths` says at how many levels it has observations."""

    def __init__(self, horizon: int) -> None:
        self.horizon, self.n_episodes = horizon, 0
        self.depths, self.lengths = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.actions, self.rewards = np.zeros((0, horizon), np.int16), np.zeros((0, horizon))
        self.observations: list[np.ndarray] = []  # one array a level, so that growing is cheap

    def add(self, trajectory: Trajectory) -> None:
        seen, actions, rewards = trajectory
        seen, row = seen[:-1] if seen[-1] is None else seen, self.n_episodes
        if not row:
            empty = np.zeros((0, *np.shape(seen[0])), np.asarray(seen[0]).dtype)
            self.observations = [empty] * (self.horizon + 1)
        if row == len(self.depths):
            for name in "depths", "lengths", "actions", "rewards":
                setattr(self, name, with_room(getattr(self, name), row + 1))
            for level, array in enumerate(self.observations):
                self.observations[level] = with_room(array, row + 1)
        for array, observation in zip(self.observations, seen, strict=False):
            array[row] = observation
        self.depths[row], self.lengths[row] = len(seen), len(actions)
        self.actions[row, : len(actions)], self.rewards[row, : len(actions)] = actions, rewards
        self.n_episodes += 1

    def reaching(self, level: int, since: int = 0) -> np.ndarray:
        """The episodes from `since` on that have an observation at a level."""
        return since + np.flatnonzero(self.depths[since : self.n_episodes] > level)

    def episodes(self, most_rows: int) -> Episodes:
        """Evenly spaced episodes, each as far as its last observation."""
        stride = -(-int(self.depths.sum()) // most_rows)
        rows = np.arange(self.n_episodes)[::-stride]
        seen = np.arange(self.horizon + 1) < self.depths[rows, None]
        observations = np.stack([array[rows] for array in self.observations], axis=1)[seen]
        steps = self.actions[rows][seen[:, 1:]], self.rewards[rows][seen[:, 1:]]
        return Episodes(observations, self.depths[rows] - 1, *steps)


def _is_id(space: gym.Space) -> bool:
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        return all(map(_is_id, space.values() if isinstance(space, gym.spaces.Dict) else space))
    return isinstance(space, gym.spaces.Discrete | gym.spaces.Text)
