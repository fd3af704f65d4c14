"""Read a stretch of a table, with one column for each role whatever the file's format."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from decoders.sources.logs import blaming
from decoders.sources.options import Options
from decoders.sources.tables import cells, ends, times
from decoders.sources.tables.arranging import column_of, naming_rows, stack, without_empty_rows
from decoders.sources.tables.files import Columns, TableFile
from decoders.sources.tables.habits import Habits
from decoders.sources.tables.remarks import Remarks
from decoders.sources.tables.roles import OBSERVATIONS, VECTORS, plain_name
from decoders.sources.tables.sequences import unrolled

Hear = Callable[[Remarks], None]
NO_UNIT = "the times are taken for seconds; if they are not, give the gap as a number in their unit"
RETURNS = (
    "the episode {} comes again, after others; pass interleaved=False (--no-interleaved) if the "
    "ids start again, or interleaved=True (--interleaved) if the episode goes on"
)


@dataclass(frozen=True)
class Part:
    """A stretch of a file that one worker reads."""

    file: TableFile
    origin: int
    selection: Any
    options: Options
    n_rows: int
    habits: Habits

    def chunks(self, hear: Hear) -> Iterator[pa.Table]:
        """The `marked_chunks` as the log's habits have them, with their times read."""
        habits, options = self.habits, self.options
        for chunk in self.marked_chunks(hear):
            with naming_rows(chunk["row"]):
                if habits.finished is not None:
                    _refuse_return(chunk, *habits.finished)
                if habits.hides_ends:
                    chunk = _emptied(chunk, ["next_observation"], ends.read_flags(chunk)[1])
                chunk = with_copies(chunk, habits.copies)
                if "time" in chunk.column_names:
                    time = times.parse(column_of(chunk, "time"), options.time_format)
                    name = "clock" if habits.restarts or options.interleaved is False else "time"
                    chunk = chunk.drop_columns("time").append_column(name, time)
                    if isinstance(options.gap, timedelta) and times.lack_a_unit(time):
                        hear(Remarks(texts=frozenset([f"{self.file.name}: {NO_UNIT}"])))
                    if options.gap is not None:
                        chunk = chunk.append_column("expiry", times.expiry(time, options.gap))
            if options.interleaved is False:
                chunk = chunk.rename_columns(
                    [{"episode": "block"}.get(n, n) for n in chunk.column_names]
                )
            yield chunk

    def marked_chunks(self, hear: Hear) -> Iterator[pa.Table]:
        """The `raw_chunks` with their flags `combined`, and nothing in cells that mean nothing."""
        names = {role: self.file.name_of(role) for role in self.file.layout}
        is_rlds = "islast" in map(plain_name, names.values()) and "next_observation" not in names
        for chunk in self.raw_chunks(hear):
            with naming_rows(chunk["row"]):
                chunk = ends.combined(chunk, names)
            if is_rlds:  # its last row is an observation alone
                chunk = _emptied(chunk, ["action", "reward"], ends.read_flags(chunk)[1])
            if (marker := self.options.missing) is not None:
                for role in names.keys() & VECTORS:
                    chunk = _replaced(chunk, role, cells.without(marker, column_of(chunk, role)))
                if "reward" in names:  # a step may well pay -1, so only other rows lose theirs
                    is_marker = ~cells.is_filled(cells.without(marker, column_of(chunk, "reward")))
                    needed = column_of(chunk, "action" if "action" in names else "observation")
                    chunk = _emptied(chunk, ["reward"], is_marker & ~cells.is_filled(needed))
            yield chunk

    def raw_chunks(self, hear: Hear) -> Iterator[pa.Table]:
        """Tables with a column for each role. There is at least one, if only an empty one."""

        def warn(text: str) -> None:
            hear(Remarks(texts=frozenset([f"{self.file.name}: {text}"])))

        origin = self.origin
        with blaming(self.file.name, *self.file.damage):
            for columns in self.file.read(self.selection, self.n_rows, warn):
                size = len(next(iter(columns.values())))
                for at, value in self.file.partition.items():
                    columns[at] = pa.chunked_array([pa.repeat(value, size)])
                chunk = self._by_role(columns, origin)
                origin += size
                if self.options.sequences is not None:
                    with naming_rows(chunk["row"]):
                        chunk = unrolled(chunk, self.options.sequences)
                yield chunk
        if origin == self.origin:
            roles = [*self.file.layout, *["episode"] * (self.options.sequences is not None)]
            yield pa.table(dict.fromkeys(roles, pa.nulls(0)) | {"row": pa.array([], pa.int64())})

    def _by_role(self, columns: Columns, origin: int) -> pa.Table:
        observed = [self.file.layout.get(role) for role in OBSERVATIONS]
        columns = {at: _plain(column, at in observed) for at, column in columns.items()}
        rows = pa.array(np.arange(origin, origin + len(next(iter(columns.values())))))
        table = {}
        for role, at in self.file.layout.items():
            with naming_rows(rows):
                column = self._joined(columns, at) if isinstance(at, list) else columns[at]
            if role in OBSERVATIONS and self.options.keys is not None:
                column = self._chosen_keys(column.combine_chunks())
            table[role] = column
        return pa.table(table | {"row": rows})

    def _joined(self, columns: Columns, chosen: list[int]) -> pa.ChunkedArray:
        """Several columns as one: of sequences, of vectors, or of tuples if some hold words."""
        parts = [columns[at].combine_chunks() for at in chosen]
        if self.options.missing is not None and self.options.sequences is None:
            parts = [cells.without(self.options.missing, part) for part in parts]
        if self.options.sequences is not None:
            is_filled = np.column_stack([cells.is_filled(part) for part in parts])
            is_within = np.logical_or.accumulate(is_filled[:, ::-1], axis=1)[:, ::-1]
            row, step = np.nonzero(is_within)
            items = column_of(stack([pa.table({"all": part}) for part in parts]), "all")
            items = items.take(step * len(is_filled) + row)
            return pa.chunked_array([cells.as_lists(items, is_within.sum(axis=1))])
        values, is_empty = [], np.ones(len(parts[0]), bool)
        for at, part in zip(chosen, parts, strict=True):
            if at in self.file.words:
                values.append(part.cast(pa.large_string()).fill_null(""))
                is_empty &= ~cells.is_filled(part)
                continue
            values.append(numbers := cells.numbers(part, name := self.file.names[at].strip()))
            if (is_bad := ~np.isfinite(numbers)).any():
                cells.refuse(
                    is_bad & ~cells.is_blank(part), part, f"{name} is {{}}, not a finite number"
                )
            is_empty &= is_bad
        mask = pa.array(is_empty)
        if self.file.words & set(chosen):
            fields = [f"{cells.PART}{at}" for at in range(len(values))]
            return pa.chunked_array([pa.StructArray.from_arrays(values, fields, mask=mask)])
        flat = pa.array(np.column_stack(values).ravel())
        return pa.chunked_array([pa.FixedSizeListArray.from_arrays(flat, len(parts), mask=mask)])

    def _chosen_keys(self, column: pa.Array) -> pa.Array:
        if types.is_null(column.type):
            return column
        is_dict = types.is_struct(column.type)
        keys = self.options.choose_keys([field.name for field in column.type] if is_dict else None)
        parts = [column.field(key) for key in keys]
        return pa.StructArray.from_arrays(parts, keys, mask=column.is_null())


def with_copies(chunk: pa.Table, copies: int) -> pa.Table:
    """The chunk with the number of each row's environment as its episode id, if it has none."""
    if copies == 1 or "episode" in chunk.column_names:
        return chunk
    chunk = without_empty_rows(chunk)
    return chunk.append_column("episode", pa.array(chunk["row"].to_numpy() % copies))


def _refuse_return(chunk: pa.Table, name: pa.Scalar, last_row: int) -> None:
    with suppress(pa.ArrowException):  # ids of another type are other ids
        is_same = pc.equal(chunk["episode"], name.cast(chunk["episode"].type))
        if pc.any(is_same).as_py():
            is_later = chunk["row"].to_numpy() > last_row
            cells.refuse(is_same.fill_null(False).to_numpy() & is_later, chunk["episode"], RETURNS)


def _replaced(chunk: pa.Table, role: str, column: pa.Array) -> pa.Table:
    return chunk.set_column(chunk.column_names.index(role), role, column)


def _emptied(chunk: pa.Table, roles: list[str], rows: np.ndarray) -> pa.Table:
    for role in set(roles) & set(chunk.column_names):
        chunk = _replaced(chunk, role, cells.emptied(column_of(chunk, role), rows))
    return chunk


def _plain(column: pa.ChunkedArray, keep_codes: bool) -> pa.ChunkedArray:
    """The column without Arrow's special encodings, and with room for over 2 GB of text."""
    if isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array([c.storage for c in column.chunks], column.type.storage_type)
    if types.is_dictionary(column.type) and keep_codes and cells.is_text(column):
        return column.cast(pa.dictionary(pa.int32(), pa.large_string()))
    if (kind := _plain_type(column.type)) == column.type:
        return column
    return pa.chunked_array([_as_plain(chunk, kind) for chunk in column.chunks], kind)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if types.is_string(kind) or types.is_string_view(kind):
        return pa.large_string()
    if types.is_binary_view(kind):
        return pa.large_binary()
    if types.is_struct(kind):
        return pa.struct([(field.name, _plain_type(field.type)) for field in kind])
    if types.is_list_view(kind) or types.is_large_list_view(kind):
        return pa.large_list(_plain_type(kind.value_type))
    if hasattr(kind, "value_type") and _plain_type(kind.value_type) != kind.value_type:
        return pa.large_list(_plain_type(kind.value_type))
    return pa.float32() if types.is_float16(kind) else kind


def _as_plain(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """A cast, made part by part, since PyArrow's own fails on views within other types."""
    if array.type == kind:
        return array
    if types.is_dictionary(array.type):
        return _as_plain(array.dictionary, kind).take(array.indices)
    if types.is_struct(kind):
        parts = [_as_plain(part, f.type) for part, f in zip(array.flatten(), kind, strict=True)]
        return pa.StructArray.from_arrays(parts, fields=list(kind), mask=array.is_null())
    if types.is_large_list(kind):
        sizes = array.value_lengths().fill_null(0).to_numpy()
        return cells.as_lists(_as_plain(array.flatten(), kind.value_type), sizes, array.is_null())
    return array.cast(kind)
