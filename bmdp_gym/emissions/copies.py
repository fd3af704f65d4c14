"""Exogenous noise that looks just like the state: copies of the world, which move by themselves."""

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions.base import Emission
from bmdp_gym.emissions.distractors import REACH, gaussian_noise
from bmdp_gym.support import checks
from bmdp_gym.support.sampling import Sampler

MAX_PIXELS = 2**20
WALL = 0.5


class Copies(Emission):
    """Boards side by side, a pixel a cell: floors are 0, walls ½ and walkers 1.

    One board shows the state. On each of the others, a walker takes uniformly random actions.
    `shuffle` puts the pixels in a fixed random order, so that where one lies says nothing.
    """

    def __init__(
        self,
        layout: np.ndarray,
        random_walk: np.ndarray,
        rng: np.random.Generator,
        *,
        distractors: int = 8,
        noise: float = 0.0,
        shuffle: bool = False,
    ) -> None:
        self.n_states = len(random_walk)
        most = MAX_PIXELS // layout.size - 1
        self._others = checks.whole_number("distractors", distractors, least=0, most=most)
        self._noise = checks.number("noise", noise, most=1e6)
        self._moves = Sampler.of_table(random_walk)
        boards = self._others + 1
        height, width = layout.shape
        self._shape = (height, boards * width)
        rows, columns = np.divmod(np.argsort(layout, axis=None)[-self.n_states :], width)
        # The pixel of each state on each board, with the agent's board first.
        pixels = rows * boards * width + columns + width * rng.permutation(boards)[:, None]
        order = np.arange(boards * layout.size)
        if checks.flag("shuffle", shuffle):
            rng.shuffle(order)
        self._pixels = order[pixels]
        self._empty = np.zeros(len(order), dtype=np.float32)
        self._empty[order] = WALL * np.tile(layout < 0, boards).ravel()
        self._low = np.float32(0 - REACH * self._noise)
        self._high = np.float32(1 + REACH * self._noise)

    def space(self) -> gym.Space:
        return gym.spaces.Box(self._low, self._high, self._shape)

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(self.n_states, size=(count, self._others))

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        memory[:] = self._moves.draw(memory.ravel(), rng).reshape(memory.shape)
        walkers = self._pixels[np.arange(self._others + 1), np.column_stack([states, memory])]
        images = np.tile(self._empty, (len(states), 1))
        np.put_along_axis(images, walkers, 1, axis=1)
        if self._noise:
            images += gaussian_noise(images.shape, self._noise, rng)
            images.clip(self._low, self._high, out=images)
        return images.reshape(-1, *self._shape)
