"""Parts of an observation that say nothing about the state, and that no action can move."""

import numpy as np

from bmdp_gym.support import checks

MAX_WIDTH = 4096
REACH = 10  # Gaussian noise is clipped at this many deviations, so that spaces have bounds


class Distractors:
    """`loud` Gaussian noise, fair bits drawn `fresh` at each step, or slowly `flipping` bits."""

    def __init__(
        self,
        *,
        distractors: int = 0,
        distractor_kind: str = "fresh",
        distractor_scale: float | None = None,
        flip_probability: float = 0.1,
    ) -> None:
        self.count = checks.whole_number("distractors", distractors, least=0, most=MAX_WIDTH)
        self.kind = checks.one_of("distractor_kind", distractor_kind, ("loud", "fresh", "flipping"))
        if distractor_scale is None:
            distractor_scale = 3.0 if self.kind == "loud" else 1.0
        self.scale = checks.number("distractor_scale", distractor_scale, most=1e6)
        self.flip_probability = checks.number("flip_probability", flip_probability, most=1)

    @property
    def bounds(self) -> tuple[float, float]:
        return (-REACH * self.scale, REACH * self.scale) if self.kind == "loud" else (0, self.scale)

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((count, self.count if self.kind == "flipping" else 0)) < 0.5

    def draw(self, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        shape = (len(memory), self.count)
        if self.kind == "loud":
            return gaussian_noise(shape, self.scale, rng)
        if self.kind == "fresh":
            return (rng.random(shape) < 0.5) * np.float32(self.scale)
        memory ^= rng.random(shape) < self.flip_probability
        return memory * np.float32(self.scale)


def gaussian_noise(shape: tuple[int, ...], scale: float, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(shape, dtype=np.float32)
    noise *= scale
    return noise


def drift(values: np.ndarray, correlation: float, rng: np.random.Generator) -> None:
    """Move standard normal values on by a step, in place, so that they stay standard normal."""
    values *= correlation
    values += np.sqrt(1 - correlation**2) * rng.standard_normal(values.shape)
