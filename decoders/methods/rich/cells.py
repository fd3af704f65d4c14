"""Cut a cloud of points into small cells by k-means, and tell which cells touch."""

from dataclasses import dataclass

import numpy as np

from decoders.support.kmeans import k_means, nearest, squared_distances

ROUNDS = 5
# Neighbouring slices of one cloud lie 1.3 to 1.8 times the sum of their deviations apart.
GAP = 2.5
GAP_SAMPLE, POWER_ROUNDS, EXCESS_VARIANCE, SMALLEST_CLOUD = 3_000, 12, 1.25, 15


@dataclass(frozen=True, eq=False)
class Cells:
    """The cell of each point, the centre of each cell, and which pairs have no gap between them."""

    labels: np.ndarray
    centres: np.ndarray
    touching: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, count: int, rng: np.random.Generator) -> "Cells":
        labels = np.unique(nearest(points, k_means(points, count, rng)), return_inverse=True)[1]
        members = np.split(points[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum())
        centres = np.array([cell.mean(axis=0, dtype=float) for cell in members[:-1]])
        reach = np.empty((len(centres), len(centres)))  # deviation along the line × its length
        for k, centre in enumerate(centres):
            offsets, lines = members[k] - centre, centres - centre
            covariance = offsets.T @ offsets / len(offsets)
            reach[k] = np.sqrt(np.abs(np.einsum("ij,ij->i", lines @ covariance, lines)))
        return cls(labels, centres, squared_distances(centres, centres) < GAP * (reach + reach.T))


def hidden_gaps(white: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Directions, as columns, along which some group falls into two clouds.

    A projection misses the line between two states whose dynamics differ little. Other groups
    hardly vary along that line, so this one varies more than whitened data does, and more than
    along any distractor.
    """
    found = [np.empty((white.shape[1], 0), np.float32)]
    for label in np.unique(labels):
        members = white[np.flatnonzero(labels == label)[:GAP_SAMPLE]]
        members -= members.mean(axis=0)
        direction = np.asarray(rng.normal(size=white.shape[1]), np.float32)
        for _ in range(POWER_ROUNDS):
            direction = (members @ direction) @ members
            direction /= np.linalg.norm(direction) or 1
        along = members @ direction
        if along.var() < EXCESS_VARIANCE:
            continue
        side = along > 0
        for _ in range(ROUNDS):
            side = along > (along[side].mean() + along[~side].mean()) / 2
        high, low = along[side], along[~side]
        is_apart = high.mean() - low.mean() > 0.8 * GAP * (high.std() + low.std())
        if is_apart and min(len(high), len(low)) >= SMALLEST_CLOUD:
            found.append(direction[:, None])
    return np.hstack(found)
