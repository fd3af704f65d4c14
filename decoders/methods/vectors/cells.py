"""Cut a cloud of points into small cells by k-means, and tell which cells touch."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.sparse.csgraph import connected_components

from decoders.model.merging import merges
from decoders.support.kmeans import k_means, nearest, squared_distances

# Neighbouring slices of one cloud lie 1.3 to 1.8 times the sum of their deviations apart.
GAP = 2.5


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
            is_tall = len(offsets) > len(centre)
            root = np.asarray(np.linalg.qr(offsets, mode="r")) if is_tall else offsets
            reach[k] = np.linalg.norm(lines @ root.T, axis=1) / np.sqrt(len(offsets))
        return cls(labels, centres, squared_distances(centres, centres) < GAP * (reach + reach.T))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.centres)) + 1e-9

    def clouds(self) -> np.ndarray:
        """A group for each cell, such that only gaps lie between the groups."""
        return connected_components(self.touching, directed=False)[1]

    def grouped(self, points: np.ndarray, count: int) -> np.ndarray:
        """A group for each cell, by Ward's merging down to `count`, as other `points` show them."""
        sums = np.zeros((len(self.centres), points.shape[1]))
        np.add.at(sums, self.labels, points)
        ward = Ward(sums / self.sizes[:, None], self.sizes)
        path = islice(
            merges(-ward.cost, lambda *pair: -ward.merge(*pair)), max(len(sums) - count, 0)
        )
        return [np.arange(len(sums)), *(group for group, _ in path)][-1]


class Ward:
    """What it costs in squared distances to merge each pair of groups, as they are merged."""

    def __init__(self, centres: np.ndarray, sizes: np.ndarray) -> None:
        self.sizes, self.alive = sizes.copy(), np.ones(len(centres), bool)
        self.cost = squared_distances(centres, centres) / (1 / sizes + 1 / sizes[:, None])
        np.fill_diagonal(self.cost, np.inf)

    def merge(self, kept: int, other: int) -> np.ndarray:
        """The new costs of the group that is kept, by the update of Lance and Williams."""
        cost, sizes, pair = self.cost, self.sizes, [kept, other]
        merged = ((sizes[pair, None] + sizes) * cost[pair]).sum(axis=0) - sizes * cost[kept, other]
        sizes[kept] += sizes[other]
        cost[kept] = cost[:, kept] = merged / (sizes[kept] + sizes)
        self.remove(other)
        return cost[kept]

    def remove(self, group: int) -> None:
        self.alive[group] = False
        self.cost[group] = self.cost[:, group] = np.inf
