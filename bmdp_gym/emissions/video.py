"""Handwritten digits over a moving photograph."""

from functools import cache

import gymnasium as gym
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bmdp_gym.emissions.base import Emission
from bmdp_gym.emissions.images import DIGIT_WHITE, digit_images
from bmdp_gym.support.sampling import Sampler

WINDOW = 20
BRIGHTNESS = 0.5  # of the photograph, where a digit's is 1


@cache
def photograph() -> np.ndarray:
    """scikit-learn's china.jpg in grey: by danielbuechele on Flickr, under CC BY 2.0."""
    from sklearn.datasets import load_sample_image

    return load_sample_image("china.jpg").mean(axis=2, dtype=np.float32) / 255


class Video(Emission):
    """The state's digit, added anywhere to a window that drifts a pixel a step over a photograph.

    `split` chooses among the handwritten digits, as for `emission="digits"`.
    """

    def __init__(self, n_states: int, *, split: str = "all") -> None:
        self.n_states = n_states
        images, states = digit_images(n_states, split)
        self._digits = (images / DIGIT_WHITE).astype(np.float32)
        self._sampler = Sampler(states, np.arange(len(states)), np.ones(len(states)))
        self._scene = BRIGHTNESS * photograph()
        self._last_corner = np.array(self._scene.shape) - WINDOW

    def space(self) -> gym.Space:
        return gym.spaces.Box(0, 1 + BRIGHTNESS, (WINDOW, WINDOW))

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(self._last_corner + 1, size=(count, 2))

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        memory += rng.integers(-1, 2, size=memory.shape)
        memory.clip(0, self._last_corner, out=memory)
        images = sliding_window_view(self._scene, (WINDOW, WINDOW))[memory[:, 0], memory[:, 1]]
        digits = self._digits[self._sampler.draw(states, rng)]
        side = digits.shape[1]
        rows, columns = rng.integers(WINDOW - side + 1, size=(2, len(states), 1)) + np.arange(side)
        images[np.arange(len(states))[:, None, None], rows[:, :, None], columns[:, None]] += digits
        return images
