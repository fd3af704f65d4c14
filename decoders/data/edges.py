"""Count and add lists of edges (x, a, y), with SciPy where kernels would not pay."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from decoders.data.edge_list import Edges
from decoders.support.integers import renumbered, type_holding

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Fewer entries than this are not worth loading Numba for.
MANY = 200_000
# Lists are added in a dense table if it has at most this many cells for each of their edges.
CELLS_AN_EDGE = 256


def count_steps(steps: list, n_contexts: int, n_actions: int, chosen: Any = slice(None)) -> Edges:
    """Count the chosen ones of steps [x, a, y]. The list is emptied, to free them early."""
    if len(steps[0]) >= MANY:
        from decoders.data.edge_kernels import count_by_sorting

        return count_by_sorting(steps, n_contexts, n_actions, chosen)
    x, action, y = (steps.pop(0)[chosen] for _ in range(3))
    return _sum_entries(x, action, y, np.ones(len(x), np.int32), n_contexts, n_actions)


def renumber(
    edges: Edges, contexts: np.ndarray, actions: np.ndarray, n_contexts: int, n_actions: int
) -> Edges:
    """The edges under new numbers, which may reorder or join the old ones."""
    action = renumbered(edges.action, actions, edges.action.dtype)
    target = renumbered(edges.neighbour, contexts, edges.neighbour.dtype)
    if np.any(np.diff(contexts) <= 0) or np.any(np.diff(actions) <= 0):
        source = np.repeat(contexts, np.diff(edges.offsets))
        return _sum_entries(source, action, target, edges.weight, n_contexts, n_actions)
    lengths = np.zeros(n_contexts + 1, np.int64)
    lengths[contexts + 1] = np.diff(edges.offsets)
    return Edges(lengths.cumsum(), action, target, edges.weight)


def add(parts: Sequence[Edges], n_contexts: int, n_actions: int) -> Edges:
    """The sum of lists that share their numbers, and whose counts have room for it."""
    if len(parts := [part for part in parts if len(part.weight)] or parts[:1]) == 1:
        return parts[0]
    n_edges = sum(len(part.weight) for part in parts)
    if n_edges >= max(MANY, n_contexts**2 * n_actions / CELLS_AN_EDGE):
        from decoders.data.edge_kernels import add_densely

        return add_densely(parts, n_contexts, n_actions)

    tables = [_as_table(part, n_contexts, n_actions) for part in parts]
    while len(tables) > 1:  # adding sorted sparse arrays is a linear merge; smallest first
        tables.sort(key=lambda table: -table.nnz)
        tables.append(tables.pop() + tables.pop())
    return _from_table(tables[0])


def _sum_entries(x: Any, action: Any, y: Any, count: Any, n_contexts: int, n_actions: int) -> Edges:
    from scipy.sparse import csr_array

    entries = count, (x, action * np.int32(n_contexts) + y)
    return _from_table(csr_array(entries, shape=(n_contexts, n_actions * n_contexts)))


def _as_table(edges: Edges, n_contexts: int, n_actions: int) -> "csr_array":
    """A row for each x and a column for each (a, y)."""
    from scipy.sparse import csr_array

    columns = edges.action * np.int32(n_contexts) + edges.neighbour
    offsets = edges.offsets.astype(type_holding(len(columns)))
    table = csr_array((edges.weight, columns, offsets), shape=(n_contexts, n_actions * n_contexts))
    table.has_canonical_format = True
    return table


def _from_table(table: "csr_array") -> Edges:
    n_contexts = np.int32(max(table.shape[0], 1))
    action = (table.indices // n_contexts).astype(np.int16)
    target = (table.indices - action * n_contexts).astype(np.int32, copy=False)
    return Edges(table.indptr.astype(np.int64), action, target, table.data)
