"""Parquet files, which can be read row group by row group."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from decoders.sources.tables.cells import is_text
from decoders.sources.tables.files import CHUNK_NUMBERS, Columns, TableFile, Warn
from decoders.sources.tables.roles import OBSERVATIONS


class ParquetTable(TableFile):
    def __init__(self, path: Path) -> None:
        from pyarrow.parquet import ParquetFile

        self.path, self.name = path.absolute(), str(path)
        with ParquetFile(path) as file:
            self.names = file.schema_arrow.names
            self.text_columns = [at for at, field in enumerate(file.schema_arrow) if is_text(field)]
            self.groups = [
                file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)
            ]
            indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        self.known_rows = sum(self.groups)
        # pandas stores a RangeIndex as its bounds alone.
        self.ranges = {
            str(index["name"]): (index["start"], index["step"])
            for index in indexes
            if isinstance(index, dict) and index["name"] not in (None, *self.names)
            if len(range(index["start"], index["stop"], index["step"])) == self.known_rows
        }
        self.names += self.ranges

    def parts(self, n_rows: int) -> list[tuple[int, Any]]:
        parts: list[tuple[int, Any]] = [(0, [])]
        before = 0
        for group, size in enumerate(self.groups):
            if parts[-1][1] and before + size - parts[-1][0] > n_rows:
                parts.append((before, []))
            parts[-1][1].append(group)
            before += size
        return parts

    def read(self, part: Any, n_rows: int, warn: Warn) -> Iterator[Columns]:
        from pyarrow.parquet import ParquetFile

        columns = [self.names[at] for at in self.stored if self.names[at] not in self.ranges]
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
            if part and self.groups[part[0]]:
                names = {self.names[at] for at in observed if isinstance(at, int)}
                group = file.metadata.row_group(part[0])
                stored = map(group.column, range(group.num_columns))
                size = sum(c.num_values for c in stored if c.path_in_schema.split(".")[0] in names)
                n_rows = min(n_rows, CHUNK_NUMBERS * group.num_rows // max(size, 1) + 1)
            for batch in (
                file.iter_batches(n_rows, part, columns, use_threads=False) if part else ()
            ):
                batch.validate(full=True)
                table, before = pa.table(batch), sum(self.groups[: part[0]]) + found
                for name, (start, step) in self.ranges.items():
                    index = start + step * (before + np.arange(len(batch)))
                    table = table.append_column(name, pa.array(index))
                found += len(batch)
                yield self._by_position(table)
        if found != (declared := sum(self.groups[group] for group in part)):
            raise ValueError(f"the file is damaged: it declares {declared:,} rows for {found:,}")
