"""Draws from many discrete distributions, in a time that does not depend on their size."""

from typing import Self

import numpy as np


def alias_table(probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walker's alias table: slot k yields k with chance `keep[k]`, and otherwise `alias[k]`.

    Light slots are topped up from heavy ones in order. A heavy slot that has given too much is
    topped up from the next, so running totals of deficit and surplus settle the whole table.
    """
    keep = probability * (len(probability) / probability.sum())
    alias = np.arange(len(keep))
    light, heavy = np.flatnonzero(keep < 1), np.flatnonzero(keep >= 1)
    if not len(light) or not len(heavy):
        return np.ones(len(keep)), alias
    deficit = np.concatenate([[0], np.cumsum(1 - keep[light])])
    surplus = np.cumsum(keep[heavy] - 1)
    alias[light] = heavy.take(np.searchsorted(surplus, deficit[:-1], side="right"), mode="clip")
    keep[heavy] = 1 - (deficit.take(np.searchsorted(deficit, surplus), mode="clip") - surplus)
    alias[heavy[:-1]] = heavy[1:]
    return keep, alias


class Sampler:
    """Row r yields `values[i]` with `probability[i]`, over the i for which `rows[i] == r`."""

    def __init__(self, rows: np.ndarray, values: np.ndarray, probability: np.ndarray) -> None:
        possible = np.flatnonzero(probability > 0)
        order = possible[np.argsort(rows[possible], kind="stable")]
        probability = probability[order]
        self._sizes = np.bincount(rows[order])
        self._firsts = np.cumsum(self._sizes) - self._sizes
        self._values = values[order]
        self._aliases = self._values.copy()
        self._keep = np.ones(len(order))
        lowest = np.minimum.reduceat(probability, self._firsts)
        uneven = np.flatnonzero(lowest < np.maximum.reduceat(probability, self._firsts))
        self._all_even = not len(uneven)
        for first, size in zip(self._firsts[uneven], self._sizes[uneven], strict=True):
            row = slice(first, first + size)
            self._keep[row], alias = alias_table(probability[row])
            self._aliases[row] = self._values[row][alias]

    @classmethod
    def of_table(cls, table: np.ndarray) -> Self:
        """Draw an index of the last axis; the other axes, flattened, number the rows."""
        table = table.reshape(-1, table.shape[-1])
        rows, columns = np.nonzero(table)
        return cls(rows, columns, table[rows, columns])

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # One uniform number serves twice: its whole part picks the slot, its fraction the side.
        position = rng.random(len(rows)) * self._sizes[rows]
        whole = position.astype(np.int64)
        slots = self._firsts[rows] + whole
        if self._all_even:
            return self._values[slots]
        kept = position - whole < self._keep[slots]
        return np.where(kept, self._values[slots], self._aliases[slots])

    def draw_one(self, row: int, rng: np.random.Generator) -> int:
        """The same as `draw`, without the cost of arrays."""
        position = rng.random() * self._sizes.item(row)
        whole = int(position)
        slot = self._firsts.item(row) + whole
        if self._all_even or position - whole < self._keep.item(slot):
            return self._values.item(slot)
        return self._aliases.item(slot)
