"""Kernels that search and reverse a list of edges."""

import numpy as np

from decoders.data.edge_list import Edges
from decoders.data.edges import MANY
from decoders.support.compiled import in_threads, kernel, lean_kernel, over_contexts

# Edges are reversed in buckets of targets, so many that their ends stay in the cache.
BUCKET_BITS = 9


def find(
    edges: Edges, context: np.ndarray, action: np.ndarray, neighbour: np.ndarray
) -> np.ndarray:
    """The places of edges that are known to be listed."""
    _bisect(edges, context, action, neighbour, found := np.empty(len(context), np.int32))
    return found


@lean_kernel
def _bisect(
    edges: Edges, context: np.ndarray, action: np.ndarray, neighbour: np.ndarray, found: np.ndarray
) -> None:
    offsets, actions, neighbours, _ = edges
    for at in range(len(context)):
        low, high = offsets[context[at]], offsets[context[at] + 1]
        wanted = action[at] << 32 | neighbour[at]
        while low < high:
            middle = (low + high) >> 1
            if actions[middle] << 32 | neighbours[middle] < wanted:
                low = middle + 1
            else:
                high = middle
        found[at] = low


def reverse(leaving: Edges, n_actions: int) -> Edges:
    """The same edges by target: dealt into buckets, and then sorted within each in the cache."""
    offsets, n_contexts, n_edges = leaving.offsets, len(leaving.offsets) - 1, len(leaving.weight)
    if n_edges < MANY:  # which spares compiling
        pair = leaving.neighbour.astype(np.int64) * n_actions + leaving.action
        order = np.sort(pair << 32 | np.arange(n_edges)) & 0xFFFFFFFF
        offsets = np.append(0, np.bincount(leaving.neighbour, minlength=n_contexts).cumsum())
        return Edges(offsets, leaving.action[order], leaving.owner[order], leaving.weight[order])

    shift = max(n_contexts.bit_length() - BUCKET_BITS, 6)
    pieces = over_contexts(_bucket_sizes, offsets, leaving, shift)
    sizes = np.array([sizes for _, _, sizes in pieces])
    places = sizes.T.cumsum().reshape(sizes.T.shape).T - sizes  # pieces follow one another
    ends = np.append(places[0], n_edges)
    entering, keys = Edges(*map(np.zeros_like, leaving)), np.empty(n_edges, np.uint32)
    tasks = [
        (begin, end, leaving, shift, n_actions, own.copy(), keys, entering)
        for (begin, end, _), own in zip(pieces, places, strict=True)
    ]
    in_threads(_deal, tasks, n_edges)
    over_contexts(_sort_buckets, ends, ends, shift, n_actions, keys, entering)
    entering.offsets[-1] = n_edges
    return entering


@kernel
def _bucket_sizes(begin: int, end: int, leaving: Edges, shift: int) -> tuple[int, int, np.ndarray]:
    sizes = np.zeros(1 << BUCKET_BITS, np.int64)
    for target in leaving.neighbour[leaving.offsets[begin] : leaving.offsets[end]]:
        sizes[np.uint32(target >> shift)] += 1
    return begin, end, sizes


@kernel
def _deal(
    begin: int,
    end: int,
    leaving: Edges,
    shift: int,
    n_actions: int,
    places: np.ndarray,
    keys: np.ndarray,
    entering: Edges,
) -> None:
    """An edge's key orders it by target and action within its bucket."""
    offsets, action, target, weight = leaving
    _, _, source, dealt = entering
    for x in range(begin, end):
        for edge in range(np.uint64(offsets[x]), np.uint64(offsets[x + 1])):
            bucket = np.uint32(target[edge] >> shift)
            at = np.uint64(places[bucket])
            places[bucket] += 1
            keys[at] = (target[edge] & ((1 << shift) - 1)) * n_actions + action[edge]
            source[at], dealt[at] = x, weight[edge]


@kernel
def _sort_buckets(
    begin: int, end: int, ends: np.ndarray, shift: int, n_actions: int, keys: np.ndarray, out: Edges
) -> None:
    offsets, action, source, weight = out
    actions = np.arange(n_actions << shift) % n_actions
    for bucket in range(begin, min(end, (len(offsets) >> shift) + 1)):
        first, last = ends[bucket], ends[bucket + 1]
        own, sources, weights = (
            keys[first:last],
            source[first:last].copy(),
            weight[first:last].copy(),
        )
        places = np.zeros(len(actions), np.int64)
        for key in own:
            places[key] += 1
        for key in range(len(places)):
            places[key], first = first, first + places[key]
        for y in range(bucket << shift, min((bucket + 1) << shift, len(offsets))):
            offsets[y] = places[(y - (bucket << shift)) * n_actions]
        for edge, key in enumerate(own):
            at = np.uint64(places[key])
            places[key] += 1
            action[at], source[at], weight[at] = actions[key], sources[edge], weights[edge]
