"""Colour frames, with a distractor laid over them."""

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions.base import Emission
from bmdp_gym.emissions.distractors import drift, gaussian_noise
from bmdp_gym.support import checks

OVERLAYS = ("none", "noise", "patch", "tint")
TINT_CORRELATION = 0.95  # from one step to the next
PATCH_COLOUR = np.array([255, 0, 255], np.float32)
PATCH_SHARE = 0.25  # of the frame's shorter side


class Overlay:
    """Gaussian `noise` on each pixel, a `patch` that wanders, or a `tint` that drifts.

    `strength` is the deviation of the noise or the tint, as a share of the range. The patch is
    half transparent, so that it never hides the state.
    """

    def __init__(self, distractor: str, strength: float) -> None:
        self.kind = checks.one_of("distractor", distractor, OVERLAYS)
        self.deviation = 255 * checks.number("strength", strength, most=1)

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The place of the patch, as shares of the height and width; or else the tint."""
        return rng.random((count, 2)) if self.kind == "patch" else rng.standard_normal((count, 3))

    def apply(self, frames: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        """New frames from `(N, height, width, 3)` bytes. Moves `memory` on by one step."""
        if self.kind == "none":
            return frames.copy()
        images = frames.astype(np.float32)
        if self.kind == "noise":
            images += gaussian_noise(images.shape, self.deviation, rng)
        elif self.kind == "tint":
            drift(memory, TINT_CORRELATION, rng)
            images += (self.deviation * memory[:, None, None]).astype(np.float32)
        else:
            covered = self._move_patch(np.array(frames.shape[1:3]), rng, memory)
            images[covered] = (images[covered] + PATCH_COLOUR) / 2
        return np.rint(images.clip(0, 255, out=images), out=images).astype(np.uint8)

    @staticmethod
    def _move_patch(size: np.ndarray, rng: np.random.Generator, place: np.ndarray) -> np.ndarray:
        """Move up to a pixel each way, round the edges. Returns the pixels that it covers."""
        place += rng.integers(-1, 2, size=place.shape) / size
        side = PATCH_SHARE * size.min()
        rows, columns = (
            (np.arange(length) - place[:, [axis]] * length) % length < side
            for axis, length in enumerate(size)
        )
        return rows[:, :, None] & columns[:, None]


class Frames(Emission):
    """State s shows `frames[s]` under an overlay."""

    def __init__(self, frames: np.ndarray, overlay: Overlay) -> None:
        self.n_states = len(frames)
        self.frames, self._overlay = frames, overlay

    def space(self) -> gym.Space:
        return gym.spaces.Box(0, 255, self.frames.shape[1:], np.uint8)

    def new_memory(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._overlay.new_memory(count, rng)

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        return self._overlay.apply(self.frames[states], rng, memory)
