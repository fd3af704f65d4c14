"""What the user should hear about a table's rows, gathered from all of its chunks."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Remark(Enum):
    CUT = "a value is missing or the episode has ended, so no transition is counted across this row"
    UNUSED_REWARD = (
        "the reward is not used, since no observation follows it; if such steps end their "
        "episodes, flag them in a column named terminated"
    )
    BAD_PROPENSITY = "the propensity is not above 0 and at most 1, so no propensity is used"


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
