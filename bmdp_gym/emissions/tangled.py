"""Vectors from which no linear map reads the state."""

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions.base import Emission
from bmdp_gym.emissions.distractors import MAX_WIDTH, drift
from bmdp_gym.support import checks

PLANES, DISTRACTORS = 2, 6
CORRELATION = 0.95  # of a distractor from one step to the next
TWIST = 1.5  # radians for each deviation of a distractor


class Tangled(Emission):
    """A noisy code in two planes, turned by drifting distractors, and mixed with them by tanh."""

    def __init__(
        self, n_states: int, rng: np.random.Generator, *, noise: float = 0.05, dimension: int = 48
    ) -> None:
        self.n_states = n_states
        self._noise = checks.number("noise", noise, most=1e6)
        inputs = 2 * PLANES + DISTRACTORS
        dimension = checks.whole_number("dimension", dimension, inputs, MAX_WIDTH)
        self._codes = rng.standard_normal((n_states, 2 * PLANES))
        self._weights = rng.standard_normal((inputs, dimension)) / np.sqrt(inputs)

    def space(self) -> gym.Space:
        return gym.spaces.Box(-1, 1, self._weights.shape[1:])

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((count, DISTRACTORS))

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        drift(memory, CORRELATION, rng)
        codes = rng.normal(self._codes[states], self._noise)
        # Each plane is one complex number, which a product turns.
        turned = codes.view(complex) * np.exp(1j * TWIST * memory[:, :PLANES])
        return np.tanh(np.hstack([turned.view(float), memory]) @ self._weights).astype(np.float32)
