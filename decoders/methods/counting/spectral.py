"""A first labelling, from the leading eigenvectors of Σ_a (Ñ_a Ñ_aᵀ + Ñ_aᵀ Ñ_a).

Ñ_a is N_a centred and scaled by regularised degrees. The diagonal is removed, and the sum is only
ever applied as an operator. Summing before truncating pools the signal of all actions.
"""

import numpy as np
from scipy.sparse import csr_array

from decoders.data.edge_list import Edges
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.partition import Partition
from decoders.support import kmeans
from decoders.support.compiled import LANES, in_threads, kernel, whole_lanes

MAX_VECTORS = 48
POWER_STEPS = 8
# The rows of this many edges are loaded together, before they are needed.
AHEAD = 256


def embed(graph: Graph, n_vectors: int, depth: int, rng: np.random.Generator) -> np.ndarray:
    """Leading eigenvectors as (n, k), scaled by their eigenvalues, from a block Krylov space."""
    operator, n_vectors = PooledOperator(graph), min(n_vectors, MAX_VECTORS)
    width = whole_lanes(n_vectors)
    depth = max(min(depth, graph.n_contexts // width), 1)
    basis = np.empty((depth * width, graph.n_contexts), np.float32)
    projected = np.zeros((len(basis), len(basis)))
    block = _first_block(graph, width, rng)
    for begin in range(0, len(basis), width):
        end = begin + width
        basis[begin:end] = _orthonormal(block)
        del block  # the operator's scratch is the peak of memory
        block = operator(basis[begin:end])
        overlap = block @ basis[:end].T
        projected[begin:end, :end] = overlap
        block -= overlap @ basis[:end]
    values, vectors = np.linalg.eigh(projected)
    leading = slice(None, -n_vectors - 1, -1)
    scaled, last = (vectors * np.maximum(values, 0))[:, leading], vectors[-width:, leading]
    # With what the last product left over, this is the operator times the vectors: one step more.
    return basis.T @ scaled.astype(np.float32) + block.T @ last.astype(np.float32)


def _first_block(graph: Graph, width: int, rng: np.random.Generator) -> np.ndarray:
    """Noise, plus mixtures of what each context shows alone, which usually hints at its state."""
    block = rng.random((width, graph.n_contexts), np.float32) - np.float32(0.5)
    for table in graph.by_action(graph.entering), graph.covariates.tallies:
        hints = table @ rng.standard_normal((table.shape[1], width), np.float32)
        volume = table @ np.ones(table.shape[1], np.float32) + 1
        hints -= np.outer(volume, hints.sum(axis=0) / volume.sum())
        hints /= np.sqrt(volume)[:, None]
        block += (hints / (hints.std(axis=0) + 1e-6)).T
    return block


def clustered(
    graph: Graph, embedding: np.ndarray, n_states: int, rng: np.random.Generator
) -> Partition:
    """k-means on the directions of the rows. Terminal contexts get one state for each kind."""
    labels, ordinary = np.zeros(graph.n_contexts, np.int32), graph.kinds == 0
    if ordinary.any():
        points, weights = embedding[ordinary], np.sqrt(graph.degree[ordinary])
        norms = np.sqrt(np.einsum("ij,ij->i", points, points))
        points /= (norms + 0.1 * norms.mean() + 1e-20)[:, None]
        labels[ordinary] = kmeans.cluster(points, weights, n_states - int(graph.kinds.max()), rng)
    return Partition(graph, labels)


def bisect(partition: Partition, rng: np.random.Generator) -> np.ndarray:
    """A flag for each context: its side of the leading direction that varies within its state.

    This is power iteration with the states projected out, and each state's part scaled alike.
    """
    graph, labels = partition.graph, partition.labels
    operator = PooledOperator(graph)
    members = csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
    flat = (graph.degree * operator.scale).astype(np.float32)[:, None]  # a state's own direction
    vectors = rng.standard_normal((len(labels), LANES), np.float32)
    for step in range(POWER_STEPS + 1):
        vectors = operator(vectors.T).T if step else vectors
        vectors -= flat * (members @ (flat * vectors) / (members @ flat**2 + 1e-20))[labels]
        vectors /= np.sqrt(members @ np.square(vectors).sum(axis=1) + 1e-30)[labels, None]
    moments = np.stack([members @ (vectors * lane[:, None]) for lane in vectors.T], axis=1)
    return np.einsum("ij,ij->i", vectors, np.linalg.eigh(moments)[1][labels, :, -1]) > 0


class PooledOperator:
    """Multiplies (k, n) row vectors by the pooled matrix, for k a multiple of LANES."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.scale = ((graph.degree + graph.degree.mean() + 1e-9) ** -0.5).astype(np.float32)
        self.typical = graph.degree.mean() / (2 * graph.n_actions) + 1e-9
        self.sides = [
            (near, _as_shares(graph.by_action(far)))
            for near, far in ((graph.leaving, graph.entering), (graph.entering, graph.leaving))
        ]

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        blocks = vectors.reshape(-1, LANES, vectors.shape[1])
        tasks = [(block.T, *side) for block in blocks for side in self.sides]
        parts = in_threads(self._one_side, tasks, self.graph.n_edges)
        products = [(one + other).T for one, other in zip(parts[::2], parts[1::2], strict=True)]
        return np.concatenate(products) * self.scale

    def _one_side(self, block: np.ndarray, edges: Edges, shares: csr_array) -> np.ndarray:
        """Without structure, each row of N_a would be proportional to `shares[:, a]`."""
        scaled = np.multiply(block, self.scale[:, None], order="C")
        mean, totals = shares.T @ scaled, np.zeros((shares.shape[1], LANES))
        rows = np.zeros((len(block), 2 * LANES), np.float32)
        rows[:, :LANES] = scaled
        del scaled
        _there_and_back(edges, rows, mean, self.typical, totals)
        centre = shares @ totals.astype(np.float32)
        return np.subtract(rows[:, LANES:], centre, out=centre)


def _as_shares(shares: csr_array) -> csr_array:
    """Each context's share of the weight of each action, as (n, A)."""
    totals = np.bincount(shares.indices, shares.data).astype(np.float32)
    shares.data /= totals[shares.indices] + np.float32(1e-30)
    return shares


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """Orthonormal rows with the same span. Directions lost in rounding become zero."""
    values, vectors = np.linalg.eigh((rows @ rows.T).astype(float))
    is_sound = values > max(1e-5 * values[-1], 1e-10)
    return (vectors * is_sound / np.sqrt(np.abs(values) + 1e-30)).T.astype(np.float32) @ rows


@kernel
def _there_and_back(
    edges: Edges, rows: np.ndarray, mean: np.ndarray, typical: float, totals: np.ndarray
) -> np.ndarray:
    """Add Σ_a N_aᵀ·u_a to the last lanes of `rows`, whose first lanes hold the vectors z.

    Here u_a = D_a⁻¹·(N_a·z − degrees·mean_a). One array holds both so that they share cache lines.
    Paths that return along their own edge are left out. Each row of N_a is gathered and scattered
    at once, with no intermediate vector, and the four lanes are spelled out to stay in registers.
    `totals` receives Σ degrees·u_a, with which the caller centres the way back.
    """
    offsets, action, neighbour, weight = edges
    loaded, cache = 0, np.empty(AHEAD, np.float32)
    for x in range(len(rows)):
        begin = offsets[x]
        while loaded < offsets[x + 1]:  # without branches, the processor waits for many at once
            for edge in range(min(AHEAD, len(neighbour) - loaded)):
                cache[edge] = rows[np.uint32(neighbour[np.uint64(loaded + edge)]), 0]
            loaded += AHEAD
        while begin < offsets[x + 1]:
            a, end = action[begin], begin
            degree = u0 = u1 = u2 = u3 = np.float32(0)
            while end < offsets[x + 1] and action[end] == a:
                y, w = np.uint32(neighbour[end]), weight[end]
                degree += w
                u0, u1 = u0 + w * rows[y, 0], u1 + w * rows[y, 1]
                u2, u3 = u2 + w * rows[y, 2], u3 + w * rows[y, 3]
                end += 1
            u0, u1 = u0 - degree * mean[a, 0], u1 - degree * mean[a, 1]
            u2, u3 = u2 - degree * mean[a, 2], u3 - degree * mean[a, 3]
            inverse = np.float32(1 / (degree + typical))
            share = degree * inverse
            totals[a, 0], totals[a, 1] = totals[a, 0] + share * u0, totals[a, 1] + share * u1
            totals[a, 2], totals[a, 3] = totals[a, 2] + share * u2, totals[a, 3] + share * u3
            for edge in range(begin, end):
                y, w = np.uint32(neighbour[edge]), weight[edge]
                share, own = w * inverse, min(w, np.float32(1))
                p0 = rows[y, 4] + share * (u0 - own * rows[y, 0])
                p1 = rows[y, 5] + share * (u1 - own * rows[y, 1])
                p2 = rows[y, 6] + share * (u2 - own * rows[y, 2])
                p3 = rows[y, 7] + share * (u3 - own * rows[y, 3])
                rows[y, 4], rows[y, 5], rows[y, 6], rows[y, 7] = p0, p1, p2, p3
            begin = end
    return cache  # or the compiler would drop the early loads
