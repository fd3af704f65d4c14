"""Drop the rows in which a vector environment only reset one of its copies.

By default Gymnasium spends the step after an episode's end on the reset: it ignores the action,
pays 0 and returns the next start. In a log of such transitions every row begins where an earlier
one ended, even across ends. The stride between the two is the number of copies.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from decoders.sources.tables import cells, ends
from decoders.sources.tables.arranging import column_of, naming_rows, stack, without_empty_rows
from decoders.sources.tables.remarks import Remark, Remarks
from decoders.sources.tables.rows import read_observations

MOST_COPIES = 4096
# The pattern need not hold everywhere: one copy's rows may stop, and another's begin.
SHARE_OF_ROWS, SHARE_OF_ENDS = 0.9, 0.75


def find_stride(chunks: Iterable[pa.Table]) -> int | None:
    """The number of copies, if the first ends of a log are followed by resets."""
    opening = None
    for chunk in map(without_empty_rows, chunks):
        opening = chunk if opening is None else opening
        if not (stops := _stops(chunk))[:-1].any():
            continue
        before, after = _codes(chunk[: 2 * MOST_COPIES])
        strides = np.flatnonzero(before[1 : MOST_COPIES + 1] == after[0]) + 1
        links = {int(k): np.count_nonzero(before[k:] == after[:-k]) for k in strides}
        stride = max(links, key=links.__getitem__, default=0)
        if not stride or links[stride] < SHARE_OF_ROWS * (len(before) - stride):
            return None
        if not (n_ends := stops[:-stride].sum()):
            continue
        resets = chunk.filter(_resets(chunk, stride))
        if len(resets) < SHARE_OF_ENDS * n_ends:
            return None
        # An environment that resets within the last step logs the next start as that step's
        # result. Then the rows after ends are real, and begin as the log did.
        before, after = _codes(stack([opening[:stride], resets]))
        begin, arrive = (
            np.isin(c[-len(resets) :], before[:stride]).mean() for c in (before, after)
        )
        return None if begin > max(arrive, 0.5) else stride
    return None


def without_resets(
    chunks: Iterable[pa.Table], stride: int, hear: Callable[[Remarks], None]
) -> Iterator[pa.Table]:
    earlier: list[pa.Table] = []
    for chunk in map(without_empty_rows, chunks):
        rows = stack([*earlier, chunk])
        is_reset = _resets(rows, stride)[len(rows) - len(chunk) :]
        hear(Remarks.of(Remark.AUTORESET, chunk["row"], is_reset))
        earlier = [rows[max(len(rows) - stride, 0) :]]
        yield chunk.filter(~is_reset)


def _resets(table: pa.Table, stride: int) -> np.ndarray:
    stops = _stops(table)
    rows = np.flatnonzero(stops[:-stride] & ~stops[stride:]) + stride
    is_reset = np.zeros(len(table), bool)
    if len(rows):
        before, after = _codes(table.take(np.concatenate([rows, rows - stride])))
        is_reset[rows] = before[: len(rows)] == after[len(rows) :]
        if "reward" in table.column_names:
            with naming_rows(table["row"]):
                is_reset &= ~(np.abs(cells.numbers(column_of(table, "reward"), "reward")) > 0)
    return is_reset


def _stops(table: pa.Table) -> np.ndarray:
    with naming_rows(table["row"]):
        return ends.read_flags(table)[1]


def _codes(table: pa.Table) -> list[np.ndarray]:
    """Numbers for the observations and the next observations. A missing one equals no other."""
    with naming_rows(table["row"]):
        both = read_observations(table)
    codes = -1 - np.arange(2 * len(table))
    if both.present.any():
        codes[both.present] = both.encode(both.present)[1]
    return np.split(codes, 2)
