"""Tell continuous actions from names. A few fractions that recur, such as doses, are names."""

import numpy as np
import pyarrow as pa

from decoders.data.batches import Batch
from decoders.data.episodes import SMALL_ACTION, fractions_in
from decoders.sources.tables import cells

FRACTION = r"^[-+]?(\d*[.,]\d*[1-9]\d*([eE].\d+)?|\d+[eE]-\d+)$"


def are_continuous(distinct: Batch, n_steps: float) -> bool:
    """Whether these distinct actions, of so many steps, measure a quantity."""
    if not isinstance(distinct, np.ndarray) or distinct.dtype != object:
        return len(fractions_in(distinct)) > 0
    n_fractions = np.count_nonzero(cells.matching(pa.array(distinct, pa.string()), FRACTION))
    return bool(2 * n_fractions > len(distinct) > min(SMALL_ACTION, n_steps / 4))


def as_quantities(actions: Batch) -> Batch:
    """Continuous actions as numbers. Single values have been read as text."""
    if not isinstance(actions, np.ndarray) or actions.dtype != object:
        return actions
    try:
        values = cells.numbers(pa.array(actions, pa.string()), "action")
    except cells.BadCell as error:
        raise ValueError(error.args[1]) from None
    for name in actions[~np.isfinite(values)][:1]:
        raise ValueError(f"the actions are continuous, but {name[:40]!r} is not a finite number")
    return values
