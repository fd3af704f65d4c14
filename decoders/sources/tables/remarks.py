"""What the user should hear about a table's rows, gathered from all of its chunks."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Remark(Enum):
    CUT = "a value or the next row is missing, so the episode has a gap here"
    BAD_PROPENSITY = "the propensity is not above 0 and at most 1, so no propensity is used"
    AUTORESET = (
        "this row is dropped, since it only resets a vector environment; to keep such rows, pass "
        "autoreset=False (--no-autoreset)"
    )
    DUPLICATE = "this row repeats the one before it, at the same time, and counts as a step"
    UNSORTED = "time goes back here, so rows are sorted by it"
    DURATIONS = (
        "the time column goes back here; if it holds durations, pass time=False (--time ''), and "
        "to sort the rows by it, name it with time= (--time)"
    )
    TIE = (
        "the log is not in order of time, and this row is tied with another; ties have no true "
        "order, and keep that of the file"
    )


@dataclass(frozen=True)
class Remarks:
    """For each remark, how many rows it is about and the first of them. Also whole warnings."""

    rows: dict[Remark, tuple[int, int]] = field(default_factory=dict)
    texts: frozenset[str] = frozenset()

    @classmethod
    def of(cls, remark: Remark, origins: pa.ChunkedArray, flags: np.ndarray) -> "Remarks":
        if not flags.any():
            return cls()
        rows = np.flatnonzero(flags)
        return cls({remark: (len(rows), pc.min(origins.take(rows)).as_py())})

    def __add__(self, other: "Remarks") -> "Remarks":
        rows = self.rows | other.rows
        for remark in self.rows.keys() & other.rows.keys():
            counts, firsts = zip(self.rows[remark], other.rows[remark], strict=True)
            rows[remark] = sum(counts), min(firsts)
        return Remarks(rows, self.texts | other.texts)
