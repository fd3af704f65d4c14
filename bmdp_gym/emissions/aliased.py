"""An emission that breaks the block assumption: several states look the same."""

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions.base import Emission


class Aliased(Emission):
    """State s is shown as `emission` shows `looks[s]`."""

    def __init__(self, emission: Emission, looks: np.ndarray) -> None:
        self.n_states = len(looks)
        self.emission, self.looks = emission, looks

    def space(self) -> gym.Space:
        return self.emission.space()

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.emission.new_memory(count, rng)

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        return self.emission.emit(self.looks[states], rng, memory)
