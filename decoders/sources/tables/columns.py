"""Reshape Arrow columns: to plain types, from several to one, or without some of their cells."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from decoders.sources.tables import cells
from decoders.sources.tables.arranging import end_to_end

# Text gets room for over 2 GB. PyArrow's own cast fails on views that lie within other types.
PLAINER = {
    **dict.fromkeys([pa.string(), pa.string_view()], pa.large_string()),
    **{pa.binary_view(): pa.large_binary(), pa.float16(): pa.float32()},
}


def plain(column: Any, *, keep_codes: bool = False) -> pa.Array:
    """The column as one array, without Arrow's special encodings."""

    def of_leaf(leaf: pa.Array) -> pa.Array:
        if isinstance(leaf.type, pa.BaseExtensionType):
            return plain(leaf.storage)
        if keep_codes and types.is_dictionary(column.type) and cells.is_text(column):
            return leaf.cast(pa.dictionary(pa.int32(), pa.large_string()))
        if types.is_dictionary(leaf.type):
            return plain(leaf.dictionary).take(leaf.indices)
        return leaf.cast(PLAINER[leaf.type]) if leaf.type in PLAINER else leaf

    chunks = [_mapped(of_leaf, chunk) for chunk in getattr(column, "chunks", [column])]
    return chunks[0] if len(chunks) == 1 else pa.chunked_array(chunks).combine_chunks()


def _mapped(function: Callable[[pa.Array], pa.Array], column: pa.Array) -> pa.Array:
    """The column with a function applied to whatever lies within its lists and dicts."""
    if types.is_struct(column.type) and column.type.num_fields:
        parts = [_mapped(function, part) for part in column.flatten()]
        return pa.StructArray.from_arrays(parts, _keys(column), mask=column.is_null())
    if cells.are_lists(column):
        items = _mapped(function, flat := column.flatten())
        if items is flat and "view" not in str(column.type):  # images would gain an offset a pixel
            return column
        return as_lists(items, column.value_lengths().fill_null(0), column.is_null())
    return function(column)


def _keys(column: pa.Array) -> list[str]:
    return [field.name for field in column.type]


def with_keys(column: pa.Array, choose: Callable[[Any], list[str]]) -> pa.Array:
    if types.is_null(column.type):
        return column
    keys = choose(_keys(column) if types.is_struct(column.type) else None)
    return pa.StructArray.from_arrays(list(map(column.field, keys)), keys, mask=column.is_null())


def as_lists(items: pa.Array, sizes: Any, missing: pa.Array | None = None) -> pa.Array:
    offsets = np.append(0, np.cumsum(sizes, dtype=np.int64))
    return pa.LargeListArray.from_arrays(offsets, items, mask=missing)


def as_sequences(steps: Sequence[pa.Array]) -> pa.Array:
    """From one step a column, a list for each row, which ends at its last filled cell."""
    is_filled = np.column_stack([cells.is_filled(step) for step in steps])
    is_within = np.logical_or.accumulate(is_filled[:, ::-1], axis=1)[:, ::-1]
    row, step = np.nonzero(is_within)
    return as_lists(end_to_end(steps).take(step * len(is_filled) + row), is_within.sum(axis=1))


def as_vectors(
    parts: Sequence[tuple[str, pa.Array]], words: Collection[str], marker: str | float | None
) -> pa.Array:
    """Named columns as one of vectors, with NaN in empty cells, or of tuples if some hold words."""
    values, is_empty = [], np.ones(len(parts[0][1]), bool)
    for name, part in parts:
        part = part if marker is None else without(marker, part)
        if name in words:
            values.append(part.cast(pa.large_string()).fill_null(""))
            is_empty &= ~cells.is_filled(part)
            continue
        values.append(cells.numbers(part, name))
        if (is_bad := ~np.isfinite(values[-1])).any():
            complaint = f"{name.strip()} is {{}}, not a finite number"
            cells.refuse(is_bad & ~cells.is_blank(part), part, complaint)
        is_empty &= is_bad
    if any(name in words for name, _ in parts):
        fields = [f"{cells.PART}{at}" for at in range(len(values))]
        return pa.StructArray.from_arrays(values, fields, mask=pa.array(is_empty))
    flat = pa.array(np.column_stack(values).ravel())
    return pa.FixedSizeListArray.from_arrays(flat, len(parts), mask=pa.array(is_empty))


def are_words(column: pa.Array, marker: str | float | None) -> bool:
    """Whether most cells are no numbers. A few such among numbers are faults."""
    if not cells.is_text(column := without(marker or "", column)):
        return False
    is_number = cells.written_with(".", column) | cells.written_with(",", column)
    return bool(np.sum(~is_number & ~cells.is_blank(column)) > is_number.sum())


def emptied(column: pa.Array, rows: np.ndarray) -> pa.Array:
    return column.take(pa.array(np.arange(len(rows)), mask=rows)) if rows.any() else column


def without(marker: str | float, column: pa.Array) -> pa.Array:
    """The column with nothing in the cells that hold the marker, within lists and dicts too."""

    def of_leaf(leaf: pa.Array) -> pa.Array:
        names, codes = cells.distinct_text(leaf, trim=True)
        is_marker = np.array(pc.equal(names, str(marker)))
        if re.match(cells.NUMBER, str(marker)):
            numbers = pc.if_else(cells.matching(names, cells.NUMBER), names, None).cast("float64")
            is_marker |= np.array(numbers) == float(marker)
        return emptied(leaf, is_marker[codes])

    return _mapped(of_leaf, column)


def from_python(values: Sequence[Any], name: str) -> pa.Array:
    """Python values as a column. Ids of mixed types, or too large for 64 bits, become text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        if not any(isinstance(cell, np.ndarray | list | tuple | dict) for cell in values):
            return pa.array([None if v is None or v != v else str(v) for v in values])
    try:  # images, or tuples of several types
        return pa.array([np.asarray(cell).tolist() for cell in values])
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"the values of {name!r} differ in form or type") from None
