"""Put the rows of a table in order, by episode and time.

The tables here have one column a role, named after it, and a column "row" that says where each
row came from. Episode ids and times that must not move the rows are called "block" and "clock".
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from decoders.data.edges import MANY
from decoders.sources.tables import cells, ends, times
from decoders.sources.tables.remarks import Remark, Remarks
from decoders.sources.tables.succession import Succession

ROLE_OF = {"block": "episode", "clock": "time"}
Arranged = tuple[pa.Table, Succession]


class BadRow(Exception):
    """Its arguments are a value of the column "row", and what is wrong with that row."""


@contextmanager
def naming_rows(origins: Any) -> Iterator[None]:
    """Say which row a bad cell is in, given the column "row"."""
    try:
        yield
    except cells.BadCell as error:
        position, complaint = error.args
        raise BadRow(origins[int(position) % len(origins)].as_py(), complaint) from None


def stack(tables: Sequence[pa.Table]) -> pa.Table:
    """One table. A column that holds numbers in some tables and text in others becomes text."""
    for name in tables[0].column_names:
        if len({table[name].type for table in tables}) > 1 and any(
            cells.is_text(table[name]) for table in tables
        ):
            at = tables[0].column_names.index(name)
            tables = [t.set_column(at, name, t[name].cast(pa.large_string())) for t in tables]
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise ValueError(f"its columns hold different kinds of value ({error})") from None


def end_to_end(columns: Sequence[Any]) -> pa.Array:
    return column_of(stack([pa.table({"all": column}) for column in columns]), "all")


def column_of(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _episode_keys(table: pa.Table) -> np.ndarray:
    if "episode" not in table.column_names:
        return np.zeros(len(table), np.int8)
    column = column_of(table, "episode")
    if pa.types.is_nested(column.type):
        raise ValueError(f"the episode column holds {column.type}, not ids")
    if pa.types.is_integer(column.type):
        return column.to_numpy()
    if pa.types.is_floating(column.type):
        with naming_rows(table["row"]):
            return cells.ids(column, "episode").values
    return cells.distinct_text(column, trim=True)[1]


def _group(keys: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """The order that brings each episode's rows together, and which rows then open an episode.

    The order is None if they are together already. Episodes stay in order of first appearance.
    """
    opens, order = np.ones(len(keys), bool), None
    np.not_equal(keys[1:], keys[:-1], out=opens[1:])
    if not _ascend(keys[opens]):
        keys = pa.array(keys).dictionary_encode().indices.to_numpy()
        if not _ascend(keys):
            order = _stable_order(keys)
            keys = keys[order]
            np.not_equal(keys[1:], keys[:-1], out=opens[1:])
    return order, opens


def _ascend(keys: np.ndarray) -> bool:
    return not np.any(keys[1:] < keys[:-1])


def _stable_order(keys: np.ndarray) -> np.ndarray:
    if len(keys) < MANY:
        return np.argsort(keys, kind="stable")
    from decoders.support.sorting import stable_order

    return stable_order(keys)


def arrange(table: pa.Table, remarks: Remarks) -> Arranged:
    """The rows by episode and time, less the empty ones. Rows with equal times keep their order."""
    table = without_empty_rows(table)
    return _moved(table, _episode_keys(table), remarks)


def link(table: pa.Table, remarks: Remarks) -> Arranged:
    """As `arrange`, but interleaved rows stay where they are if they are in order of time.

    That is enough for counting, and several times quicker than moving them.
    """
    table = without_empty_rows(table)
    keys = _episode_keys(table)
    if len(keys) < MANY or _ascend(keys[:MANY]):
        return _moved(table, keys, remarks)
    from decoders.sources.tables.linking_kernel import link_rows

    following, firsts, lasts = link_rows(keys)
    succession = Succession(len(keys), firsts, lasts, following)
    if "time" in table.column_names and _goes_back(_times(table), succession).any():
        return _moved(table, keys, remarks)
    return table, succession


def _moved(table: pa.Table, keys: np.ndarray, remarks: Remarks) -> Arranged:
    order, opens = _group(keys)
    table, succession = table if order is None else table.take(order), Succession.end_to_end(opens)
    if "time" not in table.column_names:
        return table, succession
    time = _times(table)
    if not (goes_back := _goes_back(time, succession)).any():
        return table, succession
    remark = Remark.DURATIONS if times.may_be_durations(table["time"]) else Remark.UNSORTED
    remarks.note(remark, table, goes_back)
    return table.take(np.lexsort((time, np.cumsum(opens)))), succession


def _times(table: pa.Table) -> np.ndarray:
    with naming_rows(table["row"]):
        return times.sortable(column_of(table, "time"))


def _goes_back(time: np.ndarray, succession: Succession) -> np.ndarray:
    return (time < succession.before(time)) & ~succession.opens


def without_empty_rows(table: pa.Table) -> pa.Table:
    """Drop empty rows, except where nothing but their position says which rows are adjacent."""
    names = table.column_names
    keys = "episode", "block", "time", "clock", "next_observation"
    key = next((name for name in keys if name in names), None)
    if key is None or (has_key := cells.is_filled(column_of(table, key))).all():
        return table
    lacking = table.filter(~has_key)
    others = set(names) - {"row", "terminated", "truncated"}
    is_used = np.any([cells.is_filled(column_of(lacking, name)) for name in others], axis=0)
    is_used |= ends.read_flags(lacking)[1]
    if key != "next_observation":
        with naming_rows(lacking["row"]):
            cells.refuse(is_used, lacking[key], f"the {ROLE_OF.get(key, key)} is missing")
    has_key[~has_key] = is_used
    return table.filter(has_key)
