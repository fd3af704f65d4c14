"""Learn from the first rows of a log what the order of its rows means."""

import numpy as np
import pyarrow as pa

from decoders.sources.tables import times
from decoders.sources.tables.arranging import arrange, column_of
from decoders.sources.tables.rows import Order, Rows


def order_of_steps(opening: pa.Table) -> Order:
    """Whether a step column counts by ones, and whether it does so anew in each episode."""
    table, succession, _ = arrange(opening)
    if not len(table) or pa.types.is_temporal(table["time"].type):
        return Order()
    step = times.sortable(column_of(table, "time"))
    strides = (step - succession.before(step))[~succession.opens]
    if np.any(step % 1) or 2 * np.count_nonzero(strides == 1) < len(strides):
        return Order()
    restarts = 2 * np.count_nonzero(step[succession.firsts] == step.min()) > len(succession.firsts)
    is_sure = restarts and len(succession.firsts) > 1
    return Order(counts_steps=True, origin=step.min().item() if is_sure else None)


def order_of_transitions(opening: pa.Table) -> Order:
    """Whether transitions begin where the row before ended, clearly more often than by chance."""
    rows = Rows(*arrange(opening)[:2], Order())
    here, before = np.arange(len(rows.table)), rows.succession.before
    goes_on = ~rows.succession.opens & ~before(rows.stops)
    backwards = np.roll(rows.differ(rows.succession.after(here)), 1)
    skipping = rows.differ(before(before(here)))
    deep = goes_on & before(goes_on)
    by_chance = max(np.count_nonzero(backwards & goes_on), np.count_nonzero(skipping & deep))
    return Order(is_shuffled=bool(2 * np.count_nonzero(rows.breaks & goes_on) > by_chance))
