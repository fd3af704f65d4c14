"""Tables in files and in memory, as streams of Arrow tables."""

import lzma
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from decoders.sources.logs import blaming
from decoders.sources.options import OBSERVATIONS, Layout, Options, positions
from decoders.sources.tables.cells import is_text

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
}
UNSUPPORTED = {".xlsx", ".xls", ".ods", ".zip", ".npy", ".npz", ".pkl", ".h5", ".hdf5", ".feather"}
DAMAGE = (OSError, EOFError, UnicodeError, pa.ArrowException)
CHUNK_BYTES = 1 << 27  # of text; long cells make a chunk end before its number of rows


class TableFile(ABC):
    """A table whose columns have been matched to their roles.

    Attributes:
        names: The names of all its columns.
        first_row: The number by which a user knows its first row of data.
    """

    name: str
    names: list[str]
    layout: Layout
    first_row = 1
    known_rows = 0

    def parts(self, n_rows: int) -> list[tuple[int, Any]]:
        """Parts that can be read separately: how many rows precede each, and what to read."""
        return [(0, None)]

    @abstractmethod
    def read(self, part: Any, n_rows: int) -> Iterator[dict[int, pa.ChunkedArray]]:
        """The columns of the layout by position, about `n_rows` rows at a time."""

    def _by_position(self, table: pa.Table) -> dict[int, pa.ChunkedArray]:
        return {at: table[self.names[at]] for at in positions(self.layout)}


class MemoryTable(TableFile):
    name = "the table"
    first_row = 0

    def __init__(self, table: Any, options: Options) -> None:
        if "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame):
            frame = table.reset_index() if set(table.index.names) - {None, *table} else table
            self.names = [str(name) for name in frame.columns]
            self.layout = options.layout(self.names)
            columns = {at: _from_pandas(frame.iloc[:, at]) for at in positions(self.layout)}
        else:
            table = pa.table(table)
            self.names, self.layout = table.column_names, options.layout(table.column_names)
            columns = {at: table.column(at) for at in positions(self.layout)}
        self.table = pa.table({self.names[at]: column for at, column in columns.items()})
        self.known_rows = len(self.table)

    def read(self, part: Any, n_rows: int) -> Iterator[dict[int, pa.ChunkedArray]]:
        for start in range(0, len(self.table), n_rows):
            yield self._by_position(self.table.slice(start, n_rows))


def _from_pandas(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        cells = column.astype(object).where(column.notna(), None).tolist()
    if any(isinstance(cell, np.ndarray | list | tuple | dict) for cell in cells):
        try:  # images, or tuples of several types
            return pa.array([np.asarray(cell).tolist() for cell in cells])
        except (ValueError, TypeError, OverflowError):
            raise ValueError(f"the values of {column.name!r} differ in form or type") from None
    return pa.array([None if cell is None else str(cell) for cell in cells])  # mixed ids


class ParquetTable(TableFile):
    def __init__(self, path: Path, options: Options) -> None:
        from pyarrow.parquet import ParquetFile

        self.path, self.name = path.absolute(), str(path)
        with ParquetFile(path) as file:
            self.names = file.schema_arrow.names
            self.text_columns = [at for at, field in enumerate(file.schema_arrow) if is_text(field)]
            self.groups = [
                file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)
            ]
        self.layout = options.layout(self.names)
        self.known_rows = sum(self.groups)

    def parts(self, n_rows: int) -> list[tuple[int, Any]]:
        parts: list[tuple[int, Any]] = [(0, [])]
        before = 0
        for group, size in enumerate(self.groups):
            if parts[-1][1] and before + size - parts[-1][0] > n_rows:
                parts.append((before, []))
            parts[-1][1].append(group)
            before += size
        return parts

    def read(self, part: Any, n_rows: int) -> Iterator[dict[int, pa.ChunkedArray]]:
        from pyarrow.parquet import ParquetFile

        columns = [self.names[at] for at in positions(self.layout)]
        # Long observations that repeat are then held once, as they are in the file.
        observed = [self.layout.get(role) for role in OBSERVATIONS]
        coded = [self.names[at] for at in self.text_columns if at in observed]
        found = 0
        with ParquetFile(
            self.path,
            read_dictionary=coded,
            pre_buffer=False,
            buffer_size=1 << 20,
            page_checksum_verification=True,
        ) as file:
            for batch in (
                file.iter_batches(n_rows, part, columns, use_threads=False) if part else ()
            ):
                batch.validate(full=True)
                found += len(batch)
                yield self._by_position(pa.table(batch))
        if found != (declared := sum(self.groups[group] for group in part)):
            raise ValueError(f"the file is damaged: it declares {declared:,} rows for {found:,}")


def suffixes(name: str) -> tuple[str, str | None]:
    """The suffix that names a file's format, and its compression."""
    path = Path(name.lower())
    compression = COMPRESSIONS.get(path.suffix)
    return Path(path.stem).suffix if compression else path.suffix, compression


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    compression = suffixes(path.name)[1]
    try:
        with lzma.open(path) if compression == "xz" else pa.input_stream(path, compression) as file:
            yield file
    except lzma.LZMAError as error:
        raise OSError(error) from error


def is_table(name: str) -> bool:
    return suffixes(name)[0] in FORMATS


def open_table(source: Any, options: Options) -> TableFile:
    from decoders.sources.tables.csv_table import CsvTable
    from decoders.sources.tables.json_table import JsonTable

    if not isinstance(source, Path):
        if not (hasattr(source, "__arrow_c_stream__") or hasattr(source, "iloc")):
            advice = "a dataset, a table or a path, or wrap arrays with Episodes.from_arrays"
            if hasattr(type(source), "episodes"):
                advice = "its .episodes"
            raise ValueError(f"cannot read a source of type {type(source).__name__}: give {advice}")
        with blaming(MemoryTable.name, *DAMAGE):
            return MemoryTable(source, options)
    suffix, _ = suffixes(source.name)
    with blaming(str(source), *DAMAGE):
        if suffix in UNSUPPORTED:
            raise ValueError(f"{suffix} files are unsupported; use CSV, Parquet or JSON Lines")
        if not source.is_file():
            raise ValueError("it is read more than once, so it must be a regular file")
        if FORMATS.get(suffix) == "parquet" or source.name.lower().endswith(".parquet.gzip"):
            return ParquetTable(source, options)
        is_json = FORMATS.get(suffix) == "json" or suffix == ".json"
        return JsonTable(source, options) if is_json else CsvTable(source, options)
