"""The values of a Gymnasium space, as batches."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from decoders.data import batches
from decoders.data.batches import Batch

MOST_LISTED = 10**7  # numbers, in a list of all the values of a space


def parts_of(space: gym.Space) -> Any:
    """The space in the form of its batches: dicts and tuples, with a space for each array."""
    if isinstance(space, gym.spaces.Dict):
        return {key: parts_of(part) for key, part in space.items()}
    return tuple(map(parts_of, space)) if isinstance(space, gym.spaces.Tuple) else space


def holds_text(space: gym.Space) -> bool:
    """True of `Text`, and of other people's spaces of strings, such as MiniGrid's missions."""
    return space.dtype is not None and space.dtype.kind == "U"


def stack(rows: list[Any], space: gym.Space) -> Batch:
    """A batch of single values."""
    if isinstance(space, gym.spaces.Dict):
        return {key: stack([row[key] for row in rows], part) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(stack([row[i] for row in rows], part) for i, part in enumerate(space))
    if holds_text(space):
        return np.array(list(map(str, rows)), dtype=object)
    if space.shape is None:
        raise ValueError(f"values of a {type(space).__name__} space cannot be kept in arrays")
    array = np.asarray(rows, dtype=None if isinstance(space, gym.spaces.Box) else space.dtype)
    if array.shape[1:] != space.shape:
        raise ValueError(f"got values of shape {array.shape[1:]}, which are not in {space}")
    if isinstance(space, gym.spaces.Discrete):
        for value in (array.min(), array.max()):
            if not space.contains(value):
                raise ValueError(f"the environment gave {value}, which is not in {space}")
    return array


def from_vector_env(values: Any, space: gym.Space) -> Batch:
    """The batch that a vector environment gave, where `space` is that of one copy.

    Gymnasium batches text in tuples, which only the space can tell from the parts of a `Tuple`.
    """
    if isinstance(space, gym.spaces.Dict):
        return {key: from_vector_env(values[key], part) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(map(from_vector_env, values, space))
    return batches.as_batch(list(values) if isinstance(values, tuple) else values)


def every_value(space: gym.Space) -> Batch | None:
    """A batch of all the values of a finite space, or None if there are too many."""
    parts = parts_of(space)
    ranges = [_whole_numbers(part) for part in batches.leaves(parts)]
    sizes = [size for _, part_sizes in ranges for size in part_sizes.ravel().tolist()]
    if not 0 < len(sizes) < 64 or not 0 < math.prod(sizes) * len(sizes) <= MOST_LISTED:
        return None
    columns = iter(np.indices(sizes).reshape(len(sizes), -1))
    starts = (start for start, _ in ranges)

    def values(part: Any) -> np.ndarray:
        offsets = np.stack([next(columns) for _ in range(math.prod(part.shape))], axis=1)
        return (offsets.reshape(-1, *part.shape) + next(starts)).astype(part.dtype)

    return batches.apply(values, parts)


def _whole_numbers(space: Any) -> tuple[Any, np.ndarray]:
    """The least value of each entry, and how many it has: 0 if the space is not discrete."""
    match space:
        case gym.spaces.Discrete():
            return space.start, np.asarray(space.n)
        case gym.spaces.MultiDiscrete():
            return space.start, space.nvec
        case gym.spaces.MultiBinary():
            return 0, np.full(space.shape, 2)
    return 0, np.array(0)
