"""pandas, Polars and Arrow tables."""

import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from decoders.sources.tables.columns import from_python
from decoders.sources.tables.files import Columns, TableFile, Warn


class MemoryTable(TableFile):
    name = "the table"
    first_row = 0

    def __init__(self, table: Any) -> None:
        if hasattr(table, "to_frame"):  # a Series
            table = table.to_frame("observation")
        if (polars := sys.modules.get("polars")) and isinstance(table, polars.DataFrame):
            wide = [name for name, kind in table.schema.items() if str(kind).endswith("Int128")]
            table = table.cast(dict.fromkeys(wide, polars.String))  # which Arrow lacks
        if "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame):
            self.table = table.reset_index() if set(table.index.names) - {None, *table} else table
            self.names = [str(name) for name in self.table.columns]
        else:
            self.table = pa.table(table)
            self.names = self.table.column_names

    def inspect(self) -> None:
        if isinstance(self.table, pa.Table):
            columns = {at: self.table.column(at) for at in self.stored}
        else:
            columns = {at: _from_pandas(self.table.iloc[:, at]) for at in self.stored}
        self.table = pa.table({self.names[at]: column for at, column in columns.items()})
        self.known_rows = len(self.table)

    def read(self, part: Any, n_rows: int, warn: Warn) -> Iterator[Columns]:
        for start in range(0, len(self.table), n_rows):
            yield self._by_position(self.table.slice(start, n_rows))


def _from_pandas(column: Any) -> pa.Array:
    if hasattr(column, "cat") and hasattr(column.cat.categories, "left"):  # from pd.cut
        column = column.cat.rename_categories(str)
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return from_python(column.astype(object).where(column.notna(), None).tolist(), column.name)
