"""Cluster the vectors of each level, measuring distances against the noise of all levels.

Whatever varies within the states of other levels is noise, however loud and whatever its shape.
Against that yardstick a new state can stand out at its first appearance.
"""

import numpy as np

from bmdp_gym.agents.online.experience import Experience
from bmdp_gym.agents.online.observations import random_sketch
from decoders.support.kmeans import lloyd, nearest, squared_distances

ROWS_PER_CLUSTER, MOST_STRANGERS = 100, 40
# The noise in any direction is taken to be at least this share of the mean variance.
LEAST_NOISE = 1e-5
NOISE_ROWS_PER_COORDINATE, FEWEST_NOISE_ROWS = 100, 10_000
POWER_ROUNDS, LLOYD_ROUNDS = 6, 2


class LevelClusters:
    """A few centres for each level. A label means nothing at any other level."""

    is_shared = False

    def __init__(
        self,
        history: Experience,
        vectors: np.ndarray,
        n_levels: int,
        max_states: int,
        rng: np.random.Generator,
    ) -> None:
        self.max_states, seen = max_states, (history.at_level(h)[1] for h in range(n_levels))
        self.centres = [vectors[x].sum(axis=0, dtype=float)[None] / max(len(x), 1) for x in seen]
        self.sizes = [np.ones(1)] * n_levels  # how many rows each centre is the mean of
        self.strangers = [np.zeros(0, np.int64)] * n_levels
        self._scorers: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.sketch = random_sketch(self.centres[0].shape[1], rng)
        self.whitener, self.dimension = self.sketch, 0.0

    def n_labels(self, level: int) -> int:
        return len(self.centres[level])

    def label(self, vectors: np.ndarray, level: int) -> np.ndarray:
        """The nearest centre to one vector, or to each row."""
        if level not in self._scorers:
            white = (self.centres[level] - self.centres[level][0]) @ self.whitener
            weights = self.whitener @ white.T
            # The mean of few rows is itself noisy, which makes it seem further than it is.
            bias = (self.dimension / self.sizes[level] - (white**2).sum(axis=1)) / 2
            self._scorers[level] = weights, bias - self.centres[level][0] @ weights
        weights, bias = self._scorers[level]
        return (vectors @ weights + bias).argmax(axis=-1)

    def residuals(self, vectors: np.ndarray, level: int) -> np.ndarray:
        """What is left of each row beside its centre, in units of the noise."""
        return (vectors - self.centres[level][self.label(vectors, level)]) @ self.whitener

    def distinct_centres(self) -> np.ndarray:
        """One centre for each look, where a look may recur at several levels."""
        centres, sizes = np.concatenate(self.centres), np.concatenate(self.sizes)
        white = (centres - centres[0]) @ self.whitener
        gains = _gain(squared_distances(white, white), sizes[:, None], sizes, self.dimension)
        kept: list[int] = []
        for k in np.argsort(-sizes, kind="stable"):
            if np.all(gains[k, kept] > 0):
                kept.append(k)
        return centres[kept]

    def refit(self, history: Experience, vectors: np.ndarray, rounds: int) -> None:
        """Estimate the noise and the clusters of all levels in turn."""
        width = self.sketch.shape[1]
        wanted = max(NOISE_ROWS_PER_COORDINATE * width, FEWEST_NOISE_ROWS)
        stride = -(-(len(history) + history.n_episodes) // wanted)
        samples = [vectors[history.at_level(h)[1][::stride]] for h in range(len(self.centres))]
        sketched = np.concatenate([sample @ self.sketch for sample in samples])
        floor = LEAST_NOISE * sketched.var(axis=0).mean() or 1.0
        for _ in range(rounds):
            centres = [
                (self.centres[h] @ self.sketch)[self.label(x, h)] for h, x in enumerate(samples)
            ]
            noise = sketched - np.concatenate(centres)
            freedom = max(len(noise) - sum(map(len, self.centres)), len(noise) / 2)
            variance, axes = np.linalg.eigh(noise.T @ noise / freedom)
            self.whitener = self.sketch @ (axes / np.sqrt(np.maximum(variance, floor)))
            self.dimension = float(np.clip(variance / floor, 0, 1).sum())
            self._scorers.clear()
            for level in range(len(samples)):
                self._recluster(history, vectors, level)

    def update(
        self, history: Experience, vectors: np.ndarray, level: int, since: int, sizes: np.ndarray
    ) -> bool:
        """Look at the newest episodes, and say whether that changed the level's clusters."""
        rows = history.at_level(level, since)[1]
        distances = (self.residuals(vectors[rows], level) ** 2).sum(axis=1)
        usual = self.dimension * (1 + 1 / self.sizes[level][self.label(vectors[rows], level)])
        strangers = rows[distances > usual + 6 * np.sqrt(2 * usual) + 10]
        self.strangers[level] = np.append(self.strangers[level], strangers)[-MOST_STRANGERS:]
        has_room = self.n_labels(level) < self.max_states
        has_grown = np.any(np.minimum(sizes, ROWS_PER_CLUSTER) >= 2 * self.sizes[level])
        if changes := bool(has_grown or (has_room and len(strangers))):
            self._recluster(history, vectors, level)
        return changes

    def _recluster(self, history: Experience, vectors: np.ndarray, level: int) -> None:
        """Start afresh from the latest members of each cluster, so that rare ones weigh enough."""
        if not len(rows := history.at_level(level)[1]):
            return
        labels = self.label(vectors[rows], level)
        latest = [rows[labels == k][-ROWS_PER_CLUSTER:] for k in range(self.n_labels(level))]
        members = np.concatenate(latest)
        members = np.sort(np.append(members, np.setdiff1d(self.strangers[level], members)))
        sample = vectors[members].astype(float)
        white = (sample - sample.mean(axis=0)) @ self.whitener
        groups = cluster(white, self.max_states, self.dimension)
        self.centres[level] = np.array([sample[group].mean(axis=0) for group in groups])
        self.sizes[level] = np.array([len(group) for group in groups])
        self._scorers.pop(level, None)


def cluster(points: np.ndarray, most: int, dimension: float) -> list[np.ndarray]:
    """The rows of at most `most` clusters of points whose noise has unit variance."""
    groups: list[np.ndarray] = []
    waiting = [np.arange(len(points))]
    while waiting:
        rows = waiting.pop(0)
        side = _split(points[rows], dimension) if len(groups) + len(waiting) < 2 * most else None
        if side is None:
            groups.append(rows)
        else:
            waiting += [rows[side], rows[~side]]
    if len(groups) == 1:
        return groups

    # An early split may have cut through a cluster.
    centres = np.array([points[rows].mean(axis=0) for rows in groups])
    labels = nearest(points, lloyd(points, centres, LLOYD_ROUNDS))
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    while len(groups) > 1:
        centres = np.array([points[rows].mean(axis=0) for rows in groups])
        sizes = np.array([len(rows) for rows in groups])
        gains = _gain(squared_distances(centres, centres), sizes[:, None], sizes, dimension)
        np.fill_diagonal(gains, np.inf)
        first, second = sorted(divmod(int(gains.argmin()), len(groups)))
        if gains.min() > 0 and len(groups) <= most:
            break
        groups[first] = np.append(groups[first], groups.pop(second))
    return groups


def _split(points: np.ndarray, dimension: float) -> np.ndarray | None:
    """The best cut across the widest direction or the way to the furthest point, if it gains."""
    if len(points) < 2:
        return None
    points = points - points.mean(axis=0)
    furthest = widest = points[np.einsum("ij,ij->i", points, points).argmax()]
    for _ in range(POWER_ROUNDS):
        widest = (points @ widest) @ points
        widest /= np.linalg.norm(widest) or 1
    best, side, below = 0.0, None, np.arange(1, len(points))
    above = len(points) - below
    for direction in furthest, widest:
        order = np.argsort(points @ direction, kind="stable")
        sums = points[order[:-1]].cumsum(axis=0)
        distances = np.einsum("ij,ij->i", sums, sums) * (1 / below + 1 / above) ** 2
        gains = _gain(distances, below, above, dimension)
        if gains.max() > best:
            best, side = gains.max(), np.argsort(order) <= gains.argmax()
    return side


def _gain(distance: np.ndarray, first: np.ndarray, second: np.ndarray, d: float) -> np.ndarray:
    """The log-likelihood that two groups gain by being apart, less what chance could give.

    Naming each point's group has a price. It exceeds what splitting on a noisy bit would gain.
    """
    total = first + second
    naming = first * np.log(total / first) + second * np.log(total / second)
    return distance * first * second / total / 2 - naming - (0.7 * d + 3 * np.sqrt(d) + 5)
