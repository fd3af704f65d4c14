"""An emission that is drawn at random: how states look, what else shows, and what goes wrong."""

from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions.base import Emission
from bmdp_gym.emissions.distractors import drift

LOOKS = "clouds", "modes", "lattice", "network", "counts", "skewed", "loudness", "pictures"
NUISANCES = "none", "fresh", "drifting", "chain", "fixed"
DIRT = "none", "wild", "missing"
WILD = 9999.0


class Drawn(Emission):
    """A noisy code of the state, perhaps joined by the nuisance, is made into one of the `LOOKS`.

    Codes lie at least 1 apart, so that a supervised classifier can tell them.

    Args:
        digits: (S, k) whole numbers, a different row for each state.
        rng: Draws every size and table.
        looks, nuisance, dirt: The kinds.
    """

    def __init__(
        self, digits: np.ndarray, rng: np.random.Generator, looks: str, nuisance: str, dirt: str
    ) -> None:
        self.n_states, self.looks, self.nuisance, self.dirt = len(digits), looks, nuisance, dirt
        self._n_modes = int(rng.integers(2, 4)) if looks == "modes" else 1
        self._codes = digits * 1.0
        if looks != "lattice":
            self._codes = _spread_out(self.n_states * self._n_modes, rng)
        self._noise, spread = rng.uniform(0.04, 0.12), self._codes.std(axis=0).mean()
        n_nuisances = 0 if nuisance == "none" else int(rng.integers(2, 7))
        self._levels = rng.standard_normal((rng.integers(2, 6), n_nuisances))  # of a chain
        self._persistence, self._strength = rng.uniform(0.85, 0.98), rng.uniform(0.5, 1.5) * spread
        self._is_mixed = bool(rng.random() < 0.6)
        n_inputs = self._codes.shape[1] + n_nuisances * self._is_mixed
        self._side = int(rng.integers(8, 13))
        sizes: dict[str, Any] = {
            "counts": rng.integers(60, 160),
            "pictures": self._side**2,
            "loudness": rng.integers(40, 73),
        }
        width = sizes.get(looks, rng.integers(2 * n_inputs + 8, 2 * n_inputs + 40))
        weights = rng.standard_normal((n_inputs, width))
        if looks == "pictures":  # each input lights up some blurred spots
            blur = np.exp(-((np.arange(self._side) - np.arange(self._side)[:, None]) ** 2) / 2)
            weights = (blur @ weights.reshape(-1, self._side, self._side) @ blur).reshape(
                n_inputs, -1
            )
        # Orthogonal rows keep every direction of the code visible.
        self._weights = np.linalg.qr(weights.T)[0].T * np.sqrt(width / n_inputs) / spread
        self._hidden = rng.standard_normal((width, width)) * np.sqrt(2 / width)
        self._bias, self._units = rng.normal(0, 0.5, width), 10 ** rng.uniform(-2, 2, width)
        self._is_loud = rng.random((self.n_states, width)) < 0.5
        self._rate = rng.uniform(0.0002, 0.002) if dirt == "wild" else rng.uniform(0.005, 0.03)
        self._shape = self.emit(np.zeros(1, int), rng, self.new_memory(1, rng)).shape[1:]

    def space(self) -> gym.Space:
        return gym.spaces.Box(-1e30, 1e30, self._shape)

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.nuisance == "chain":
            return rng.choice(self._levels, count)
        return rng.standard_normal((count, self._levels.shape[1]))

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        if self.nuisance == "chain":
            jumps = rng.random(len(states)) > self._persistence
            memory[jumps] = rng.choice(self._levels, jumps.sum())
        elif self.nuisance != "fixed":
            drift(memory, self._persistence * (self.nuisance == "drifting"), rng)
        modes = states * self._n_modes + rng.integers(self._n_modes, size=len(states))
        inputs, extra = rng.normal(self._codes[modes], self._noise), self._strength * memory
        if self._is_mixed:
            inputs, extra = np.hstack([inputs, extra]), extra[:, :0]
        shown = np.hstack([self._formed(inputs, states, rng), extra])
        if self.dirt != "none":
            spoiled = rng.random(shown.shape) < self._rate
            shown[spoiled] = (
                np.nan if self.dirt == "missing" else rng.choice([-WILD, WILD], spoiled.sum())
            )
        return shown.astype(np.float32)

    def _formed(
        self, inputs: np.ndarray, states: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        mixed = inputs @ self._weights + self._bias
        match self.looks:
            case "lattice" if not self._is_mixed and self.dirt == "none":
                return inputs  # one reading a digit, which a missing cell would hide for good
            case "network":
                return rng.normal(np.tanh(np.tanh(mixed) @ self._hidden), 0.01)
            case "counts":
                odds = np.exp(mixed)
                return (
                    rng.poisson(10 * odds.shape[1] * odds / odds.sum(axis=1, keepdims=True)) * 1.0
                )
            case "skewed":
                return self._units * np.exp(rng.normal(mixed, 0.03))
            case "loudness":  # the state makes some sensors noisy, and the nuisance all of them
                k = self._codes.shape[1]
                gain = np.exp(0.3 * inputs[:, k:] @ self._weights[k:])
                return rng.normal(0, gain * np.where(self._is_loud[states], 20, 1))
            case "pictures":
                return rng.normal(1 / (1 + np.exp(-2 * mixed)), 0.03)
        return rng.normal(mixed, 0.03)


def _spread_out(count: int, rng: np.random.Generator) -> np.ndarray:
    """Points at least 1 apart, each the furthest of a random pool from those before it."""
    pool = rng.standard_normal((4 * count, max(int(rng.integers(2, 9)), int(np.log2(count)))))
    chosen, distance = [0], np.full(len(pool), np.inf)
    while len(chosen) < count:
        distance = np.minimum(distance, np.linalg.norm(pool - pool[chosen[-1]], axis=1))
        chosen.append(int(distance.argmax()))
    return rng.permutation(pool[chosen]) / distance.max()
