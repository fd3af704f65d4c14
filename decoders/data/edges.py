"""Count and add lists of edges (x, a, y), with SciPy where kernels would not pay."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from decoders.support.integers import renumbered, type_holding

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Fewer entries than this are not worth loading Numba for.
MANY = 200_000
# Lists are added in a dense table if it has at most this many cells for each of their edges.
CELLS_AN_EDGE = 256


class EdgeList(NamedTuple):
    """Distinct edges sorted by (x, a, y). Those that leave x are `offsets[x]:offsets[x + 1]`."""

    offsets: np.ndarray
    action: np.ndarray
    target: np.ndarray
    count: np.ndarray  # type: ignore[assignment]


def count_steps(steps: list[np.ndarray], n_contexts: int, n_actions: int) -> EdgeList:
    """Count steps given as [x, a, y]. The list is emptied, to free them as early as possible."""
    if len(steps[0]) >= MANY:
        from decoders.data.edge_kernels import count_by_sorting

        return EdgeList(*count_by_sorting(steps, n_contexts, n_actions))
    source, action, target = steps
    steps.clear()
    return _sum_entries(
        source, action, target, np.ones(len(source), np.int32), n_contexts, n_actions
    )


def renumber(
    edges: EdgeList, contexts: np.ndarray, actions: np.ndarray, n_contexts: int, n_actions: int
) -> EdgeList:
    """The edges under new numbers, which may reorder or join the old ones."""
    action = renumbered(edges.action, actions, edges.action.dtype)
    target = renumbered(edges.target, contexts, edges.target.dtype)
    if np.any(np.diff(contexts) <= 0) or np.any(np.diff(actions) <= 0):
        source = np.repeat(contexts, np.diff(edges.offsets))
        return _sum_entries(source, action, target, edges.count, n_contexts, n_actions)
    lengths = np.zeros(n_contexts + 1, np.int64)
    lengths[contexts + 1] = np.diff(edges.offsets)
    return EdgeList(lengths.cumsum(), action, target, edges.count)


def add(parts: Sequence[EdgeList], n_contexts: int, n_actions: int) -> EdgeList:
    """The sum of lists that share their numbers, and whose counts have room for it."""
    n_edges = sum(len(part.count) for part in parts)
    is_dense = n_edges >= max(MANY, n_contexts**2 * n_actions / CELLS_AN_EDGE)
    if is_dense and len(parts) > 1:
        from decoders.data.edge_kernels import add_densely

        return EdgeList(*add_densely(parts, n_contexts, n_actions))

    tables = [_as_table(part, n_contexts, n_actions) for part in parts]
    while len(tables) > 1:  # adding sorted sparse arrays is a linear merge; smallest first
        tables.sort(key=lambda table: -table.nnz)
        tables.append(tables.pop() + tables.pop())
    return _from_table(tables[0])


def _sum_entries(
    source: np.ndarray,
    action: np.ndarray,
    target: np.ndarray,
    count: np.ndarray,
    n_contexts: int,
    n_actions: int,
) -> EdgeList:
    from scipy.sparse import csr_array

    entries = count, (source, action * np.int32(n_contexts) + target)
    return _from_table(csr_array(entries, shape=(n_contexts, n_actions * n_contexts)))


def _as_table(edges: EdgeList, n_contexts: int, n_actions: int) -> "csr_array":
    """A row for each x and a column for each (a, y)."""
    from scipy.sparse import csr_array

    columns = edges.action * np.int32(n_contexts) + edges.target
    offsets = edges.offsets.astype(type_holding(len(columns)))
    table = csr_array((edges.count, columns, offsets), shape=(n_contexts, n_actions * n_contexts))
    table.has_canonical_format = True
    return table


def _from_table(table: "csr_array") -> EdgeList:
    n_contexts = np.int32(max(table.shape[0], 1))
    action = (table.indices // n_contexts).astype(np.int16)
    target = (table.indices - action * n_contexts).astype(np.int32, copy=False)
    return EdgeList(table.indptr.astype(np.int64), action, target, table.data)
