"""Estimate the mean Bellman residuals of many Q functions from one policy's episodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bmdp_gym.agents.online.interaction import Trajectory, key_of
from bmdp_gym.support.q_classes import QClass

MAX_VALUES = 4_000_000  # of Q functions, held at a time


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Evaluates a class once for each distinct observation, if observations repeat."""

    q_class: QClass
    n_actions: int
    repeats: bool

    def values(
        self, members: np.ndarray, observations: list[Any], step: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values as `(members, rows, A)`, and the row of each observation."""
        rows = np.arange(len(observations))
        if self.repeats:
            numbers: dict[Any, int] = {}
            rows = np.array([numbers.setdefault(key_of(x), len(numbers)) for x in observations])
            observations = [observations[at] for at in np.unique(rows, return_index=True)[1]]
        return self.q_class.values(members, observations, step, self.n_actions), rows

    def best(self, members: np.ndarray, observations: list[Any], step: int) -> np.ndarray:
        """max_a Q as `(members, observations)`."""
        values, rows = self.values(members, observations, step)
        return values.max(axis=2)[:, rows]

    def in_groups(self, members: np.ndarray, n_observations: int) -> list[np.ndarray]:
        size = max(1, MAX_VALUES // (n_observations * self.n_actions))
        return np.split(members, range(size, len(members), size))

    def residuals(
        self, members: np.ndarray, episodes: list[Trajectory], step: int, horizon: int, kind: str
    ) -> np.ndarray:
        """Q_h − r − max Q_h+1 as `(members, episodes)`; 0 for an episode that was over.

        For the V-type the action at `step` must be uniform. It counts, A times, only for the
        functions that would have chosen it.
        """
        result = np.zeros((len(members), len(episodes)))
        if not (live := [i for i, episode in enumerate(episodes) if step < len(episode.actions)]):
            return result
        values, rows = self.values(members, [episodes[i].seen[step] for i in live], step)
        actions = np.array([episodes[i].actions[step] for i in live])
        result[:, live] = values[:, rows, actions] - [episodes[i].rewards[step] for i in live]
        going_on = [i for i in live if episodes[i].seen[step + 1] is not None]
        if going_on and step + 1 < horizon:
            following = [episodes[i].seen[step + 1] for i in going_on]
            result[:, going_on] -= self.best(members, following, step + 1)
        if kind == "V":
            result[:, live] *= self.n_actions * (values.argmax(axis=2)[:, rows] == actions)
        return result


class Tally:
    """Running sums of samples, for each Q function and test."""

    def __init__(self, size: int, n_tests: int) -> None:
        self.counts = np.zeros(n_tests)
        self.sums, self.squares = np.zeros((2, size, n_tests))

    def add(self, members: np.ndarray, test: int, samples: np.ndarray) -> None:
        self.sums[members, test] += samples.sum(axis=1)
        self.squares[members, test] += np.square(samples).sum(axis=1)

    @property
    def means(self) -> np.ndarray:
        return self.sums / np.maximum(self.counts, 1)

    def standardised(self, floor: np.ndarray) -> np.ndarray:
        """The squared means over their variances, and what a true mean of 0 gives on average.

        Rare outcomes that a sample may have missed add `floor / n²` to a variance.
        """
        n, means = np.maximum(self.counts, 1), self.means
        variance = np.maximum(self.squares / n - means**2, 0) / n
        return np.stack([means**2, variance]) / (variance + floor / n**2)
