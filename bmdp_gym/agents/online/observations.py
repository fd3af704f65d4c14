"""Read the observations of any space as ids or as vectors."""

from collections.abc import Hashable
from hashlib import blake2b
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.agents.online.interaction import key_of, with_room
from decoders.data.vectors import MAX_WIDTH
from decoders.support.limits import require_at_most

UNKNOWN = -1
# Wider vectors are projected at random, since the leading components would miss new states.
WIDEST, SKETCH_WIDTH = 256, 128


class Observations:
    """Numbers the distinct observations, and keeps those that are not ids as vectors."""

    def __init__(self, space: gym.Space) -> None:
        self.space, self.has_ids = space, _is_id(space)
        self._is_array = isinstance(space, gym.spaces.Box | gym.spaces.MultiBinary)
        self.width = 0 if self.has_ids else gym.spaces.flatdim(space)
        require_at_most(self.width, MAX_WIDTH, "numbers in an observation")
        self._numbers: dict[Hashable, int] = {}
        self._vectors = np.zeros((0, self.width))

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def vectors(self) -> np.ndarray:
        return self._vectors[: len(self)]

    def number(self, observation: Any, *, remember: bool) -> int:
        """The number of an observation, or UNKNOWN for a new one that is not remembered."""
        if self.has_ids:
            key = key_of(observation)
        else:
            vector = self.vector(observation)
            self._vectors = self._vectors if len(self) else self._vectors.astype(vector.dtype)
            key = blake2b(vector.astype(self._vectors.dtype).tobytes(), digest_size=16).digest()
        if remember and key not in self._numbers:
            if not self.has_ids:
                self._vectors = with_room(self._vectors, len(self) + 1)
                self._vectors[len(self)] = vector
            self._numbers[key] = len(self)
        return self._numbers.get(key, UNKNOWN)

    def vector(self, observation: Any) -> np.ndarray:
        if not self._is_array:
            observation = gym.spaces.flatten(self.space, observation)
        elif np.shape(observation) != self.space.shape:
            raise ValueError(
                f"expected an observation of shape {self.space.shape}, "
                f"got one of shape {np.shape(observation)}"
            )
        if not np.isfinite(vector := np.ravel(observation)).all():
            raise ValueError("the observation holds NaN or infinite values")
        return vector

    def forget_vectors(self) -> None:
        self._vectors = self._vectors[:0].copy()


def random_sketch(width: int, rng: np.random.Generator) -> np.ndarray:
    """A matrix that makes vectors narrow, and roughly keeps the ratios of their distances."""
    return np.eye(width) if width <= WIDEST else rng.normal(size=(width, SKETCH_WIDTH))


def _is_id(space: gym.Space) -> bool:
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        return all(map(_is_id, space.values() if isinstance(space, gym.spaces.Dict) else space))
    return isinstance(space, gym.spaces.Discrete | gym.spaces.Text)
