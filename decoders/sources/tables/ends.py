"""How logs mark the end of an episode: the names of their flags, and what they mean together."""

import numpy as np
import pyarrow as pa

from decoders.sources.tables import cells
from decoders.sources.tables.arranging import column_of


def read_flags(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """For each row, whether it is flagged as a termination, and as an end of any kind."""
    terminated, truncated = (
        cells.flags(column_of(table, role), role)
        if role in table.column_names
        else np.zeros(len(table), bool)
        for role in ("terminated", "truncated")
    )
    return terminated, terminated | truncated
