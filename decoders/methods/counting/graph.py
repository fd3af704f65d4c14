"""The counts as a weighted graph that can be walked in both directions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from decoders.data.counts import Counts
from decoders.methods.counting.traits import Traits
from decoders.support.compiled import LOOKAHEAD, kernel, over_contexts, prefetch
from decoders.support.sorting import sort_by_bits


class Edges(NamedTuple):
    """The edges on one side of each context x, at `offsets[x]:offsets[x + 1]`, sorted."""

    offsets: np.ndarray
    neighbour: np.ndarray
    action: np.ndarray
    weight: np.ndarray

    @property
    def owner(self) -> np.ndarray:
        """The context that each edge is listed under."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    def find(self, context: np.ndarray, action: np.ndarray, neighbour: np.ndarray) -> np.ndarray:
        """The places of edges that are known to be listed."""
        found = np.empty(len(context), np.int32)
        _find(self, context.astype(np.int32, copy=False), action, neighbour, found)
        return found

    def of(self, contexts: np.ndarray) -> "Edges":
        """The edges of some contexts alone."""
        lengths = self.offsets[contexts + 1] - self.offsets[contexts]
        offsets = np.append(0, np.cumsum(lengths))
        edge = np.repeat(self.offsets[contexts] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Edges(offsets, self.neighbour[edge], self.action[edge], self.weight[edge])

    def by_action(self, n_actions: int) -> csr_array:
        """Each context's weight for each action, as a sparse (n, A) array."""
        offsets = np.zeros(len(self.offsets), np.int32)
        size = min(len(self.weight), (len(offsets) - 1) * n_actions)
        action, total = np.empty(size, np.int32), np.zeros(size, np.float32)
        _sum_by_action(self, offsets, action, total)
        entries = total[: offsets[-1]], action[: offsets[-1]], offsets
        return csr_array(entries, shape=(len(offsets) - 1, n_actions))


@dataclass(frozen=True, eq=False)
class Graph:
    """Everything that speaks for or against a labelling of the contexts.

    Attributes:
        leaving, entering: The same edges, listed by source and by target.
        twin: Gives each entering edge's place among the leaving ones. Most fits never ask.
        traits: The evidence that concerns one context alone.
        kinds: Contexts of different kinds never share a state. Kind 0 is not terminal.
    """

    leaving: Edges
    entering: Edges
    twin: Callable[[], np.ndarray]
    n_actions: int
    traits: Traits
    kinds: np.ndarray

    @classmethod
    def of(cls, counts: Counts, traits: Traits, kinds: np.ndarray) -> "Graph":
        weight = counts.count.astype(np.float32)
        leaving = Edges(counts.offsets, counts.target, counts.action, weight)
        entering = _reverse(leaving, counts.n_actions)
        twin = cache(lambda: leaving.find(entering.neighbour, entering.action, entering.owner))
        return cls(leaving, entering, twin, counts.n_actions, traits, kinds)

    def reweighted(self, weight: np.ndarray) -> "Graph":
        """The same graph with other weights, given in the order of the leaving edges."""
        weight = weight.astype(np.float32, copy=False)
        entering = self.entering._replace(
            weight=_by_target(self.entering.offsets, self.twin(), weight)
        )
        return replace(self, leaving=self.leaving._replace(weight=weight), entering=entering)

    @contextmanager
    def without(self, edges: np.ndarray, weight: np.ndarray) -> Iterator["Graph"]:
        """This graph less some weight of some leaving edges, lent out in place to spare a copy."""
        offsets, target, action, _ = self.leaving
        source = (np.searchsorted(offsets, edges, side="right") - 1).astype(np.int32)
        twins = self.entering.find(target[edges], action[edges], source)

        def set_weights(values: np.ndarray) -> None:
            self.leaving.weight[edges] = values
            self.entering.weight[twins] = values

        before = self.leaving.weight[edges]
        set_weights(np.maximum(before - weight, 0))
        try:
            yield replace(self)  # without the cached degrees
        finally:
            set_weights(before)

    @property
    def n_contexts(self) -> int:
        return len(self.kinds)

    @property
    def n_edges(self) -> int:
        return len(self.leaving.weight)

    @cached_property
    def arrivals(self) -> np.ndarray:
        """The weight that enters each context."""
        return _strength(self.entering)

    @cached_property
    def degree(self) -> np.ndarray:
        """The weight that enters or leaves each context."""
        return self.arrivals + _strength(self.leaving)


def _reverse(leaving: Edges, n_actions: int) -> Edges:
    """Sorting packed keys is far quicker than scattering edges to their targets."""
    n_contexts, n_edges = len(leaving.offsets) - 1, len(leaving.weight)
    edge_bits = n_edges.bit_length()
    keys = np.empty(n_edges, np.int64)
    over_contexts(_pack, leaving.offsets, leaving, n_actions, edge_bits, keys)
    keys = sort_by_bits(keys, edge_bits, edge_bits + (n_contexts * n_actions).bit_length())
    offsets = np.searchsorted(keys, np.arange(n_contexts + 1) * n_actions << edge_bits)
    twin, action = np.empty(n_edges, np.int32), np.empty(n_edges, np.int16)
    over_contexts(_unpack, offsets, offsets, n_actions, edge_bits, keys, twin, action)
    del keys
    source = _by_target(offsets, twin, leaving.owner)
    return Edges(offsets, source, action, _by_target(offsets, twin, leaving.weight))


def _by_target(offsets: np.ndarray, twin: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values[twin]`, on all cores."""
    out = np.empty_like(values)
    over_contexts(_gather, offsets, offsets, twin, values, out)
    return out


def _strength(edges: Edges) -> np.ndarray:
    strength = np.zeros(len(edges.offsets) - 1)
    over_contexts(_add_weights, edges.offsets, edges, strength)
    return strength


@kernel
def _pack(
    begin: int, end: int, leaving: Edges, n_actions: int, edge_bits: int, keys: np.ndarray
) -> None:
    offsets, target, action, _ = leaving
    for edge in range(offsets[begin], offsets[end]):
        keys[edge] = (target[edge] * n_actions + action[edge]) << edge_bits | edge


@kernel
def _unpack(
    begin: int,
    end: int,
    offsets: np.ndarray,
    n_actions: int,
    edge_bits: int,
    keys: np.ndarray,
    twin: np.ndarray,
    action: np.ndarray,
) -> None:
    for y in range(begin, end):
        for edge in range(offsets[y], offsets[y + 1]):
            twin[edge] = keys[edge] & ((1 << edge_bits) - 1)
            action[edge] = (keys[edge] >> edge_bits) - y * n_actions


@kernel
def _gather(
    begin: int, end: int, offsets: np.ndarray, twin: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for edge in range(offsets[begin], offsets[end]):
        prefetch(values, twin[min(edge + 2 * LOOKAHEAD, len(twin) - 1)])
        out[edge] = values[twin[edge]]


@kernel
def _add_weights(begin: int, end: int, edges: Edges, strength: np.ndarray) -> None:
    offsets, _, _, weight = edges
    for x in range(begin, end):
        total = 0.0
        for edge in range(offsets[x], offsets[x + 1]):
            total += weight[edge]
        strength[x] = total


@kernel
def _sum_by_action(edges: Edges, rows: np.ndarray, actions: np.ndarray, totals: np.ndarray) -> None:
    offsets, _, action, weight = edges
    entry = -1
    for x in range(len(offsets) - 1):
        previous = -1
        for edge in range(offsets[x], offsets[x + 1]):
            entry += action[edge] != previous
            actions[entry] = previous = action[edge]
            totals[entry] += weight[edge]
        rows[x + 1] = entry + 1


@kernel
def _find(
    edges: Edges, context: np.ndarray, action: np.ndarray, neighbour: np.ndarray, found: np.ndarray
) -> None:
    offsets, listed_neighbour, listed_action, _ = edges
    for wanted, x in enumerate(context):
        low, high = offsets[x], offsets[x + 1]
        while low < high:
            middle = (low + high) // 2
            if (listed_action[middle], listed_neighbour[middle]) < (
                action[wanted],
                neighbour[wanted],
            ):
                low = middle + 1
            else:
                high = middle
        found[wanted] = low
