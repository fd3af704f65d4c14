"""k-means, seeded and the same on any number of cores."""

import numpy as np

from decoders.support.chunking import chunks

SAMPLE, SAMPLE_PER_CENTRE = 8_000, 40
ROUNDS = 5


def k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` centres. They only have to cover the points, so a few rounds suffice."""
    size = max(SAMPLE, SAMPLE_PER_CENTRE * count)
    if len(points) > size:
        points = points[rng.choice(len(points), size, replace=False)]
    return lloyd(points, _spread_out(points, count, rng), ROUNDS)


def cluster(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator, starts: int = 3
) -> np.ndarray:
    """Labels from the best of several starts, on a sample that is drawn by weight."""
    odds = np.cumsum(weights + 1e-9)
    sample = points[np.searchsorted(odds, rng.random(min(SAMPLE, 2 * len(points))) * odds[-1])]
    tries = (lloyd(sample, _spread_out(sample, count, rng), 2 * ROUNDS) for _ in range(starts))
    best = min(tries, key=lambda centres: squared_distances(sample, centres).min(axis=1).sum())
    return nearest(points, best)


def lloyd(points: np.ndarray, centres: np.ndarray, rounds: int) -> np.ndarray:
    """Move each centre to the mean of its points, so many times. One without points is dropped."""
    for _ in range(rounds):
        labels = nearest(points, centres)
        sizes = np.bincount(labels)
        sums = np.column_stack([np.bincount(labels, column) for column in points.T])
        centres = (sums[sizes > 0] / sizes[sizes > 0, None]).astype(points.dtype)
    return centres


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    labels, halves = np.empty(len(points), np.int64), 0.5 * (centres**2).sum(axis=1)
    for rows in chunks(len(points), 8 * len(centres)):
        closeness = points[rows] @ centres.T
        closeness -= halves
        labels[rows] = closeness.argmax(axis=1)
    return labels


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    distances = points @ (-2 * centres.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", centres, centres)
    return np.maximum(distances, 0, out=distances)


def _spread_out(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The start of Arthur and Vassilvitskii, "k-means++: The Advantages of Careful Seeding"."""
    norms = np.einsum("ij,ij->i", points, points)
    chosen, distance = [rng.integers(len(points))], np.full(len(points), np.inf, np.float32)
    while len(chosen) < count:
        last = chosen[-1]
        # The margin takes rounding error off, so that copies of a centre are never drawn.
        squared = (norms + norms[last]) * (1 - 1e-5) - 2 * (points @ points[last])
        np.minimum(distance, np.maximum(squared, 0), out=distance)
        cumulative = distance.cumsum(dtype=float)
        if not cumulative[-1]:
            break
        chosen.append(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right"))
    return points[chosen]
