"""Notice a log that was pasted after itself, which would join each episode's end to its start."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decoders.sources.tables.arranging import column_of

REACH = 32  # rows on either side; so many do not recur by chance
MOST_COMPARED = 100


@dataclass(frozen=True)
class Landmark:
    """The rows around a log's first change of episode, which should occur only once."""

    rows: pa.Table
    change: int

    @classmethod
    def of(cls, opening: pa.Table) -> "Landmark | None":
        if "episode" not in opening.column_names or len(opening) < 4:
            return None
        ids = column_of(opening, "episode")
        if pa.types.is_nested(ids.type) or not ids[0].is_valid:
            return None
        change = pc.index(pc.not_equal(ids, ids[0]), True).as_py()
        start, stop = max(change - REACH, 0), min(change + REACH, len(opening))
        if change > 0 and len(opening) // 2 > change:  # a short log's second copy begins here
            stop = min(stop, len(opening) // 2)
        rows = opening.take(np.arange(start, stop))
        return cls(rows, change - start) if change > 0 else None

    def repeats(self, chunk: pa.Table) -> np.ndarray:
        """The rows of a chunk at which the change of episode occurs again."""
        found, size = np.zeros(len(chunk), bool), len(self.rows)
        if len(chunk) < size or chunk.schema != self.rows.schema:
            return found
        ids = chunk["episode"].slice(self.change, len(chunk) - size + 1)
        second = self.rows["episode"][self.change]
        if pa.types.is_integer(ids.type):  # where NumPy is three times as quick
            starts = np.flatnonzero(ids.to_numpy() == second.as_py())
        else:
            starts = pc.indices_nonzero(pc.equal(ids, second)).to_numpy()
        for name in ("episode", "observation", "action"):
            if name not in chunk.column_names or pa.types.is_nested(chunk[name].type):
                continue
            for offset, value in enumerate(self.rows[name].to_pylist()):
                if value is not None and len(starts):
                    same = pc.equal(chunk[name].take(starts + offset), value)
                    starts = starts[same.fill_null(False).to_numpy()]
        expected = self.rows.drop_columns("row").to_pylist() if len(starts) else []
        for start in starts[:MOST_COMPARED].tolist():
            rows = chunk.slice(start, size)
            is_copy = rows["row"][0] != self.rows["row"][0]
            found[start + self.change] = (
                is_copy and rows.drop_columns("row").to_pylist() == expected
            )
        return found
