"""k-means on the singular vectors of the counts."""

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, hstack
from scipy.sparse.linalg import aslinearoperator, eigsh
from sklearn.preprocessing import normalize

from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.log import Log
from decoders.encoders.table import ContextTable
from decoders.methods.baselines.tuning import fitted_k_means, predictive_gain


def svd_kmeans(episodes: Episodes, n_states: int, seed: int) -> ContextTable:
    """Regularised spectral clustering, of what follows and precedes a context under each action.

    It keeps the best of S and 2S singular vectors, with rows of unit length or as frequencies.
    """
    counts = Log(episodes).countable(n_states)
    matrix, degree = _scaled_counts(counts)
    size, rng = min(2 * n_states, counts.n_contexts - 1), np.random.default_rng(seed)
    if not size:
        return ContextTable.of_labels(counts, np.zeros(1, int), 1)
    # The diagonal of M·Mᵀ is each context's own noise, and swamps the signal of sparse counts.
    # Adding 1 to it instead changes no vector, and keeps the solver from a matrix of zeros.
    operator, diagonal = aslinearoperator(matrix), diags_array(matrix.power(2).sum(axis=1))
    gram = operator @ operator.T - aslinearoperator(diagonal - eye_array(len(degree)))
    values, vectors = eigsh(gram, size, which="LA", v0=rng.random(len(degree)), tol=1e-4)
    embedding = (vectors * np.sqrt(abs(values - 1)))[:, ::-1]
    context, weights = counts.contexts.lookup(episodes.observations), counts.visits.astype(float)
    labellings = []
    for dimension in (n_states, 2 * n_states):
        points = embedding[:, :dimension]
        as_frequencies = points * (np.sqrt(degree + degree.mean()) / np.maximum(degree, 1))[:, None]
        for rows in (normalize(points), as_frequencies):
            labellings.append(fitted_k_means(rows, weights, n_states, seed).predict(rows))
    best = max(
        labellings, key=lambda one: predictive_gain(episodes, one[context], of_actions=False)
    )
    return ContextTable.of_labels(counts, best, int(best.max()) + 1)


def _scaled_counts(counts: Counts) -> tuple[csr_array, np.ndarray]:
    """[N_1 … N_A N_1ᵀ … N_Aᵀ] over the roots of its regularised degrees, and its row sums."""
    n_contexts = counts.n_contexts
    shape, block = (
        (n_contexts, counts.n_actions * n_contexts),
        counts.action.astype(int) * n_contexts,
    )
    ends = (counts.source, counts.target), (counts.target, counts.source)
    halves = [csr_array((counts.count, (own, block + other)), shape, float) for own, other in ends]
    matrix = hstack(halves, format="csr")
    rows, columns = matrix.sum(axis=1), matrix.sum(axis=0)
    left, right = (diags_array((degree + degree.mean()) ** -0.5) for degree in (rows, columns))
    return left @ matrix @ right, rows
