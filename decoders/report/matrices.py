"""Count matrices of any size as a fixed number of pixels."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Axis:
    """Items in a row, each as wide as its share of the visits, with neighbours pooled in bins.

    Attributes:
        bin: The bin of each item.
        share: The share of the visits of each bin.
        shown: The item under each pixel.
    """

    bin: np.ndarray
    share: np.ndarray
    shown: np.ndarray

    @classmethod
    def sorted_by(cls, groups: np.ndarray, visits: np.ndarray, bins: int, pixels: int) -> "Axis":
        """About `bins` bins, none of which holds items of two groups."""
        order = np.argsort(groups, kind="stable")
        widths = visits[order] / visits.sum()
        ends = np.cumsum(widths)
        slot = np.arange(len(ends)) if len(ends) <= bins else np.floor((ends - widths / 2) * bins)
        opens = (np.diff(slot, prepend=slot[0]) != 0) | (np.diff(groups[order], prepend=0) != 0)
        opens[0] = False
        bin_of = np.empty(len(order), np.int32)
        bin_of[order] = np.cumsum(opens)
        shown = order[np.searchsorted(ends, (np.arange(pixels) + 0.5) / pixels)]
        return cls(bin_of, np.bincount(bin_of[order], widths), shown)

    def density(self, source: np.ndarray, target: np.ndarray, count: np.ndarray) -> np.ndarray:
        """Transitions for each unit of area, pixel by pixel, with a mean of about 1."""
        size = len(self.share)
        cells = np.bincount(self.bin[source] * size + self.bin[target], count, size**2)
        under = self.bin[self.shown]
        area = np.outer(self.share[under], self.share[under])
        return cells.reshape(size, size)[np.ix_(under, under)] / area / count.sum()
