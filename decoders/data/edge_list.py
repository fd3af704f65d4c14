"""The one list of edges, for counts and for the graphs that decoders walk."""

from typing import NamedTuple

import numpy as np

from decoders.support.integers import type_holding


class ActionRuns(NamedTuple):
    """The runs of edges that share a context and an action, with their total weights.

    Context x has the runs from `offsets[x]`, and run r has the edges from `bounds[r]`.
    """

    offsets: np.ndarray
    action: np.ndarray
    weight: np.ndarray
    bounds: np.ndarray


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

    def by_action(self) -> "ActionRuns":
        is_first = np.empty(len(self.action) + 1, bool)
        np.not_equal(self.action[1:], self.action[:-1], out=is_first[1:-1])
        is_first[self.offsets] = True
        bounds = np.flatnonzero(is_first)
        weight = np.add.reduceat(self.weight, bounds[:-1], dtype=self.weight.dtype)
        offsets, index = np.searchsorted(bounds, self.offsets), type_holding(len(is_first))
        action = self.action[bounds[:-1]]
        return ActionRuns(offsets.astype(index), action, weight, bounds.astype(index))

    def of(self, contexts: np.ndarray) -> "Edges":
        """The edges of some contexts alone."""
        lengths = self.offsets[contexts + 1] - self.offsets[contexts]
        offsets = np.append(0, np.cumsum(lengths))
        edge = np.repeat(self.offsets[contexts] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Edges(offsets, self.action[edge], self.neighbour[edge], self.weight[edge])
