"""Weighted K-medians under the ℓ1 distance."""

import numpy as np
from scipy.spatial.distance import cdist

from decoders.support.compiled import kernel

BACKENDS = ("numpy", "pyclustering")
MAX_ROUNDS = 100


def kmedians(
    points: np.ndarray,
    weights: np.ndarray,
    n_clusters: int,
    rng: np.random.Generator,
    *,
    starts: int = 10,
    backend: str = "numpy",
) -> np.ndarray:
    """The labels with the least weighted distance to their medians, over several starts.

    pyclustering knows no weights, so there they only pick the starts and the winner.
    """
    if backend not in BACKENDS:
        raise ValueError(f"unknown K-medians back end {backend!r}; choose from {BACKENDS}")
    order = np.argsort(points.T, axis=1).astype(np.int32)

    def run() -> np.ndarray:
        medians = spread_medians(points, weights, n_clusters, rng)
        if backend == "pyclustering":
            return refine_with_pyclustering(points, medians)
        return refine(points, weights, medians, order)

    distances = (cdist(points, run(), "cityblock") for _ in range(starts))
    return min(distances, key=lambda distance: weights @ distance.min(axis=1)).argmin(axis=1)


def spread_medians(
    points: np.ndarray, weights: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw each start in proportion to its weight and its distance from those drawn so far."""
    chosen: list[int] = []
    nearest = np.ones(len(points))
    for _ in range(n_clusters):
        odds = weights * nearest
        chosen.append(rng.choice(len(points), p=odds / odds.sum() if odds.any() else None))
        distance = cdist(points, points[chosen[-1:]], "cityblock")[:, 0]
        nearest = np.minimum(nearest, distance) if len(chosen) > 1 else distance
    return points[chosen]


def refine(
    points: np.ndarray, weights: np.ndarray, medians: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Alternate assignments and medians. `order` (d, n) sorts each coordinate, once for all."""
    columns, medians, labels = points.T, medians.copy(), np.full(len(points), -1)
    for _ in range(MAX_ROUNDS):
        previous, labels = labels, cdist(points, medians, "cityblock").argmin(axis=1)
        if np.array_equal(labels, previous):
            break
        _weighted_medians(columns, order, weights, labels, medians)
    return medians


@kernel
def _weighted_medians(
    columns: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    medians: np.ndarray,
) -> None:
    """Walk up each coordinate once, for all clusters. A tie in weight puts the median midway."""
    half = np.zeros(len(medians))
    for point in range(len(labels)):
        half[labels[point]] += weights[point] / 2
    below = np.empty(len(medians))
    for axis in range(len(columns)):
        below[:] = 0
        for point in order[axis]:
            cluster, before = labels[point], below[labels[point]]
            below[cluster] += weights[point]
            if before < half[cluster] <= below[cluster]:
                medians[cluster, axis] = columns[axis, point]
            elif before == half[cluster] < below[cluster]:
                medians[cluster, axis] = (medians[cluster, axis] + columns[axis, point]) / 2


def refine_with_pyclustering(points: np.ndarray, medians: np.ndarray) -> np.ndarray:
    from pyclustering.cluster.kmedians import kmedians as Solver
    from pyclustering.utils.metric import distance_metric, type_metric

    # The C++ core computes wrong medians.
    metric = distance_metric(type_metric.MANHATTAN)
    solver = Solver(points, medians, tolerance=1e-12, ccore=False, metric=metric)
    return np.array(solver.process().get_medians())
