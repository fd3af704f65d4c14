"""Logs of transitions from a vector environment, whose copies take turns and reset themselves.

By default Gymnasium spends the step after an episode's end on the reset: it ignores the action,
pays 0 and returns the next start. Other environments reset within the last step, and return the
next start as its result. Either way each row begins where an earlier one ended, even across ends.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from decoders.sources.tables import cells, ends
from decoders.sources.tables.arranging import column_of, naming_rows, stack, without_empty_rows
from decoders.sources.tables.habits import Habits
from decoders.sources.tables.remarks import Remark, Remarks
from decoders.sources.tables.rows import read_observations

MOST_COPIES = 4096
MOSTLY = 0.9  # a pattern need not hold everywhere: one copy's rows may stop, and another's begin
UNLIKELY = 0.01


def surveyed(opening: pa.Table, habits: Habits, autoreset: bool | None) -> Habits:
    """The habits with the number of copies, and with how they reset."""
    source, target = _codes(opening)
    stops = ends.read_flags(opening)[1]

    def linked(stride: int) -> float:
        rows = slice(min(len(stops) - stride, 2 * MOST_COPIES))
        return np.mean((source[stride:][rows] == target[rows]) | stops[rows]).item()

    first = int(stops.argmin())
    reach = min(MOST_COPIES, len(stops) // 3)
    strides = np.flatnonzero(source[first + 1 :][:reach] == target[first])
    copies = max([1, *(strides + 1).tolist()], key=lambda k: linked(k) - 0.05 * (k > 1))
    if linked(copies) < MOSTLY:
        return habits
    habits = replace(habits, copies=copies)
    later = np.flatnonzero(stops[:-copies]) + copies
    is_chained = source[later] == target[later - copies]
    if autoreset is False or is_chained.sum() <= MOSTLY * len(later):
        return habits
    chance = np.prod(np.bincount(source[source >= 0])[source[later[is_chained]]] / len(source))
    are_resets: bool | None = False
    if _may_reset(opening, copies)[later[is_chained]].all():
        are_resets = autoreset or _prove_resets(opening, copies, source, target)
    if are_resets is None and chance < UNLIKELY:
        raise ValueError(
            "the row after each end may only reset its environment; pass autoreset=True "
            "(--autoreset) to drop those rows, or autoreset=False (--no-autoreset) to keep them"
        )
    hides_ends = are_resets is False and chance < UNLIKELY
    return replace(habits, has_resets=bool(are_resets), hides_ends=bool(hides_ends))


def _prove_resets(opening: pa.Table, copies: int, source: Any, target: Any) -> bool | None:
    """Whether the rows after ends are unlike the log's first rows, which are true first steps."""
    (terminated, stops), pays = ends.read_flags(opening), _pays(opening)
    later = np.flatnonzero(stops[:-copies]) + copies
    has_actions = "action" in opening.column_names
    if has_actions and not cells.is_filled(column_of(opening.take(later), "action")).any():
        return True
    if pays[:copies].all() and (1 - np.delete(pays, later).mean()) ** len(later) < UNLIKELY:
        return True

    # Under a time limit, a reset makes each episode a row longer than a copy's first.
    lasts = [np.flatnonzero(stops[copy::copies]) for copy in range(copies)]
    others = np.concatenate([np.diff(rows) for rows in lasts])
    is_fixed = len(others) > 2 and np.ptp(others) == 0
    for copy, rows in enumerate(lasts if len(others) else []):
        is_limited = len(rows) and (is_fixed or not terminated[rows[0] * copies + copy])
        if is_limited and others.max() - rows[0] in (1, 2):
            return bool(others.max() - rows[0] == 2)

    begin, arrive = (np.isin(codes[later], source[:copies]).mean() for codes in (source, target))
    is_final = ~np.isin(source[later], np.delete(source, later))
    recurs = np.unique(source[later], return_counts=True)[1] > 1
    if arrive > MOSTLY > 2 * begin or (is_final.all() and np.sum(~recurs) < 0.1 * len(later) - 1):
        return True
    return False if begin > 0 or not is_final.any() else None


def without_resets(chunks: Iterable[pa.Table], copies: int, remarks: Remarks) -> Iterator[pa.Table]:
    earlier: list[pa.Table] = []
    for chunk in map(without_empty_rows, chunks):
        rows = stack([*earlier, chunk])
        is_reset = _may_reset(rows, copies)[len(rows) - len(chunk) :]
        remarks.note(Remark.AUTORESET, chunk, is_reset)
        earlier = [rows[max(len(rows) - copies, 0) :]]
        yield chunk.filter(~is_reset)


def _may_reset(table: pa.Table, copies: int) -> np.ndarray:
    """The rows that begin where an episode ended, pay nothing and end nothing."""
    stops = ends.read_flags(table)[1]
    rows = np.flatnonzero(stops[:-copies] & ~stops[copies:]) + copies
    source, target = _codes(table.take(np.concatenate([rows, rows - copies])))
    is_reset = np.zeros(len(table), bool)
    is_reset[rows] = source[: len(rows)] == target[len(rows) :]
    return is_reset & ~_pays(table)


def _pays(table: pa.Table) -> np.ndarray:
    if "reward" not in table.column_names:
        return np.zeros(len(table), bool)
    with naming_rows(table["row"]):
        return np.abs(cells.numbers(column_of(table, "reward"), "reward")) > 0


def _codes(table: pa.Table) -> list[np.ndarray]:
    """Numbers for the observations and the next observations. A missing one equals no other."""
    with naming_rows(table["row"]):
        both = read_observations(table)
    codes = -1 - np.arange(2 * len(table))
    codes[both.present] = both.numbered(both.present)
    return np.split(codes, 2)
