"""Runs of consecutive observations, with what happened at each: the data without the vectors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from decoders.data.episodes import Episodes

REWARD_LEVELS = 6
# Long episodes are cut, so that even a single one can be split into training and held-out runs.
LONGEST_RUN, FEWEST_RUNS = 200, 50
HELD_OUT_SHARE, MOST_HELD_OUT = 0.125, 5_000
COLUMNS = "rows", "action", "reward", "level", "first", "final"


@dataclass(frozen=True, eq=False)
class Chains:
    """Runs laid end to end. Every array has one entry for each observation.

    Attributes:
        rows: Where the observation is in the episodes.
        action: The index of the action taken there, or -1 at the end of a run.
        reward, level: The reward of that action, and the number of its bin.
        first, final: Whether an episode began there, or terminated there.
    """

    rows: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    level: np.ndarray
    first: np.ndarray
    final: np.ndarray
    n_actions: int
    n_levels: int

    @classmethod
    def of(cls, episodes: Episodes, action: np.ndarray, n_actions: int) -> "Chains":
        """One run for each episode."""
        size = episodes.n_steps + episodes.n_episodes
        acts, first, final = np.ones(size, bool), np.zeros(size, bool), np.zeros(size, bool)
        acts[episodes.last_rows] = False
        first[episodes.first_rows] = True
        final[episodes.last_rows] = episodes.has_terminated
        actions, reward, level = np.full(size, -1), np.zeros(size), np.zeros(size, np.int64)
        actions[acts] = action
        if episodes.rewards is not None:
            reward[acts] = episodes.rewards
            level[acts] = reward_levels(episodes.rewards)
        return cls(
            np.arange(size), actions, reward, level, first, final, n_actions, level.max() + 1
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def steps(self) -> np.ndarray:
        """The positions from which a step leads to the next position."""
        return np.flatnonzero(self.action >= 0)

    @cached_property
    def taken(self) -> np.ndarray:
        """The action of each of `steps`."""
        return self.action[self.steps]

    def split(self, most_steps: int, rng: np.random.Generator) -> tuple["Chains", "Chains"]:
        """Random runs for training, of about `most_steps` at most, and others to hold out."""
        steps = self.steps
        length = int(np.clip(len(steps) // FEWEST_RUNS, 1, LONGEST_RUN))
        opens = np.flatnonzero(self.first[steps] | (np.arange(len(steps)) % length == 0))
        sizes = np.diff(opens, append=len(steps))
        order = rng.permutation(len(opens))
        starts, sizes = steps[opens][order], sizes[order]
        held_out = min(HELD_OUT_SHARE * len(steps), MOST_HELD_OUT)
        cut, end = np.searchsorted(np.cumsum(sizes), [held_out, held_out + most_steps], "right")
        return self._runs(starts[cut:end], sizes[cut:end]), self._runs(starts[:cut], sizes[:cut])

    def joined(self, other: "Chains") -> "Chains":
        parts: Any = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in COLUMNS}
        return replace(self, **parts)

    def head(self, n_rows: int) -> "Chains":
        return self._runs(np.zeros(1, int), np.array([min(n_rows, len(self)) - 1]))

    def _runs(self, starts: np.ndarray, n_steps: np.ndarray) -> "Chains":
        ends = np.cumsum(n_steps + 1)
        at = np.repeat(starts + n_steps + 1 - ends, n_steps + 1) + np.arange((n_steps + 1).sum())
        columns = {name: getattr(self, name)[at] for name in COLUMNS}
        columns["action"][ends - 1] = -1
        return replace(self, **columns)


class Sample(NamedTuple):
    """Runs, and their whitened observations."""

    chains: Chains
    white: np.ndarray


def reward_levels(rewards: np.ndarray) -> np.ndarray:
    """Number the distinct rewards if they are few, and otherwise their quantile bins."""
    values, level = np.unique(rewards, return_inverse=True)
    if len(values) <= REWARD_LEVELS:
        return level
    # Quantiles of the distinct values, so that rare payments are not lost among the zeros.
    edges = np.quantile(values.astype(float), np.arange(1, REWARD_LEVELS - 1) / (REWARD_LEVELS - 1))
    binned = np.searchsorted(edges, rewards)
    counts = np.bincount(level)
    if counts.max() > len(rewards) / REWARD_LEVELS:
        binned[level == counts.argmax()] = REWARD_LEVELS - 1
    return binned
