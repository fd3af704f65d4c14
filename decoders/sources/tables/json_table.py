"""JSON Lines files, compressed or not."""

import codecs
import io
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from decoders.sources.tables.columns import from_python
from decoders.sources.tables.files import Columns, TableFile, Warn, open_bytes

LONGEST_LINE = 1 << 24
BLOCK_BYTES = 1 << 24
NAMING_BYTES = 1 << 22  # the keys that occur this early in a file are its columns
TYPING_LINES = 1_000


class JsonTable(TableFile):
    """One object a line.

    PyArrow parses each block, with the types of the block's first lines. Left to infer them, it
    would turn ids into dates, and build a column for every key that any line has. A block that
    does not keep to those types goes through Python's parser.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.name = path.absolute(), str(path)
        block = next(self._blocks(NAMING_BYTES), b"")
        if not block.strip():
            raise ValueError("the file is empty")
        if block.lstrip().startswith(b"["):
            raise ValueError("it holds a JSON array; write JSON Lines, with one object a line")
        self.names = list({key: None for record in _records(block, 1) for key in record})

    def read(self, part: Any, n_rows: int, warn: Warn) -> Iterator[Columns]:
        names = [self.names[at] for at in self.stored]
        line = 1
        for block in self._blocks(min(64 * n_rows, BLOCK_BYTES)):
            if block.strip():
                yield self._by_position(self._parse(block, line, names))
            line += block.count(b"\n")

    def _blocks(self, n_bytes: int) -> Iterator[bytes]:
        with open_bytes(self.path) as file:
            lines = io.BufferedReader(file)
            while block := lines.read(n_bytes):
                rest = lines.readline(LONGEST_LINE)
                if len(rest) == LONGEST_LINE:
                    raise ValueError("a line is longer than 16 MB")
                yield (block + rest).removeprefix(codecs.BOM_UTF8)

    def _parse(self, block: bytes, line: int, names: list[str]) -> pa.Table:
        schema = _table(list(islice(_records(block, line), TYPING_LINES)), names).schema
        if isinstance(at := self.layout.get("reward"), int) and at in self.stored:  # 0, 0, 0.5
            at = schema.get_field_index(self.names[at])
            if pa.types.is_integer(schema.field(at).type):
                schema = schema.set(at, schema.field(at).with_type(pa.float64()))
        # Within a dict, PyArrow would silently skip the keys that its type lacks.
        if not any("struct" in str(field.type) for field in schema):
            reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
            parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
            try:
                table = pyarrow.json.read_json(io.BytesIO(block), reading, parsing)
                table.validate(full=True)
                return table
            except pa.ArrowException:
                pass
        return _table(list(_records(block, line)), names)


def _records(block: bytes, first_line: int) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(io.BytesIO(block), first_line):
        try:
            record = json.loads(line.decode()) if line.strip() else None
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise ValueError(f"line {number:,} is not a whole JSON object: {cause}") from None
        if isinstance(record, dict):
            yield record
        elif line.strip():
            raise ValueError(f"line {number:,} is not a JSON object")


def _table(records: list[dict[str, Any]], names: list[str]) -> pa.Table:
    columns = {name: [record.get(name) for record in records] for name in names}
    for name, cells in columns.items():
        if len({_form(cell) for cell in cells if isinstance(cell, list | dict)}) > 1:
            raise ValueError(f"the values of {name!r} differ in their keys or types")
    return pa.table({name: from_python(cells, name) for name, cells in columns.items()})


def _form(cell: Any, depth: int = 0) -> frozenset:
    """The keys of a value, at every depth."""
    if depth > 32:
        raise ValueError("a value is nested more than 32 deep")
    if isinstance(cell, dict):
        return frozenset((key, _form(part, depth + 1)) for key, part in cell.items())
    parts = cell if isinstance(cell, list) else ()
    return frozenset().union(*(_form(p, depth + 1) for p in parts if isinstance(p, list | dict)))
