"""Read a stretch of a table, with one column for each role whatever the file's format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from decoders.sources.logs import blaming
from decoders.sources.options import Options
from decoders.sources.tables import cells, times
from decoders.sources.tables.arranging import column_of, naming_rows
from decoders.sources.tables.files import Columns, TableFile
from decoders.sources.tables.pasting import Landmark
from decoders.sources.tables.remarks import Remark, Remarks
from decoders.sources.tables.roles import OBSERVATIONS
from decoders.sources.tables.sequences import unrolled

Hear = Callable[[Remarks], None]
NO_UNIT = "the times are taken for seconds; if they are not, give the gap as a number in their unit"


@dataclass(frozen=True)
class Part:
    """A stretch of a file that one worker reads."""

    file: TableFile
    origin: int
    selection: Any
    options: Options
    n_rows: int
    landmark: Landmark | None = None

    def chunks(self, hear: Hear) -> Iterator[pa.Table]:
        """The `raw_chunks` with their times read, and their "expiry" if there is a gap."""
        for chunk in self.raw_chunks(hear):
            if self.landmark is not None:
                hear(Remarks.of(Remark.PASTED, chunk["row"], self.landmark.repeats(chunk)))
            if "time" in chunk.column_names:
                with naming_rows(chunk["row"]):
                    time = times.parse(column_of(chunk, "time"), self.options.time_format)
                chunk = chunk.drop_columns("time").append_column("time", time)
                if isinstance(self.options.gap, timedelta) and times.lack_a_unit(time):
                    hear(Remarks(texts=frozenset([f"{self.file.name}: {NO_UNIT}"])))
                if self.options.gap is not None:
                    chunk = chunk.append_column("expiry", times.expiry(time, self.options.gap))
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
                column = self._vectors(columns, at) if isinstance(at, list) else columns[at]
            if role in OBSERVATIONS and self.options.keys is not None:
                column = self._chosen_keys(column.combine_chunks())
            table[role] = column
        return pa.table(table | {"row": rows})

    def _vectors(self, columns: Columns, chosen: list[int]) -> pa.ChunkedArray:
        parts = {self.file.names[at].strip(): columns[at].combine_chunks() for at in chosen}
        values = np.column_stack([cells.numbers(part, name) for name, part in parts.items()])
        is_bad = ~np.isfinite(values)
        is_empty = is_bad.all(axis=1)
        if is_bad.any():
            for part in parts.values():
                is_empty[is_empty] = ~cells.is_filled(part.filter(is_empty))
            for (name, part), bad in zip(parts.items(), is_bad.T, strict=True):
                cells.refuse(bad & ~is_empty, part, f"{name} is {{}}, not a finite number")
        flat, mask = pa.array(values.ravel()), pa.array(is_empty)
        return pa.chunked_array([pa.FixedSizeListArray.from_arrays(flat, len(parts), mask=mask)])

    def _chosen_keys(self, column: pa.Array) -> pa.Array:
        if types.is_null(column.type):
            return column
        is_dict = types.is_struct(column.type)
        keys = self.options.choose_keys([field.name for field in column.type] if is_dict else None)
        parts = [column.field(key) for key in keys]
        return pa.StructArray.from_arrays(parts, keys, mask=column.is_null())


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
        offsets = np.append(0, np.cumsum(array.value_lengths().fill_null(0), dtype=np.int64))
        items = _as_plain(array.flatten(), kind.value_type)
        return pa.LargeListArray.from_arrays(offsets, items, mask=array.is_null())
    return array.cast(kind)
