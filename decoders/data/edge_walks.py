"""Kernels that search, sum and reverse a list of edges."""

import numpy as np

from decoders.data.edge_list import Edges
from decoders.support.compiled import in_threads, kernel, over_contexts

# Edges are reversed in buckets of targets, so many that their ends stay in the cache.
BUCKET_BITS = 9


@kernel
def find(
    edges: Edges, context: np.ndarray, action: np.ndarray, neighbour: np.ndarray
) -> np.ndarray:
    """The places of edges that are known to be listed."""
    offsets, actions, neighbours, _ = edges
    found = np.empty(len(context), np.int32)
    for wanted, x in enumerate(context):
        low, high = offsets[x], offsets[x + 1]
        while low < high:
            middle = (low + high) // 2
            if (actions[middle], neighbours[middle]) < (action[wanted], neighbour[wanted]):
                low = middle + 1
            else:
                high = middle
        found[wanted] = low
    return found


@kernel
def totals(edges: Edges) -> np.ndarray:
    """The weight of each context's edges."""
    offsets, _, _, weight = edges
    sums = np.empty(len(offsets) - 1)
    for x in range(len(sums)):
        total = 0.0
        for edge in range(np.uint64(offsets[x]), np.uint64(offsets[x + 1])):
            total += weight[edge]
        sums[x] = total
    return sums


@kernel
def sum_by_action(edges: Edges, n_actions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The data, indices and index pointers of each context's weight for each action."""
    offsets, action, _, weight = edges
    size = min(len(weight), (len(offsets) - 1) * n_actions)
    sums, actions = np.empty(size, np.float32), np.empty(size, np.int32)
    rows, entry, total = np.zeros(len(offsets), np.int32), -1, np.float32(0)
    for x in range(len(offsets) - 1):
        previous = -1
        for edge in range(np.uint64(offsets[x]), np.uint64(offsets[x + 1])):
            is_same, previous = action[edge] == previous, action[edge]
            entry, total = entry + 1 - is_same, total * np.float32(is_same) + weight[edge]
            actions[np.uint64(entry)], sums[np.uint64(entry)] = previous, total
        rows[x + 1] = entry + 1
    return sums[: entry + 1], actions[: entry + 1], rows


def reverse(leaving: Edges, n_actions: int) -> Edges:
    """The same edges by target: dealt into buckets, and then sorted within each in the cache."""
    offsets, n_contexts, n_edges = leaving.offsets, len(leaving.offsets) - 1, len(leaving.weight)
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
