"""Read the observations of any space as ids or as vectors."""

from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.agents.online.interaction import key_of
from decoders.data.vectors import MAX_WIDTH
from decoders.support.limits import require_at_most

UNKNOWN = -1
# Wider vectors are projected at random, since the leading components would miss new states.
WIDEST, SKETCH_WIDTH = 256, 128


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


def random_sketch(width: int, rng: np.random.Generator) -> np.ndarray:
    """A matrix that makes vectors narrow, and roughly keeps the ratios of their distances."""
    return np.eye(width) if width <= WIDEST else rng.normal(size=(width, SKETCH_WIDTH))


def _is_id(space: gym.Space) -> bool:
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        return all(map(_is_id, space.values() if isinstance(space, gym.spaces.Dict) else space))
    return isinstance(space, gym.spaces.Discrete | gym.spaces.Text)
