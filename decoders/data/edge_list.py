"""The one list of edges, for counts and for the graphs that decoders walk."""

from typing import NamedTuple

import numpy as np


class Edges(NamedTuple):
    """The edges on one side of each context x, at `offsets[x]:offsets[x + 1]`.

    They are distinct, and sorted by action and then by the neighbour at their other end.
    """

    offsets: np.ndarray
    action: np.ndarray
    neighbour: np.ndarray
    weight: np.ndarray

    @property
    def owner(self) -> np.ndarray:
        """The context that each edge is listed under."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    def of(self, contexts: np.ndarray) -> "Edges":
        """The edges of some contexts alone."""
        lengths = self.offsets[contexts + 1] - self.offsets[contexts]
        offsets = np.append(0, np.cumsum(lengths))
        edge = np.repeat(self.offsets[contexts] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Edges(offsets, self.action[edge], self.neighbour[edge], self.weight[edge])
