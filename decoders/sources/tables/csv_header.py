"""Find the separator of a CSV file, and its header if it has one."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from decoders.sources.options import ROLES, Options
from decoders.sources.tables.cells import NUMBER
from decoders.sources.tables.roles import roles_among
from decoders.support.limits import require_at_most

MAX_COLUMNS = 20_000


class Header(NamedTuple):
    """`line` counts from 1. Without a header it is the first line of data."""

    line: int
    separator: str
    names: list[str]
    exists: bool


def find_header(lines: Sequence[str], separators: str, options: Options) -> Header:
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if not filled:
        raise ValueError("the file is empty")
    separators += " " * bool(re.match(r'"[^"]*" "', filled[0][1]))  # as R writes tables
    candidates = [
        Header(number, separator, _split(line, separator), exists=True)
        for number, line in filled
        for separator in separators
    ]
    # The header is the first line, under any title, that names the most roles.
    header = max(candidates, key=lambda h: (roles_among(h.names, options), -h.line, len(h.names)))
    wanted = [name for role in ROLES for name in options.columns(role)]
    if options.header is None:
        by_position = bool(wanted) and all(name.isdecimal() for name in wanted)
        if not by_position and roles_among(header.names, options):
            return header
    elif options.header:
        return header

    rows = [(number, line) for number, line in filled if not line.startswith(("#", "sep="))]
    first = _first_row(rows or filled, separators)
    if options.header is None and not _is_data(first.names, wanted):
        return header
    names = [str(at) for at in range(len(first.names))]
    return first._replace(names=names if len(names) > 1 else ["observation"])


def _first_row(filled: list[tuple[int, str]], separators: str) -> Header:
    """The first line, split at the separator that gives all the lines as many cells."""
    number, line = filled[0]
    is_numeric = " " in line.strip() and all(map(_is_number, line.split()))  # as NumPy saves them

    def fit(separator: str) -> tuple[bool, bool, bool]:
        widths = [len(_split(text, separator)) for _, text in filled[:-1] or filled]
        return widths[0] > 1, len(set(widths)) == 1, separator != ","  # commas may be decimal

    best = max(separators + " " * is_numeric, key=fit)
    best = best if fit(best)[0] else separators[0]
    return Header(number, best, _split(line, best), exists=False)


def _is_data(cells: list[str], wanted: list[str]) -> bool:
    """Whether a first line is a row like the others, when the user has not said."""
    if not wanted:
        return len(cells) == 1 and _is_number(cells[0])
    if not all(name.isdecimal() for name in wanted) or is_numbering(cells):
        return False
    if (is_beyond := max(map(int, wanted)) >= len(cells)) and set(wanted) <= set(cells):
        return False  # names after all
    if is_beyond or not any(map(_is_number, cells)):
        raise ValueError(
            f"its first line, {','.join(cells)[:40]!r}, could be a header or a row; "
            "pass header=True (--header) or header=False (--no-header)"
        )
    return True


def has_row_names(lines: Sequence[str], separator: str, header: list[str]) -> bool:
    """Whether each row begins with a name of its own that the header omits, as R writes them."""
    rows = {line: _split(line, separator) for line in lines if line.strip()}
    are_names = len({row[0] for row in rows.values()}) == len(rows) and all(
        len(row) == len(header) + 1 and (line[0] == '"' or row[0] == str(at))
        for at, (line, row) in enumerate(rows.items(), 1)
    )
    return are_names and any(row[-1] for row in rows.values())


def is_numbering(cells: list[str]) -> bool:
    """Whether a line is 0, 1, 2 and so on, as pandas heads an array, perhaps after its index."""
    names = cells[not cells[0] :]
    return names == [str(at) for at in range(len(names))]


def _is_number(cell: str) -> bool:
    return re.match(NUMBER, cell.strip()) is not None


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))
    except csv.Error:
        return [line]
    require_at_most(len(cells), MAX_COLUMNS, "columns")
    return cells
