"""The two-phase decoder of Jedra, Lee, Proutière and Yun, as published.

See "Nearly Optimal Latent State Decoding in Block MDPs" (2023), algorithms 1 and 2. It ignores
rewards. The paper's trimming exceeds our cap up to 3.3 transitions for each context and action,
and removes every context up to 1.
"""

import math

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import svds

from decoders.data.counts import Counts
from decoders.methods.published.kmedians import kmedians

# The published rule trims every context when data is scarce. We stop at this fraction.
MAX_TRIMMED = 0.02
# Up to this many contexts, a dense SVD is the quicker one.
DENSE_CONTEXTS = 200
# The joined matrix is n × 2nA. Past this many entries, K-medians sees a sample of its columns.
MAX_ENTRIES = 4_000_000
FEWEST_COLUMNS = 64


def spectral_clustering(
    counts: Counts, n_states: int, rng: np.random.Generator, backend: str = "numpy"
) -> np.ndarray:
    """The first phase: a state for each context."""
    n_trimmed = number_to_trim(counts.n_moves, counts.n_contexts, counts.n_actions)
    factors = [
        low_rank(trim(counts.matrix(action), n_trimmed), n_states, rng)
        for action in range(counts.n_actions)
    ]
    rows = aggregate(factors, rng)
    norms = np.abs(rows).sum(axis=1)
    norms[norms < 1e-9 * norms.max()] = 0  # rounding noise has no direction
    rows /= np.where(norms > 0, norms, np.inf)[:, None]
    return kmedians(rows, norms, n_states, rng, backend=backend)


def number_to_trim(n_transitions: int, n_contexts: int, n_actions: int) -> int:
    """⌊n·exp(−r·ln r)⌋ for r transitions a context and action, up to the cap."""
    rate = n_transitions / (n_contexts * n_actions)
    return math.floor(n_contexts * min(math.exp(-rate * math.log(rate)), MAX_TRIMMED))


def trim(matrix: csr_array, n_trimmed: int) -> csr_array:
    """Zero the rows and columns of the most visited contexts."""
    keep = np.ones(matrix.shape[0])
    keep[np.argsort(-matrix.sum(axis=1), kind="stable")[:n_trimmed]] = 0
    return diags_array(keep) @ matrix @ diags_array(keep)


def low_rank(
    matrix: csr_array, rank: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Factors L and R, both (n, rank), such that L·Rᵀ is the best approximation of that rank."""
    size = matrix.shape[0]
    if not matrix.count_nonzero():
        return np.zeros((size, rank)), np.zeros((size, rank))
    if size <= max(DENSE_CONTEXTS, 2 * rank):
        left, values, right = np.linalg.svd(matrix.toarray())
    else:
        left, values, right = svds(matrix, rank, tol=1e-4, v0=rng.standard_normal(size))
    return left[:, :rank] * values[:rank], right[:rank].T


def aggregate(factors: list[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator) -> np.ndarray:
    """[M_1ᵀ … M_Aᵀ M_1 … M_A], or a sample of its columns that keeps ℓ1 distances on average."""
    blocks = [(right, left) for left, right in factors] + factors
    size = len(blocks[0][0])
    n_columns = max(MAX_ENTRIES // size, FEWEST_COLUMNS)
    if size * len(blocks) <= n_columns:
        return np.hstack([rows @ columns.T for rows, columns in blocks])

    # Heavy columns hold most of the distance: draw them more often, and scale them down to match.
    odds = np.array(
        [np.linalg.norm(columns * np.linalg.norm(rows, axis=0), axis=1) for rows, columns in blocks]
    )
    if not odds.any():
        return np.zeros((size, 1))
    drawn = rng.choice(odds.size, n_columns, p=odds.ravel() / odds.sum())
    block, column = np.divmod(drawn, size)
    sampled = []
    for index, (rows, columns) in enumerate(blocks):
        chosen = column[block == index]
        sampled.append(rows @ columns[chosen].T / odds[index, chosen])
    return np.hstack(sampled)


def improve_likelihood(counts: Counts, labels: np.ndarray, n_states: int) -> np.ndarray:
    """The second phase: ⌊ln(nA)⌋ rounds that move every context to its likeliest state."""
    matrices = [counts.matrix(action) for action in range(counts.n_actions)]
    for _ in range(math.floor(math.log(counts.n_contexts * counts.n_actions))):
        improved = log_likelihood(matrices, labels, n_states).argmax(axis=1)
        # A state that empties can never refill, so stop short of losing one.
        if np.array_equal(improved, labels) or len(np.unique(improved)) < len(np.unique(labels)):
            break
        labels = improved
    return labels


def log_likelihood(matrices: list[csr_array], labels: np.ndarray, n_states: int) -> np.ndarray:
    """The (n, S) score of each context in each state, given the labels of the others."""
    members = np.eye(n_states)[labels]
    flows = np.stack([members.T @ (matrix @ members) for matrix in matrices], axis=1)
    flows += 1e-6  # an empty block is very unlikely, but must not be NaN
    forward = np.log(flows / flows.sum(axis=2, keepdims=True))
    backward = np.log(flows / flows.sum(axis=(0, 1)))
    scores = np.zeros_like(members)
    for action, matrix in enumerate(matrices):
        scores += (matrix @ members) @ forward[:, action].T
        scores += (matrix.T @ members) @ backward[:, action]
    return scores
