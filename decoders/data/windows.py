"""Windows: the last few observations and the actions between them, as one observation.

A window is a dict of "observations" and "actions", two tuples that run from the latest back.
Actions are indices. Before a start or a gap, the first observation repeats with `NO_ACTION`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.episodes import Episodes

NO_ACTION = -1


def windowed(episodes: Episodes, action: np.ndarray, length: int) -> Episodes:
    """Each observation replaced by its window. `action` is the index of each step's action."""
    whole, logged = episodes, episodes.is_logged
    leaving = np.full(len(logged), NO_ACTION)
    leaving[np.delete(np.arange(len(logged)), whole.last_rows)] = action
    episodes, leaving = whole.unbroken(), leaving[logged]
    rows, first = np.arange(len(leaving)), np.repeat(episodes.first_rows, episodes.lengths + 1)
    earlier = [np.maximum(rows - lag, first) for lag in range(1, length)]
    seen = (episodes.observations, *(streaming.view(episodes.observations, at) for at in earlier))
    taken = tuple(
        np.where(at == rows - lag, leaving[at], NO_ACTION) for lag, at in enumerate(earlier, 1)
    )
    return replace(whole, observations={"observations": seen, "actions": taken})


def checked_windows(observations: Any, length: int) -> Batch:
    """A user's batch, or an error if it is not one of windows of this length."""
    windows = batches.as_batch(observations)
    if not isinstance(windows, dict) or len(windows.get("observations", ())) != length:
        raise ValueError(
            f"these states depend on the last {length} observations: predict from "
            "abstraction.prepare(episodes).observations, or use DecodeObservation or a plan"
        )
    return windows


def latest(windows: Batch) -> Batch:
    return windows["observations"][0]


def first_windows(observations: Any, length: int) -> Batch:
    """The windows of a batch of episodes that begin with these observations."""
    batch = batches.apply(np.copy, batches.as_batch(observations))
    nothing = np.full(batches.length(batch), NO_ACTION)
    return {"observations": (batch,) * length, "actions": (nothing,) * (length - 1)}


def next_windows(windows: Batch, action: Any, observations: Any, begins: Any = False) -> Batch:
    """The windows after one more step, or new ones where an episode `begins`."""
    new = first_windows(observations, len(windows["observations"]))
    moved = {
        "observations": (latest(new), *windows["observations"][:-1]),
        "actions": (np.asarray(action), *windows["actions"][:-1]),
    }
    return where(begins, new, moved) if np.any(begins) else moved


def where(flags: Any, chosen: Batch, others: Batch) -> Batch:
    """The rows of one batch where the flags are set, and elsewhere those of another."""

    def mixed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.where(np.reshape(flags, (-1, *[1] * (first.ndim - 1))), first, second)

    return batches.apply(mixed, chosen, others)
