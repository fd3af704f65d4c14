"""What the user should hear about a table's rows, gathered from all of its chunks."""

from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Remark(Enum):
    CUT = "a value or a row is missing, so the episode resumes here after a gap"
    BAD_PROPENSITY = "the propensity is not above 0 and at most 1, so no propensity is used"
    AUTORESET = "this row only resets its environment, and is dropped; see autoreset= (--autoreset)"
    DUPLICATE = "this row repeats the one before it, at the same time, and counts as a step"
    TIE = "the log is not in order of time, and ties have no true order; they keep that of the file"
    UNSORTED = "time goes back here"
    DURATIONS = "the times go back here, and may be durations"


class Remarks:
    """For each remark, how many rows it is about and the first of them. Also whole warnings."""

    def __init__(self) -> None:
        self.rows: dict[Remark, tuple[int, int]] = {}
        self.texts: set[str] = set()

    def note(self, remark: Remark, table: pa.Table, flags: np.ndarray) -> None:
        if len(rows := np.flatnonzero(flags)):
            self._add(remark, len(rows), pc.min(table["row"].take(rows)).as_py())

    def update(self, other: "Remarks") -> None:
        self.texts |= other.texts
        for remark, found in other.rows.items():
            self._add(remark, *found)

    def _add(self, remark: Remark, count: int, first: int) -> None:
        before, earliest = self.rows.get(remark, (0, first))
        self.rows[remark] = before + count, min(earliest, first)
