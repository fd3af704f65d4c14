"""Episodes in memory, with what the simulator knows about them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions import Emission
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.episodes import Episodes
from decoders.data.pile import Pile

COLUMNS = "lengths", "actions", "rewards", "terminated", "truncated", "latent_states"


class Touched(NamedTuple):
    """Flags for what corruption replaced: one for each episode, observation, action and reward."""

    episodes: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Rollouts:
    """Episodes laid end to end, as in `decoders.Episodes`. Give a decoder `.episodes` alone.

    Attributes:
        terminated, truncated: How each episode ended.
        latent_states: The true state at each observation, if known. Corruption leaves it true.
        emission: What made the observations from the latent states, if known.
        touched: What corruption has replaced, or None for clean data.
    """

    observations: Batch
    lengths: np.ndarray
    actions: Batch
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    observation_space: gym.Space
    action_space: gym.Space
    latent_states: np.ndarray | None = None
    emission: Emission | None = None
    touched: Touched | None = None

    @staticmethod
    def joined(parts: Iterable["Rollouts"], pile: Pile) -> "Rollouts":
        """The episodes of all the clean parts of one run. Their observations go on the `pile`."""
        held: dict[str, Any] = {name: [] for name in COLUMNS}
        for part in parts:
            pile.add(part.observations)
            for name in COLUMNS:
                held[name].append(getattr(part, name))
        for name, values in held.items():  # one at a time, so that each is freed in turn
            is_known = all(value is not None for value in values)
            held[name] = batches.concatenate(values) if is_known else None
        return replace(part, observations=pile.joined(), **held)

    @cached_property
    def episodes(self) -> Episodes:
        space, possible = self.action_space, None
        if isinstance(space, gym.spaces.Discrete):
            possible = np.arange(space.start, space.start + space.n)
        return Episodes(
            self.observations, self.lengths, self.actions, self.rewards, self.terminated, possible
        )

    @property
    def returns(self) -> np.ndarray:
        """The total reward of each episode."""
        count = len(self.lengths)
        return np.bincount(np.repeat(np.arange(count), self.lengths), self.rewards, count)

    def __repr__(self) -> str:
        return f"Rollouts({len(self.lengths):,} episodes, {self.lengths.sum():,} steps)"
