"""Image observations: a picture of the state, with distractors as patches in rows below it."""

import math

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions.base import Emission
from bmdp_gym.emissions.distractors import REACH, Distractors, gaussian_noise
from bmdp_gym.support import checks
from bmdp_gym.support.pictures import grey_pictures
from bmdp_gym.support.sampling import Sampler

DIGIT_WHITE = 16
PATCHES_IN_A_ROW = 8
MAX_PIXELS = 2**28  # in the pictures of all states together


class Pictures(Emission):
    """One of the state's pictures, chosen evenly, plus Gaussian noise on each pixel.

    `white` is the brightest value of a picture, and the value of a distractor bit that is on.
    """

    def __init__(
        self,
        pictures: np.ndarray,
        states: np.ndarray,
        distractors: Distractors,
        noise: float,
        white: float,
    ) -> None:
        self.n_states = int(states.max()) + 1
        self._pictures = pictures.astype(np.float32)
        self._sampler = Sampler(states, np.arange(len(states)), np.ones(len(states)))
        self._distractors = distractors
        self._noise = checks.number("noise", noise, most=1e6)
        self._white = white
        _, height, width = pictures.shape
        self._patch = max(1, width // PATCHES_IN_A_ROW)
        self._band = (math.ceil(distractors.count / (width // self._patch)), width // self._patch)
        self._shape = (height + self._band[0] * self._patch, width)
        low, high = distractors.bounds if distractors.count else (0, 1)
        self._low = np.float32(white * low - REACH * self._noise)
        self._high = np.float32(white * max(high, 1) + REACH * self._noise)

    def space(self) -> gym.Space:
        return gym.spaces.Box(self._low, self._high, self._shape)

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._distractors.new_memory(count, rng)

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        shape = (len(states), *self._shape)
        if self._noise:
            images = gaussian_noise(shape, self._noise, rng)
        else:
            images = np.zeros(shape, dtype=np.float32)
        height = self._pictures.shape[1]
        images[:, :height] += self._pictures[self._sampler.draw(states, rng)]
        if self._distractors.count:
            patches = self._patches(rng, memory)
            images[:, height:, : patches.shape[2]] += patches
        return images.clip(self._low, self._high, out=images)

    def _patches(self, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        values = np.zeros((len(memory), math.prod(self._band)), dtype=np.float32)
        values[:, : self._distractors.count] = self._white * self._distractors.draw(rng, memory)
        return values.reshape(-1, *self._band).repeat(self._patch, 1).repeat(self._patch, 2)


class Board(Pictures):
    """The board of the model in grey, as bytes. `noise` is a share of the full range."""

    def __init__(
        self,
        layout: np.ndarray,
        terminal: np.ndarray,
        distractors: Distractors,
        *,
        noise: float = 0.1,
        image_size: int | None = None,
    ) -> None:
        cells = max(layout.shape)  # each needs a pixel, or two states would look the same
        size = max(32, cells) if image_size is None else image_size
        size = checks.whole_number(
            "image_size", size, cells, math.isqrt(MAX_PIXELS // len(terminal))
        )
        pictures = grey_pictures(layout, terminal, size)
        super().__init__(pictures, np.arange(len(pictures)), distractors, noise, white=1)
        self._low, self._high = np.float32(0), np.float32(1)

    def space(self) -> gym.Space:
        return gym.spaces.Box(0, 255, self._shape, np.uint8)

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        images = super().emit(states, rng, memory)
        images *= 255
        return np.rint(images, out=images).astype(np.uint8)


def handwritten_digits(
    n_states: int, distractors: Distractors, *, noise: float = 0.0, split: str = "all"
) -> Pictures:
    """State k shows a handwritten k: 8 × 8 pixels from 0 to 16, the unit of `noise` too.

    The `test` split is a fixed quarter of each digit's images, and `train` is the rest.
    """
    return Pictures(*digit_images(n_states, split), distractors, noise, white=DIGIT_WHITE)


def digit_images(n_states: int, split: str) -> tuple[np.ndarray, np.ndarray]:
    """The images of the first digits, and the digit that each shows."""
    if n_states > 10:
        raise ValueError(f"ten digits cannot show {n_states} states")
    checks.one_of("split", split, ("all", "train", "test"))
    from sklearn.datasets import load_digits

    digits = load_digits()
    held_out = np.zeros(len(digits.target), dtype=bool)
    for digit in range(10):
        held_out[np.flatnonzero(digits.target == digit)[3::4]] = True
    chosen = digits.target < n_states
    if split != "all":
        chosen &= held_out == (split == "test")
    return digits.images[chosen], digits.target[chosen]
