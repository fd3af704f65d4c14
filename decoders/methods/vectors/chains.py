"""Runs of consecutive observations, with what happened at each: the data without the vectors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from decoders.data import batches
from decoders.data.episodes import UNKNOWN, Episodes
from decoders.data.log import Log
from decoders.model.evidence import reward_cuts

MOST_HELD_OUT = 5_000
COLUMNS = "rows", "action", "acted", "reward", "level", "first", "final"


@dataclass(frozen=True, eq=False)
class Chains:
    """Runs laid end to end. Every array has one entry for each observation.

    Attributes:
        rows: Where the observation is in the log.
        action: The index of the action that leads on to the next entry, or -1 if none does.
        acted: The same, also for a last step whose next observation was not logged.
        reward, level: The reward of that action, and its level.
        first, final: Whether an episode began there, or terminated there.
    """

    rows: np.ndarray
    action: np.ndarray
    acted: np.ndarray
    reward: np.ndarray
    level: np.ndarray
    first: np.ndarray
    final: np.ndarray
    n_actions: int
    n_levels: int

    @classmethod
    def split(
        cls, log: Log, most_steps: int, rng: np.random.Generator
    ) -> tuple["Chains", "Chains"]:
        """Runs for training, of about `most_steps` at most, and those of the first fold."""
        episodes, folds = log.episodes, log.folds
        assert episodes is not None
        rows = np.arange(batches.length(episodes.observations))
        numbered = replace(episodes, observations=rows, actions=log.action)
        if 2 * np.count_nonzero(episodes.before_and_after(rows)[1] == UNKNOWN) > episodes.n_steps:
            # Most steps lead nowhere, as in a bandit's log. Random successors show no structure,
            # and let such steps be searched for states that pay differently.
            drawn = np.where(
                episodes.is_logged,
                episodes.by_position(rows),
                rng.choice(rows, episodes.n_positions),
            )
            numbered = replace(numbered, observations=drawn, unlogged=None, terminated=None)
        cuts = np.empty(0) if episodes.rewards is None else reward_cuts(episodes.rewards)

        def drawn_from(is_in: np.ndarray, most: int) -> "Chains":
            order = rng.permutation(np.flatnonzero(is_in))
            order = order[: np.searchsorted((folds.end - folds.begin)[order].cumsum(), most) + 1]
            return cls.of(
                numbered.stretches(folds.begin[order], folds.end[order]), len(log.actions), cuts
            )

        is_held = (folds.fold == 0) & folds.fold.any()
        return drawn_from(~is_held, most_steps), drawn_from(is_held, MOST_HELD_OUT)

    @classmethod
    def of(cls, runs: Episodes, n_actions: int, cuts: np.ndarray) -> "Chains":
        """From runs whose observations are rows, and whose actions are indices."""
        size, logged = runs.n_positions, runs.is_logged
        acts, (first, final) = np.ones(size, bool), np.zeros((2, size), bool)
        acts[runs.last_rows], first[runs.first_rows] = False, runs.is_start
        final[runs.last_rows] = runs.has_terminated & (runs.lengths > 0)
        acted, reward = np.full(size, UNKNOWN), np.zeros(size)
        acted[acts], reward[acts] = runs.actions, 0 if runs.rewards is None else runs.rewards
        action = np.where(np.roll(logged, -1), acted, UNKNOWN)
        columns = (
            action,
            acted,
            reward,
            np.searchsorted(cuts, reward),
            first,
            final & np.roll(logged, 1),
        )
        kept: Any = {
            name: column[logged] for name, column in zip(COLUMNS[1:], columns, strict=True)
        }
        return cls(runs.observations, **kept, n_actions=n_actions, n_levels=len(cuts) + 1)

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

    def joined(self, other: "Chains") -> "Chains":
        parts: Any = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in COLUMNS}
        return replace(self, **parts)

    def head(self, n_rows: int) -> "Chains":
        columns: Any = {name: getattr(self, name)[:n_rows].copy() for name in COLUMNS}
        columns["action"][-1:] = UNKNOWN
        return replace(self, **columns)


class Sample(NamedTuple):
    """Runs, and their whitened observations."""

    chains: Chains
    white: np.ndarray
