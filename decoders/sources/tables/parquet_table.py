"""Parquet files, which can be read row group by row group."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from decoders.sources.tables.cells import is_text
from decoders.sources.tables.files import Columns, TableFile, Warn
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

    def read(self, part: Any, n_rows: int, warn: Warn) -> Iterator[Columns]:
        from pyarrow.parquet import ParquetFile

        columns = [self.names[at] for at in self.stored]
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
