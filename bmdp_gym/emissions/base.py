"""What every emission offers."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np


class Emission(ABC):
    """Turns latent states into observations.

    An emission never changes. Whatever lasts from step to step, such as bits that flip, is in a
    memory that the caller keeps, with a row for each running episode.
    """

    n_states: int

    @abstractmethod
    def space(self) -> gym.Space:
        """A new observation space."""

    @abstractmethod
    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        """An observation for each state. Moves `memory` on by one step, in place."""

    def emit_one(self, state: int, rng: np.random.Generator, memory: np.ndarray) -> Any:
        return self.emit(np.array([state]), rng, memory)[0]

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The memory of `count` episodes that are about to begin."""
        return np.empty((count, 0), dtype=bool)
