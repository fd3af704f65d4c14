"""Everything that the explorer has seen, by level: the number of steps taken in the episode."""

import numpy as np

from bmdp_gym.agents.online.interaction import Trajectory, with_room
from decoders.data.episodes import Episodes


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
