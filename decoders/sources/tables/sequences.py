"""Logs that hold a whole episode in each line or cell."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decoders.sources.options import Options, spelled
from decoders.sources.tables import cells, ends
from decoders.sources.tables.arranging import column_of
from decoders.sources.tables.files import Columns, TableFile, Warn, open_bytes, wrong_encoding
from decoders.sources.tables.roles import roles_among
from decoders.support.integers import ranges

LONGEST_LINE = 1 << 28
CHARACTERS_A_STEP = 8


class Lines(TableFile):
    """A text file as a table of one column."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.name, self.options = path.absolute(), str(path), options
        self.names, self.first_row = ["observation"], 2 if options.header else 1

    def read(self, part: Any, n_rows: int, warn: Warn) -> Iterator[Columns]:
        lines = self._lines()
        first = next(lines, "").removeprefix("\ufeff")
        held, size = [] if self.options.header else [first], len(first)
        if self.options.header is None and roles_among(first.split(",")[:100], Options()):
            warn(f"the first line is read as an episode; if it is a header, use {ADVICE}")
        for line in lines:
            if size >= CHARACTERS_A_STEP * n_rows and held:
                yield {0: pa.chunked_array([held], pa.large_string())}
                held, size = [], 0
            held.append(line)
            size += len(line)
        yield {0: pa.chunked_array([held], pa.large_string())}

    def _lines(self) -> Iterator[str]:
        try:
            with open_bytes(self.path) as file:
                text = io.TextIOWrapper(file, self.options.encoding)
                for line in iter(partial(text.readline, LONGEST_LINE), ""):
                    if len(line) == LONGEST_LINE:
                        raise ValueError("a line is longer than 256 MB")
                    yield line
        except (UnicodeError, LookupError):
            raise wrong_encoding("it", self.options.encoding) from None


ADVICE = spelled("observation") + " to name the column of sequences"


def unrolled(table: pa.Table, between: str | bool) -> pa.Table:
    """A row for each item. A row of the table is one episode, unless it has an episode's id."""
    lists = {
        role: _split(column_of(table, role), between, is_flag=ends.is_flag(role))
        for role in table.column_names
        if role not in ("row", "episode")
    }
    sizes = {role: items.value_lengths().fill_null(0).to_numpy() for role, items in lists.items()}
    parent, step = ranges(sizes["observation"])
    columns = {"row": table["row"].take(parent)}
    columns["episode"] = table["episode" if "episode" in table.column_names else "row"].take(parent)
    for role, size in sizes.items():
        first = np.where(size == 1, sizes["observation"] - 1, 0) * ends.is_flag(role)
        is_odd = ~np.isin(sizes["observation"] - size - first, (0, 1)) & (
            (size > 0) | (not ends.is_flag(role))
        )
        complaint = f"the {role}s {{}} are neither as many as the observations nor one fewer"
        cells.refuse(is_odd, table[role], complaint)
        place = step - first[parent]  # an episode's one flag goes to its last row
        at = (np.cumsum(size) - size)[parent] + place
        items = lists[role].flatten().take(pa.array(at, mask=(place < 0) | (place >= size[parent])))
        is_split = between != "" and cells.is_text(table[role])
        columns[role] = pc.utf8_trim_whitespace(items) if is_split else items
    return pa.table(columns)


def _split(column: pa.Array, between: str | bool, *, is_flag: bool) -> pa.Array:
    if hasattr(column, "value_lengths"):
        return column
    if is_flag and (between in (True, "") or not cells.is_text(column)):
        return cells.as_lists(column, np.ones(len(column), int))
    if pa.types.is_nested(column.type) or not isinstance(between, str):
        raise ValueError(f"its cells hold {column.type}, which sequences={between!r} cannot split")
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    if not between:
        return pa.array(map(list, text.to_pylist()), pa.large_list(pa.large_string()))
    if between != " ":  # spreadsheets pad short lines with separators
        last = "".join(f"\\x{{{ord(character):x}}}" for character in between.strip() or between)
        text = pc.replace_substring_regex(text, rf"(\s*{last})+$", "")
    text = pc.if_else(pc.equal(text, ""), None, text)
    return pc.utf8_split_whitespace(text) if between == " " else pc.split_pattern(text, between)
