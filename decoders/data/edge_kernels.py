"""Count and add long lists of edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from decoders.data.edge_list import Edges
from decoders.support.compiled import kernel, lean_kernel
from decoders.support.integers import type_holding
from decoders.support.sorting import sort_by_bits

AT_ONCE = 16  # lists to add; Numba compiles anew for each length of a tuple
# The top six bits of this number times a power of two say which power it was.
DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
LOWEST_BIT = np.argsort(DE_BRUIJN << np.arange(64, dtype=np.uint64) >> 58).astype(np.uint8)


def count_by_sorting(steps: list, n_contexts: int, n_actions: int, chosen: Any) -> Edges:
    """Pack each step into an integer that sorts like (x, a, y), and count runs of equal ones."""
    context_bits, action_bits = _bits(n_contexts), _bits(n_actions)
    n_steps, n_bits = len(steps[0]), 2 * context_bits + action_bits
    keys: np.ndarray = steps.pop(0).astype(np.int32 if n_bits < 32 else np.int64)
    for bits in action_bits, context_bits:
        keys <<= bits
        keys |= steps.pop(0)
    keys = keys if np.all(chosen) else keys[chosen]
    keys = sort_by_bits(keys, 0, n_bits)
    edges = _room(n_contexts, n_steps, type_holding(n_steps))
    _count_runs(keys, context_bits, action_bits, edges)
    return _trimmed(edges)


def add_densely(parts: Sequence[Edges], n_contexts: int, n_actions: int) -> Edges:
    """Add the lists context by context, in a dense row with a cell for each (a, y)."""
    if len(parts) > AT_ONCE:
        parts = [add_densely(parts[half::2], n_contexts, n_actions) for half in range(2)]
    context_bits, count_type = _bits(n_contexts), parts[0][-1].dtype
    n_words = -(-(n_actions << context_bits) // 64)
    row = np.zeros(64 * n_words, count_type), np.zeros(n_words, np.uint64)
    total = _room(n_contexts, sum(len(count) for *_, count in parts), count_type)
    # Lists that came from another process may be read-only, which is another type to Numba.
    lists = [Edges(*(np.require(column, None, ["C", "W"]) for column in part)) for part in parts]
    lists += [_room(n_contexts, 0, count_type)] * (AT_ONCE - len(parts))
    _add_rows(tuple(lists), context_bits, *row, np.empty(n_words + 1, np.uint32), total)
    return _trimmed(total)


def _bits(n_values: int) -> int:
    return max(n_values - 1, 0).bit_length()


def _room(n_contexts: int, most_edges: int, count_type: Any) -> Edges:
    """A list to be filled. Room that is never written to takes no memory."""
    columns = (np.empty(most_edges, kind) for kind in (np.int16, np.int32, count_type))
    return Edges(np.zeros(n_contexts + 1, np.int64), *columns)


def _trimmed(edges: Edges) -> Edges:
    offsets, *columns = edges
    np.maximum.accumulate(offsets, out=offsets)  # contexts without edges were skipped
    for column in columns:
        column.resize(offsets[-1], refcheck=False)
    return edges


@lean_kernel
def _count_runs(keys: np.ndarray, context_bits: int, action_bits: int, edges: Edges) -> None:
    """Each key of a run rewrites the run's edge, which is quicker than branching on its end."""
    offsets, action, target, count = edges
    n_edges, run, previous = 0, 0, -1
    for key in keys:
        is_new = key != previous
        n_edges, run, previous = n_edges + is_new, run * (not is_new) + 1, key
        edge, pair = np.uint64(n_edges - 1), key >> context_bits
        target[edge] = key & ((1 << context_bits) - 1)
        action[edge] = pair & ((1 << action_bits) - 1)
        count[edge] = run
        offsets[np.uint64((pair >> action_bits) + 1)] = n_edges


@kernel
def _add_rows(
    lists: tuple[Edges, ...],
    context_bits: int,
    cells: np.ndarray,
    filled: np.ndarray,
    words: np.ndarray,
    total: Edges,
) -> None:
    """`filled` has a bit for each cell, so that those in use are found quickly and in order."""
    n_edges, one = np.uint64(0), np.uint64(1)
    for x in range(len(total[0]) - 1):
        for part in range(len(lists)):
            offsets, action, target, count = lists[part]
            for edge in range(np.uint64(offsets[x]), np.uint64(offsets[x + 1])):
                cell = np.uint64(action[edge] << context_bits | target[edge])
                cells[cell] += count[edge]
                filled[cell // np.uint64(64)] |= one << (cell % np.uint64(64))

        offsets, action, target, count = total
        n_words = 0
        for word in range(len(filled)):
            words[np.uint64(n_words)] = word
            n_words += filled[word] != 0
        for word in words[:n_words]:
            bits, filled[word] = filled[word], 0
            while bits:
                lowest = LOWEST_BIT[(bits & (~bits + one)) * DE_BRUIJN >> np.uint64(58)]
                cell = word * np.uint64(64) + lowest
                action[n_edges] = cell >> context_bits
                target[n_edges] = cell & ((1 << context_bits) - 1)
                count[n_edges], cells[cell] = cells[cell], 0
                bits, n_edges = bits & (bits - one), n_edges + one
        offsets[x + 1] = n_edges
