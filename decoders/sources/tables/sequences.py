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
from decoders.sources.tables import cells, columns, ends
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
                yield {0: pa.array(held, pa.large_string())}
                held, size = [], 0
            held.append(line)
            size += len(line)
        yield {0: pa.array(held, pa.large_string())}

    def _lines(self) -> Iterator[str]:
        try:
            with open_bytes(self.path) as file:
                text = io.TextIOWrapper(file, self.options.encoding)
                for line in iter(partial(text.readline, LONGEST_LINE), ""):
                    if len(line) == LONGEST_LINE:
                        raise ValueError("a line is longer than 256 MB")
                    yield line
        except (UnicodeError, LookupError):
            raise wrong_encoding(self.options.encoding) from None


ADVICE = spelled("observation") + " to name the column of sequences"


def unrolled(table: dict[str, pa.Array], between: str | bool) -> dict[str, pa.Array]:
    """A row for each item. A row of the table is one episode, unless it has an episode's id."""
    roles = [role for role in table if role not in ("row", "episode")]
    lists = {role: _split(table[role], between, is_flag=ends.is_flag(role)) for role in roles}
    sizes = {role: items.value_lengths().fill_null(0).to_numpy() for role, items in lists.items()}
    parent, step = ranges(length := sizes["observation"])
    found = {role: table.get(role, table["row"]).take(parent) for role in ("row", "episode")}
    for role, size in sizes.items():
        is_lone = (size <= 1) & ends.is_flag(role)  # an episode's one flag goes to its last row
        complaint = f"the {role}s {{}} are neither as many as the observations nor one fewer"
        cells.refuse(~np.isin(length - size, (0, 1)) & ~is_lone, table[role], complaint)
        place = step - (is_lone * (length - 1))[parent]
        is_beyond = (place < 0) | (place >= size[parent])
        at = pa.array((np.cumsum(size) - size)[parent] + place, mask=is_beyond)
        found[role] = lists[role].flatten().take(at)
        if between != "" and cells.is_text(table[role]):
            found[role] = pc.utf8_trim_whitespace(found[role])
    return found


def _split(column: pa.Array, between: str | bool, *, is_flag: bool) -> pa.Array:
    if cells.are_lists(column):
        return column
    if is_flag and (between in (True, "") or not cells.is_text(column)):
        return columns.as_lists(column, np.ones(len(column), int))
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
