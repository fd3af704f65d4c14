"""Cut each state into a few cells, so that vectors can be tested as contexts are."""

import numpy as np
from scipy.sparse import csc_array

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.episodes import UNKNOWN
from decoders.data.vectors import Layout
from decoders.support.chunking import chunks
from decoders.support.kmeans import nearest
from decoders.verdict.gains import joint
from decoders.verdict.steps import Steps

MOST_COORDINATES, MOST_WHITENED = 1_024, 256
CUTS = 2
FEWEST_STEPS = 6
HALF_RUN = 8  # the halves take turns after this many steps


def features(observations: Batch, rows: np.ndarray) -> np.ndarray:
    """Those rows as centred vectors of bounded width, in which no direction is louder."""
    layout = Layout.of(observations)

    def read(chosen: np.ndarray) -> np.ndarray:
        return layout.vectors(batches.take(observations, chosen))

    sample = read(rows[:: -(-len(rows) // 500)]).astype(float)
    kept = np.flatnonzero(np.ptp(sample, axis=0) > 0)
    kept = np.sort(np.random.default_rng(0).permutation(kept)[:MOST_COORDINATES])
    mean, scale = sample[:, kept].mean(axis=0), sample[:, kept].std(axis=0)
    vectors = np.empty((len(rows), len(kept)), np.float32)
    for part in chunks(len(rows), layout.width):
        vectors[part] = (read(rows[part]).take(kept, axis=1) - mean) / scale
    if not 0 < len(kept) <= MOST_WHITENED:
        return vectors
    variance, basis = np.linalg.eigh(vectors.T @ vectors / len(vectors))
    return vectors @ (basis / np.sqrt(np.maximum(variance, 0) + 1e-3))


def cells_of(steps: Steps, vectors: np.ndarray) -> np.ndarray:
    """A cell for each item, along the directions that best tell a state's steps apart.

    Each half of the data is cut along directions that were learned from the other.
    """
    states, past, half = steps.items.state, steps.past, steps.items.rows // HALF_RUN % 2
    assert past is not None
    side = np.zeros(len(half), np.int64)
    reached = np.where(steps.after == UNKNOWN, steps.n_states, steps.next_state)
    kind = joint(steps.action, reached, steps.outcome, states[past.before])
    for state in np.unique(steps.state):
        own, members = np.flatnonzero(steps.state == state), np.flatnonzero(states == state)
        learned_from = half[steps.now[own]]
        if min(np.bincount(learned_from, minlength=2)) < FEWEST_STEPS or not vectors.shape[1]:
            continue
        for part in 0, 1:
            training, tested = own[learned_from != part], members[half[members] == part]
            seen = vectors[steps.now[training]]
            directions = _telling_directions(seen, kind[training])
            above = (vectors[tested] - seen.mean(axis=0)) @ directions > 0
            side[tested] = above @ (1 << np.arange(above.shape[1]))
    return joint(states, half, side)


def lookalikes(states: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """For each vector, the state whose mean is nearest. It sets stray labels apart."""
    _, states, sizes = np.unique(states, return_inverse=True, return_counts=True)
    return nearest(vectors, _sums(states, 1 / sizes, vectors))


def _sums(group: np.ndarray, weight: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The sum of the vectors of each group, times its weight."""
    entries = weight.astype(np.float32)[group], group, np.arange(len(group) + 1)
    return csc_array(entries, shape=(len(weight), len(group))) @ vectors


def _telling_directions(vectors: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """The leading directions in which the means of the kinds of step differ, as columns."""
    _, kind, sizes = np.unique(kind, return_inverse=True, return_counts=True)
    sums = _sums(kind, sizes**-0.5, vectors - vectors.mean(axis=0))
    if len(sums) < sums.shape[1]:
        return sums.T @ np.linalg.eigh(sums @ sums.T)[1][:, -CUTS:]
    return np.linalg.eigh(sums.T @ sums)[1][:, -CUTS:]
