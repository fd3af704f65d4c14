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
from decoders.support.compiled import in_threads

# Even one eigenvector is found sooner from a block of several.
FEWEST_VECTORS, MAX_VECTORS = 4, 48
POWER_STEPS = 8


def embed(graph: Graph, n_vectors: int, depth: int, rng: np.random.Generator) -> np.ndarray:
    """Leading eigenvectors as (n, k), scaled by their eigenvalues, from a block Krylov space."""
    operator, n_vectors = PooledOperator(graph), min(n_vectors, MAX_VECTORS)
    width = max(n_vectors, FEWEST_VECTORS)
    depth = max(min(depth, graph.n_contexts // width), 1)
    basis = np.empty((depth * width, graph.n_contexts), np.float32)
    projected = np.zeros((len(basis), len(basis)))
    block = _first_block(operator, width, rng)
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


def _first_block(operator: "PooledOperator", width: int, rng: np.random.Generator) -> np.ndarray:
    """Noise, plus mixtures of what each context shows alone, which usually hints at its state."""
    graph = operator.graph
    block = rng.random((width, graph.n_contexts), np.float32) - np.float32(0.5)
    for table in operator.entering.by_action, graph.covariates.tallies:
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
    vectors = rng.standard_normal((len(labels), FEWEST_VECTORS), np.float32)
    for step in range(POWER_STEPS + 1):
        vectors = operator(vectors.T).T if step else vectors
        vectors -= flat * (members @ (flat * vectors) / (members @ flat**2 + 1e-20))[labels]
        vectors /= np.sqrt(members @ np.square(vectors).sum(axis=1) + 1e-30)[labels, None]
    moments = np.stack([members @ (vectors * lane[:, None]) for lane in vectors.T], axis=1)
    return np.einsum("ij,ij->i", vectors, np.linalg.eigh(moments)[1][labels, :, -1]) > 0


class PooledOperator:
    """Multiplies (k, n) row vectors by the pooled matrix."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.scale = ((graph.degree + graph.degree.mean() + 1e-9) ** -0.5).astype(np.float32)
        self.typical = float(graph.degree.mean() / (2 * graph.n_actions) + 1e-9)
        self.leaving = _Side(graph.leaving, graph.n_actions, self.typical)
        self.entering = _Side(graph.entering, graph.n_actions, self.typical)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """A single vector stays in the cache, which more than pays for walking the edges again."""
        return np.stack(in_threads(self._times, [(row,) for row in vectors], self.graph.n_edges))

    def _times(self, vector: np.ndarray) -> np.ndarray:
        scaled, leaving, entering = vector * self.scale, self.leaving, self.entering
        both = leaving.there_and_back(scaled, entering) + entering.there_and_back(scaled, leaving)
        return both * self.scale


class _Side:
    """The counts N_a by source, or by target, with a row for each context and action that occur.

    Attributes:
        by_action, degrees: The sum of each row, as (n, A) and as (rows, A).
        inverse: One over each row's regularised sum.
        returning: For each neighbour, the weight of the paths that return along their own edge.
    """

    def __init__(self, edges: Edges, n_actions: int, typical: float) -> None:
        offsets, action, degree, bounds = edges.by_action()
        n_contexts, action, weight = len(offsets) - 1, action.astype(np.int32), edges.weight
        shape, rows = (len(degree), n_contexts), np.arange(len(bounds), dtype=bounds.dtype)
        self.counts = csr_array((weight, edges.neighbour, bounds), shape)
        self.by_action = csr_array((degree, action, offsets), (n_contexts, n_actions))
        self.degrees = csr_array((degree, action, rows), (len(degree), n_actions))
        self.transposes = self.counts.T, self.degrees.T
        self.totals = np.bincount(action, degree, n_actions) + 1e-30
        self.inverse = 1 / (degree + typical)
        own = weight if weight.min(initial=1) >= 1 else weight * np.minimum(weight, 1)
        self.returning = csr_array((own, edges.neighbour, bounds), shape).T @ self.inverse

    def there_and_back(self, vector: np.ndarray, far: "_Side") -> np.ndarray:
        """Σ_a Ñ_aᵀ·D_a⁻¹·Ñ_a·vector. Without structure, all rows of N_a would be proportional."""
        there = self.counts @ vector
        there -= self.degrees @ (vector @ far.by_action / far.totals).astype(np.float32)
        there *= self.inverse
        back, by_action = (matrix @ there for matrix in self.transposes)
        back -= far.by_action @ (by_action / far.totals).astype(np.float32)
        return back - self.returning * vector


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """Orthonormal rows with the same span. Directions lost in rounding become zero."""
    values, vectors = np.linalg.eigh((rows @ rows.T).astype(float))
    is_sound = values > max(1e-5 * values[-1], 1e-10)
    return (vectors * is_sound / np.sqrt(np.abs(values) + 1e-30)).T.astype(np.float32) @ rows
