"""An embedding for many weak states, by approximate message passing with EM.

A model of S states has S²·A parameters, and near the limit of detectability EM fits them to noise.
Here each context has a few Gaussian factors u instead, and an edge (x, a, y) is likelier by
1 + u_xᵀ·M_a·u_y. That needs far fewer parameters, and unlike the spectrum it also learns how the
directions that it has found lead to further ones.
"""

import numpy as np
from scipy.sparse import csr_array

from decoders.data.edge_list import Edges
from decoders.methods.counting.graph import Graph

MAX_FACTORS = 8
# The prior variance of each parameter.
PRIOR_VARIANCE = 0.1
# The share of M that a sweep keeps. Less makes it oscillate.
DAMPING = 0.8
# Messages are only approximate, and where edges repeat a lot they would grow without this bound.
LARGEST_FACTOR = 5.0


def sweep_cost(graph: Graph) -> float:
    """In sweeps over the edges: every context has work for every action and covariate as well."""
    n_hints = graph.n_actions + len(graph.covariates.variable)
    return max(1, graph.n_contexts * n_hints / graph.n_edges)


def embed(graph: Graph, n_vectors: int, n_sweeps: int, rng: np.random.Generator) -> np.ndarray:
    """The posterior means of up to `n_vectors` factors, as (n, k)."""
    model = _FactorModel(graph, min(n_vectors, MAX_FACTORS), rng)
    for _ in range(n_sweeps):
        model.sweep()
    return model.means


class _FactorModel:
    """Factors and parameters, improved in turns.

    Attributes:
        coupling: M, as (A, k, k).
        loading: How each column of hints depends on the factors.
        spread: The posterior covariance of the factors at the end of a typical edge.
    """

    def __init__(self, graph: Graph, n_factors: int, rng: np.random.Generator) -> None:
        self.leaving = _Side(graph.leaving, graph.n_actions)
        self.entering = _Side(graph.entering, graph.n_actions)
        self.degree, self.share = graph.degree, graph.degree / graph.degree.sum()
        self.hints, self.hint_totals = _hints(graph, self.entering)
        self.means = 0.3 * rng.standard_normal((graph.n_contexts, n_factors))
        self.earlier, self.spread = np.zeros_like(self.means), np.eye(n_factors)
        self.coupling = np.zeros((graph.n_actions, n_factors, n_factors))
        self.loading = 0.1 * rng.standard_normal((len(self.hint_totals), n_factors))

    def sweep(self) -> None:
        means = self.means - self.share @ self.means
        known = (means.T * self.share) @ means
        # A neighbour's mean echoes what this context told it a sweep ago, which is no news.
        ahead = self.leaving.gather(means, self.earlier @ (self.coupling @ self.spread))
        behind = self.entering.gather(means, self.earlier @ (self.coupling.mT @ self.spread))
        self._fit_coupling(means, known, ahead)

        forward, backward, totals = self.coupling, self.coupling.mT, self.leaving.totals
        field = (ahead @ backward + behind @ forward).sum(axis=0) + self.hints @ self.loading
        information = (totals * (forward @ known @ backward + backward @ known @ forward)).sum(0)
        information += (self.loading.T * self.hint_totals) @ self.loading
        strengths, axes = np.linalg.eigh(information / self.degree.sum())
        variances = 1 / (1 + np.outer(self.degree, np.maximum(strengths, 0)))
        self.earlier = means
        self.means = np.clip((field @ axes * variances) @ axes.T, -LARGEST_FACTOR, LARGEST_FACTOR)
        self.spread = (axes * (self.share @ variances)) @ axes.T

        slopes = self.hints.T @ self.means / (self.hint_totals[:, None] + 1 / PRIOR_VARIANCE)
        self.loading = slopes @ np.linalg.inv(known + self.spread + 0.01 * np.eye(len(known)))

    def _fit_coupling(self, means: np.ndarray, known: np.ndarray, ahead: np.ndarray) -> None:
        """Ridge regression on the two ends of the edges, each less its echo of the other."""
        totals, overlap = self.leaving.totals, (self.earlier.T * self.share) @ means
        products = means.T @ ahead - totals * (self.spread @ self.coupling @ overlap)
        values, axes = np.linalg.eigh(known)
        precision = totals * np.outer(values, values) + 1 / PRIOR_VARIANCE
        fitted = axes @ (axes.T @ products @ axes / precision) @ axes.T
        self.coupling = DAMPING * self.coupling + (1 - DAMPING) * fitted


class _Side:
    """The edges on one side of the contexts, with `degrees` (A, n, 1) and `totals` (A, 1, 1)."""

    def __init__(self, edges: Edges, n_actions: int) -> None:
        n_contexts = len(edges.offsets) - 1
        rows = edges.action * np.int32(n_contexts) + edges.owner
        entries = edges.weight.astype(float), (rows, edges.neighbour)
        self.matrix = csr_array(entries, shape=(n_actions * n_contexts, n_contexts))
        self.degrees = self.matrix.sum(axis=1).reshape(n_actions, n_contexts, 1)
        self.totals = self.degrees.sum(axis=1, keepdims=True) + 1e-9

    def gather(self, means: np.ndarray, echo: np.ndarray) -> np.ndarray:
        """The centred sums of the neighbours' means, each less the `echo`, as (A, n, k)."""
        sums = (self.matrix @ means).reshape(echo.shape) - self.degrees * echo
        return sums - self.degrees * (sums.sum(axis=1, keepdims=True) / self.totals)


def _hints(graph: Graph, entering: _Side) -> tuple[np.ndarray, np.ndarray]:
    """Each context's arrivals by action and its covariates, less their expectation, and the totals.

    The number of arrivals is a hint too, as far as chance and weak states can explain its spread.
    """
    arrivals, covariates = graph.arrivals, graph.covariates
    mean = arrivals.mean()
    usual = mean + (arrivals - mean) * max(1 - 2 * mean / (arrivals.var() + 1e-9), 0)
    tallies = covariates.tallies.toarray()
    chances = np.exp(covariates.log_probabilities(tallies.sum(axis=0)[None]))
    expected = np.hstack(
        [
            np.outer(usual, entering.totals / entering.totals.sum()),
            covariates.by_variable(tallies)[:, covariates.variable] * chances,
        ]
    )
    return np.hstack([entering.degrees[..., 0].T, tallies]) - expected, expected.sum(axis=0)
