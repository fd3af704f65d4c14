"""Batches of observations of any form.

A batch is an array with one row an observation, or a dict or tuple of batches of equal length.
Text is held in object arrays, so that one long string does not widen all the others. The vectors
or images of a large batch may be `Stored` on disk: see `streaming`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from decoders.data.stored import Stored
from decoders.support.chunking import chunks

Batch: TypeAlias = Any


def as_batch(observations: Any) -> Batch:
    """Turn a sequence of observations into a batch. A batch passes through.

    A tuple that holds arrays, lists or dicts is a batch already, so give observations in a list.
    """
    if isinstance(observations, Stored):
        return observations
    if isinstance(observations, Mapping):
        return {key: as_batch(part) for key, part in observations.items()}
    if isinstance(observations, tuple) and any(map(_is_column, observations)):
        return tuple(as_batch(part) for part in observations)
    if isinstance(observations, list | tuple):
        return _from_rows(observations)
    array = np.asarray(observations)
    if array.ndim == 0:
        raise ValueError(f"expected a batch such as a list, got the single value {observations!r}")
    if array.dtype.kind in "OSUT":
        return _from_rows(array.tolist())
    return array


def _is_column(part: Any) -> bool:
    if isinstance(part, tuple):
        return bool(part) and all(map(_is_column, part))
    return isinstance(part, np.ndarray | Stored | list | Mapping)


def _from_rows(rows: Sequence[Any]) -> Batch:
    kinds = set(map(type, rows))
    if not kinds:
        return np.empty(0, np.int64)
    if all(issubclass(kind, str) or kind.__name__ == "Interval" for kind in kinds):  # pd.cut
        return np.array(rows if kinds == {str} else list(map(str, rows)), dtype=object)
    if all(issubclass(kind, bytes) for kind in kinds):
        return np.array([row.decode() for row in rows], dtype=object)
    if all(issubclass(kind, Mapping) for kind in kinds):
        if any(row.keys() != rows[0].keys() for row in rows):
            raise ValueError("the observations are dicts with different keys")
        return {key: _from_rows([row[key] for row in rows]) for key in rows[0]}
    if all(issubclass(kind, list | tuple | np.ndarray) for kind in kinds) and np.iterable(rows[0]):
        if len(set(map(len, rows))) > 1:
            raise ValueError("the observations have different shapes")
        if isinstance(rows[0], tuple) or (list in kinds and str in map(type, rows[0])):
            return tuple(_from_rows(column) for column in zip(*rows, strict=True))
    array = np.asarray(rows)
    if kinds == {int} and array.dtype.kind not in "iu":  # too large for 64 bits
        return np.array(list(map(str, rows)), dtype=object)
    if array.dtype.kind not in "biuf":
        names = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"values must be all numbers or all text, with none missing; got {names}")
    return array


def apply(function: Callable[..., Any], batch: Batch, *others: Batch) -> Batch:
    """Call `function` on each array of a batch, along with the matching arrays of the others."""
    if isinstance(batch, dict):
        if any(not isinstance(other, dict) or batch.keys() - other.keys() for other in others):
            raise ValueError(f"expected observations that are dicts with the keys {list(batch)}")
        return {key: apply(function, batch[key], *(o[key] for o in others)) for key in batch}
    if isinstance(batch, tuple):
        columns = [tuple(o.T) if isinstance(o, np.ndarray) and o.ndim == 2 else o for o in others]
        if any(not isinstance(other, tuple) or len(other) != len(batch) for other in columns):
            raise ValueError(f"expected observations that are tuples of {len(batch)} parts")
        return tuple(apply(function, *parts) for parts in zip(batch, *columns, strict=True))
    if any(isinstance(other, dict) for other in others):
        raise ValueError("expected observations that are not dicts")
    return function(batch, *(np.stack(o, axis=1) if isinstance(o, tuple) else o for o in others))


def leaves(batch: Batch) -> list[Any]:
    """The arrays of a batch, in order."""
    found: list[Any] = []
    apply(found.append, batch)
    return found


def cells_where(test: Callable[..., Any], batch: Batch, combine: Callable[..., Any]) -> np.ndarray:
    """For each row, whether `np.any` or `np.all` of its cells are floats that pass the test."""
    found = [np.zeros(len(part), bool) for part in leaves(batch)]
    for flags, part in zip(found, leaves(batch), strict=True):
        for rows in chunks(len(part), math.prod(part.shape[1:])) if part.dtype.kind == "f" else ():
            flags[rows] = combine(test(part[rows]), axis=tuple(range(1, part.ndim)))
    return combine(found, axis=0)


def length(batch: Batch) -> int:
    lengths = {len(leaf) for leaf in leaves(batch)}
    if len(lengths) != 1:
        raise ValueError(f"the parts of the observations have the lengths {sorted(lengths)}")
    return lengths.pop()


def take(batch: Batch, index: Any) -> Batch:
    return apply(lambda leaf: leaf[index], batch)


def concatenate(batches: Sequence[Batch]) -> Batch:
    return batches[0] if len(batches) == 1 else apply(_join, *batches)


def _join(*arrays: np.ndarray) -> Any:
    filled = [array for array in arrays if len(array)] or [arrays[0]]
    if len(shapes := {array.shape[1:] for array in filled}) > 1:
        raise ValueError(f"the observations have different shapes: {sorted(shapes)}")
    if any(isinstance(array, Stored) for array in filled):
        return Stored.of(filled)
    kinds = {array.dtype.kind for array in filled}
    # NumPy would join signed and unsigned 64-bit ids as floats, and round them.
    if "O" in kinds or ({"i", "u"} <= kinds and np.result_type(*filled).kind == "f"):
        filled = [as_text(array) for array in filled]
    return np.concatenate(filled)


def as_text(ids: np.ndarray) -> np.ndarray:
    """Ids as strings, so that 7 in one source is "7" in another."""
    return ids if ids.dtype == object else ids.astype(str).astype(object)


def rows(batch: Batch, *, keep_arrays: bool = False) -> list[Any]:
    """The observations of a batch one by one, as plain Python values.

    With `keep_arrays`, vectors stay arrays, as an environment gives and takes them.
    """
    if isinstance(batch, dict):
        values = rows(tuple(batch.values()), keep_arrays=keep_arrays)
        return [dict(zip(batch, row, strict=True)) for row in values]
    if isinstance(batch, tuple):
        return list(zip(*(rows(part, keep_arrays=keep_arrays) for part in batch), strict=True))
    return list(batch) if keep_arrays and batch.ndim > 1 else batch.tolist()
