"""An array that stays on disk, and is read a few rows at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from decoders.support.checks import require_room

CHUNK_BYTES = 1 << 24

# Reads some rows when it is called. It is small and can be pickled, so a worker may call it.
Fetch = Callable[[], np.ndarray]


class Piece(Protocol):
    """Rows that lie somewhere. If it `is_shared`, other processes can read them there."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def is_shared(self) -> bool: ...

    def fetch(self, rows: np.ndarray) -> Fetch:
        """The way to read these rows, which ascend."""


@dataclass(frozen=True, eq=False, repr=False)
class Stored(NDArrayOperatorsMixin):
    """Some `rows` of `pieces` that are laid end to end, as a read-only array.

    Indexing reads those rows, and gives a NumPy array. `view` chooses rows without reading them.
    Whatever else is asked of it as an array reads all of it.

    Attributes:
        scheduler: The Dask cluster that shares the passes over it, if any.
        known: What has been computed for all the rows of the pieces. Views share it.
    """

    pieces: tuple[Piece | np.ndarray, ...]
    rows: np.ndarray
    scheduler: str | None = None
    known: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, pieces: Sequence[Piece | np.ndarray]) -> "Stored":
        if len(pieces) == 1 and isinstance(pieces[0], Stored):
            return pieces[0]
        scheduler = next((p.scheduler for p in pieces if isinstance(p, Stored)), None)
        return cls(tuple(pieces), np.arange(sum(piece.shape[0] for piece in pieces)), scheduler)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.pieces[0].shape[1:]

    @cached_property
    def dtype(self) -> np.dtype:
        return np.result_type(*{piece.dtype for piece in self.pieces})

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_shared(self) -> bool:
        return all(getattr(piece, "is_shared", False) for piece in self.pieces)

    def view(self, index: Any) -> "Stored":
        return replace(self, rows=self.rows[index])

    def whole(self) -> "Stored":
        """All the rows of the pieces."""
        return replace(self, rows=np.arange(self._starts[-1]))

    def through(self, function: Callable[[np.ndarray], np.ndarray]) -> "Stored":
        """Each row as a function of batches changes it, within its shape and type."""
        return replace(Stored.of([_Changed(self, function)]), scheduler=self.scheduler)

    def fetch(self, rows: Any) -> Fetch:
        """The way to read these rows, in any order."""
        wanted, order = np.unique(self.rows[rows], return_inverse=True)
        cuts, parts = np.searchsorted(wanted, self._starts), []
        for at in np.flatnonzero(np.diff(cuts)):
            piece, own = self.pieces[at], wanted[cuts[at] : cuts[at + 1]] - self._starts[at]
            parts.append(given(piece[own]) if isinstance(piece, np.ndarray) else piece.fetch(own))
        return partial(_joined, parts, order, self.dtype)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(piece.shape[0] for piece in self.pieces)])

    def _chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        size = max(CHUNK_BYTES // row_bytes(self), 1)
        for start in range(0, len(self), size):
            yield (rows := slice(start, start + size)), self.fetch(rows)()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        require_room(len(self) * row_bytes(self))
        array = np.empty(self.shape, self.dtype)
        for rows, values in self._chunks():
            # A later episode of a dataset may be stored in a wider type than the first.
            array = array.astype(np.result_type(array, values), copy=False)
            array[rows] = values
        return array.astype(dtype or array.dtype, copy=False)

    def __getitem__(self, index: Any) -> Any:
        is_mask = isinstance(index, np.ndarray) and index.dtype == bool and index.ndim > 1
        if index is None or index is Ellipsis or isinstance(index, tuple) or is_mask:
            return np.asarray(self)[index]
        rows = np.asarray(self.rows[index])
        values = np.asarray(replace(self, rows=rows.ravel()))
        return values.reshape(*rows.shape, *self.shape[1:])

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (row for _, values in self._chunks() for row in values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __deepcopy__(self, memo: Any) -> "Stored":
        return self  # since nothing can change it

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Rows that no other process could read are pickled as an array."""
        if self.is_shared:
            return super().__reduce_ex__(protocol)
        return np.asarray, (np.asarray(self),)

    def __repr__(self) -> str:
        return f"Stored(shape={self.shape}, dtype={self.dtype})"


@dataclass(frozen=True, eq=False)
class _Changed:
    source: Stored
    function: Callable[[np.ndarray], np.ndarray]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    @property
    def is_shared(self) -> bool:
        return self.source.is_shared

    def fetch(self, rows: np.ndarray) -> Fetch:
        function, fetch = self.function, self.source.fetch(rows)
        return lambda: function(fetch())


def given(values: np.ndarray) -> Fetch:
    """The fetch of rows that no other process could read, and that therefore travel with it."""
    return partial(np.asarray, values)


def row_bytes(array: Piece | np.ndarray) -> int:
    return max(math.prod(array.shape[1:]) * array.dtype.itemsize, 1)


def spans(rows: np.ndarray, borders: Any = ()) -> list[tuple[int, int]]:
    """Ascending rows as the starts and stops of ranges, none of which crosses a border."""
    breaks = (np.diff(rows) > 1) | (np.diff(np.searchsorted(borders, rows, "right")) > 0)
    starts, lasts = rows[np.append(True, breaks)], rows[np.append(breaks, True)]
    return list(zip(starts.tolist(), (lasts + 1).tolist(), strict=True))


def _joined(parts: list[Fetch], order: np.ndarray, dtype: np.dtype) -> np.ndarray:
    values = parts[0]() if len(parts) == 1 else np.concatenate([part() for part in parts])
    values = values.astype(np.result_type(values, dtype), copy=False)
    return values if np.all(np.diff(order) == 1) else values[order]
