"""The counts as a weighted graph that can be walked in both directions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from decoders.data.counts import Counts
from decoders.data.edge_list import Edges
from decoders.data.edge_walks import reverse
from decoders.methods.counting.covariates import Covariates
from decoders.support.integers import range_sums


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

    @property
    def n_contexts(self) -> int:
        return len(self.kinds)

    @property
    def n_edges(self) -> int:
        return len(self.leaving.weight)

    @cached_property
    def arrivals(self) -> np.ndarray:
        """The weight that enters each context."""
        return range_sums(self.entering.weight, self.entering.offsets)

    @cached_property
    def degree(self) -> np.ndarray:
        """The weight that enters or leaves each context."""
        return self.arrivals + range_sums(self.leaving.weight, self.leaving.offsets)

    def by_action(self, edges: Edges) -> csr_array:
        """Each context's weight for each action on one side, as (n, A)."""
        offsets, action, weight, _ = edges.by_action()
        return csr_array((weight, action, offsets), shape=(self.n_contexts, self.n_actions))
