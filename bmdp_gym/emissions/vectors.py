"""Vector observations: a code of the state, then padding, then distractors."""

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions.base import Emission
from bmdp_gym.emissions.distractors import MAX_WIDTH, REACH, Distractors, gaussian_noise
from bmdp_gym.support import checks


class Gaussian(Emission):
    """The code and the zeros that pad it, with Gaussian noise on every one of them."""

    def __init__(
        self,
        codes: np.ndarray,
        distractors: Distractors,
        *,
        noise: float = 0.1,
        dimension: int | None = None,
    ) -> None:
        self.n_states, self._code_width = codes.shape
        self._distractors = distractors
        self._noise = checks.number("noise", noise, most=1e6)
        needed = self._code_width + distractors.count
        dimension = needed if dimension is None else dimension
        padding = checks.whole_number("dimension", dimension, needed, MAX_WIDTH) - needed
        self._means = np.pad(codes, [(0, 0), (0, padding)]).astype(np.float32)
        reach = REACH * self._noise
        bounds = np.array([(0 - reach, 1 + reach), distractors.bounds], dtype=np.float32)
        widths = [self._means.shape[1], distractors.count]
        self._low, self._high = bounds.repeat(widths, axis=0).T

    def _signal(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = self._means[states]
        return means + gaussian_noise(means.shape, self._noise, rng)

    def space(self) -> gym.Space:
        return gym.spaces.Box(self._low, self._high)

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._distractors.new_memory(count, rng)

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        vectors = self._signal(states, rng)
        if self._distractors.count:
            vectors = np.concatenate([vectors, self._distractors.draw(rng, memory)], axis=1)
        return vectors.clip(self._low, self._high, out=vectors)


class Bernoulli(Gaussian):
    """The code, each bit of it wrong with probability `noise`, padded with fair bits."""

    def __init__(
        self,
        codes: np.ndarray,
        distractors: Distractors,
        *,
        noise: float = 0.0,
        dimension: int | None = None,
    ) -> None:
        if dimension is None:
            dimension = 2 * codes.shape[1] + distractors.count
        noise = checks.number("noise", noise, most=0.5)
        super().__init__(abs(codes - noise), distractors, noise=0, dimension=dimension)
        self._means[:, self._code_width :] = 0.5

    def _signal(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chances = self._means[states]
        return (rng.random(chances.shape, dtype=np.float32) < chances).astype(np.float32)


class Hadamard(Gaussian):
    """The Gaussian vector, zero-padded to a power of two, times the Sylvester–Hadamard matrix."""

    def __init__(
        self,
        codes: np.ndarray,
        distractors: Distractors,
        *,
        noise: float = 0.1,
        dimension: int | None = None,
    ) -> None:
        super().__init__(codes, distractors, noise=noise, dimension=dimension)
        width = len(self._low)
        size = 1 << (width - 1).bit_length()
        if dimension not in (None, size):
            raise ValueError(f"a Hadamard dimension must be a power of two, not {dimension}")
        rows, columns = np.ogrid[:width, :size]
        odd = np.bitwise_count(rows.astype(np.uint16) & columns.astype(np.uint16)) & 1
        self._rotation = np.where(odd, np.float32(-1), np.float32(1))
        # The margin covers rounding in the product.
        self._limit = 1.01 * float(np.maximum(-self._low, self._high).sum())

    def space(self) -> gym.Space:
        return gym.spaces.Box(-self._limit, self._limit, self._rotation.shape[1:])

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        return super().emit(states, rng, memory) @ self._rotation
