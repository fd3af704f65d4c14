"""The counts as a weighted graph that can be walked in both directions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from decoders.data.counts import Counts
from decoders.data.edge_list import Edges
from decoders.data.edge_walks import find, reverse, sum_by_action, totals
from decoders.methods.counting.covariates import Covariates


@dataclass(frozen=True, eq=False)
class Graph:
    """Everything that speaks for or against a labelling of the contexts.

    Attributes:
        leaving, entering: The same edges, listed by source and by target.
        kinds: Contexts of different kinds never share a state. Kind 0 is not terminal.
        pure_outcomes: Whether the terminal contexts of one kind all pay the same.
    """

    leaving: Edges
    entering: Edges
    n_actions: int
    covariates: Covariates
    kinds: np.ndarray
    pure_outcomes: bool

    @classmethod
    def of(cls, counts: Counts, covariates: Covariates, kinds: np.ndarray, pure: bool) -> "Graph":
        leaving = counts.edges._replace(weight=counts.count.astype(np.float32))
        entering = reverse(leaving, counts.n_actions)
        return cls(leaving, entering, counts.n_actions, covariates, kinds, pure)

    def reweighted(self, weight: np.ndarray) -> "Graph":
        """The same graph with other weights, given in the order of the leaving edges."""
        leaving = self.leaving._replace(weight=weight.astype(np.float32, copy=False))
        return replace(self, leaving=leaving, entering=reverse(leaving, self.n_actions))

    @contextmanager
    def without(self, edges: np.ndarray, weight: np.ndarray) -> Iterator["Graph"]:
        """This graph less some weight of some leaving edges, lent out in place to spare a copy."""
        offsets, action, target, weights = self.leaving
        source = (np.searchsorted(offsets, edges, side="right") - 1).astype(np.int32)
        mirrored, before = find(self.entering, target[edges], action[edges], source), weights[edges]
        weights[edges] = self.entering.weight[mirrored] = np.maximum(before - weight, 0)
        try:
            yield replace(self)  # without the cached degrees
        finally:
            weights[edges] = self.entering.weight[mirrored] = before

    @property
    def n_contexts(self) -> int:
        return len(self.kinds)

    @property
    def n_edges(self) -> int:
        return len(self.leaving.weight)

    @cached_property
    def arrivals(self) -> np.ndarray:
        """The weight that enters each context."""
        return totals(self.entering)

    @cached_property
    def degree(self) -> np.ndarray:
        """The weight that enters or leaves each context."""
        return self.arrivals + totals(self.leaving)

    def by_action(self, edges: Edges) -> csr_array:
        """Each context's weight for each action on one side, as (n, A)."""
        entries = sum_by_action(edges, self.n_actions)
        return csr_array(entries, shape=(len(edges.offsets) - 1, self.n_actions))
