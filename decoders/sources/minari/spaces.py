"""The spaces of a Minari dataset, read from their JSON without building Gymnasium objects."""

import io
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from decoders.support.checks import require_room
from decoders.support.limits import MAX_ACTIONS


@dataclass(frozen=True, eq=False)
class Leaf:
    """A space that is stored as one array.

    Attributes:
        path: The dict keys and tuple positions that lead to it, from "observations" or "actions".
        start, size: The least value and the number of values, of a discrete space alone.
        is_optional: Whether an episode may lack it, or hold something else under its name.
    """

    path: tuple[str | int, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    start: np.ndarray | None = None
    size: np.ndarray | None = None
    is_optional: bool = False

    @property
    def name(self) -> str:
        return "/".join(map(str, self.path))

    @cached_property
    def extra_rows(self) -> int:
        """How many more values than steps an episode has."""
        return int(self.path[0] not in ("actions", "rewards", "terminations", "truncations"))

    @property
    def may_be_jpeg(self) -> bool:
        return self.dtype == np.uint8 and len(self.shape) in (2, 3) and min(self.shape[:2]) >= 32

    def shaped(self, stored: np.ndarray) -> np.ndarray:
        """One episode's stored values, with one row a value."""
        if stored.dtype == self.dtype and stored.shape[1:] == self.shape:
            return stored
        if stored.ndim == 0 or math.prod(stored.shape[1:]) != math.prod(self.shape):
            raise ValueError(
                f"{self.name} has the shape {stored.shape}, not (steps, *{self.shape})"
            )
        if stored.dtype.kind not in ("O" if self.dtype == object else "biuf"):
            raise ValueError(f"{self.name} holds {stored.dtype}, but its space says {self.dtype}")
        return stored.reshape(len(stored), *self.shape)

    def checked(self, values: np.ndarray) -> np.ndarray:
        """Minari writes whatever it is given, so values may lie outside their space."""
        if self.start is None or self.size is None:
            return values
        outside = ~((values >= self.start) & (values < self.start + self.size))
        if values.dtype.kind == "f":
            outside |= values != np.round(values)
        if outside.any():
            raise ValueError(f"{self.name} holds {values[outside][0]}, which is outside its space")
        return values.astype(self.dtype, copy=False)

    def from_jpeg(self, frames: Sequence[Any]) -> np.ndarray:
        from PIL.JpegImagePlugin import JpegImageFile

        require_room(len(frames) * math.prod(self.shape))
        images = np.empty((len(frames), *self.shape), np.uint8)
        for index, frame in enumerate(frames):
            if (image := JpegImageFile(io.BytesIO(frame))).size != self.shape[1::-1]:
                raise ValueError(f"{self.name} holds an image that is not of shape {self.shape}")
            images[index] = np.asarray(image).reshape(self.shape)
        return images


# Gives some rows of one episode's array of a leaf, as they are stored, and how many it has in all.
EpisodeReader: TypeAlias = Callable[[Leaf, slice], tuple[np.ndarray, int]]
EVERY_ROW = slice(None)
Space: TypeAlias = Leaf | dict[str, "Space"] | tuple["Space", ...]

REWARDS = Leaf(("rewards",), (), np.dtype(float))
TERMINATIONS = Leaf(("terminations",), (), np.dtype(bool), np.array(0), np.array(2))


def parse_space(text: str, root: str, choose_keys: Callable[..., list[str]] | None = None) -> Space:
    """The space of "observations" or "actions", less the dict keys that do not count."""
    try:
        space = json.loads(text)
        if choose_keys is not None:
            keys = choose_keys(list(space["subspaces"]) if space["type"] == "Dict" else None)
            if keys:
                space["subspaces"] = {key: space["subspaces"][key] for key in keys}
        return _parse(space, (root,))
    except (json.JSONDecodeError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"the space of its {root} is damaged ({error!r})") from error


def _parse(space: dict[str, Any], path: tuple[str | int, ...]) -> Space:
    kind = space["type"]
    if kind in ("Dict", "Tuple") and not space["subspaces"]:
        raise ValueError(f"its {path[0]} have an empty {kind} space")
    if kind == "Dict":
        parts = space["subspaces"]
        return {key: _parse(parts[key], (*path, key)) for key in sorted(parts)}
    if kind == "Tuple":
        return tuple(_parse(part, (*path, at)) for at, part in enumerate(space["subspaces"]))
    if kind == "Text":
        return Leaf(path, (), np.dtype(object))
    if kind == "Box":
        return Leaf(path, _shape(space["shape"]), np.dtype(space["dtype"]))
    if kind == "MultiBinary":
        return Leaf(path, _shape(space["n"]), np.dtype(np.int8), np.array(0), np.array(2))
    if kind in ("Discrete", "MultiDiscrete"):
        size = np.array(space["n" if kind == "Discrete" else "nvec"], np.int64)
        start = np.broadcast_to(np.array(space.get("start", 0), np.int64), size.shape)
        return Leaf(path, size.shape, np.dtype(np.int64), start, size)
    raise ValueError(f"its {path[0]} have the unsupported space {kind}")


def _shape(sizes: Any) -> tuple[int, ...]:
    shape = tuple(sizes) if isinstance(sizes, list) else (sizes,)
    if not all(type(size) is int and size > 0 for size in shape):
        raise TypeError(f"{sizes} is not a shape")
    return shape


def every_action(space: Space) -> np.ndarray | None:
    """All the values of a small discrete space; None where only the data can tell."""
    if not isinstance(space, Leaf) or space.size is None or math.prod(space.shape) > 32:
        return None
    sizes = np.broadcast_to(space.size, space.shape).ravel().tolist()
    if min(sizes, default=0) < 1 or math.prod(sizes) > MAX_ACTIONS:
        return None
    assert space.start is not None
    return np.indices(sizes).reshape(len(sizes), -1).T.reshape(-1, *space.shape) + space.start
