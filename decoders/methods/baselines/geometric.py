"""k-means on vectors and images: as they are, whitened, or along what lasts from step to step."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from decoders.data.episodes import Episodes
from decoders.data.log import Log, are_measurements
from decoders.data.repairs import Repair
from decoders.data.vectors import Layout
from decoders.encoders.classifier import VectorClassifier
from decoders.encoders.scorer import Scorer
from decoders.methods.baselines.tuning import fitted_k_means, predictive_gain
from decoders.support.checks import Unsuitable, require_room

MOST_COMPONENTS = 768
WIDEST_EXACT = 1_500  # beyond it, principal components are found by a random sketch
LEAST_VARIANCE = 1e-9  # relative to the largest; below it lies rounding error
RIDGE = 1e-2
SHARPNESS = 1e3  # k-means has no doubts, so its probabilities are all but 0 and 1


def kmeans(episodes: Episodes, n_states: int, seed: int) -> VectorClassifier:
    """k-means on the observations. Vectors, whose units may differ, are also tried standardised."""
    cloud = Cloud.of(episodes)
    scales: list[np.ndarray] = [np.ones(cloud.layout.width, np.float32)]
    if not (isinstance(episodes.observations, np.ndarray) and episodes.observations.ndim > 2):
        deviation = cloud.points.std(axis=0)
        scales.append(1 / np.where(deviation > 0, deviation, 1))
    return cloud.best_clustering((View(cloud.points * s, s) for s in scales), n_states, seed)


def pca_kmeans(episodes: Episodes, n_states: int, seed: int) -> VectorClassifier:
    """k-means on whitened principal components, from S − 1 of them to all."""
    cloud = Cloud.of(episodes)
    white = cloud.whitened(max(MOST_COMPONENTS, n_states), seed)
    sizes = max(n_states - 1, 1) * 3 ** np.arange(7)
    return cloud.best_clustering(white.leading(sizes), n_states, seed)


def cca_kmeans(episodes: Episodes, n_states: int, seed: int) -> VectorClassifier:
    """k-means on the directions that the last observation and action predict best.

    This is time-lagged canonical correlation analysis, with a regression for each action.
    """
    cloud = Cloud.of(episodes)
    white = cloud.whitened(max(MOST_COMPONENTS, n_states), seed)
    before, after = episodes.before_and_after(cloud.rows)
    _, action = episodes.encode_actions()
    explained = np.zeros((white.points.shape[1],) * 2)
    for taken in np.unique(action):
        given = np.pad(white.points[before[action == taken]], [(0, 0), (0, 1)], constant_values=1)
        cross = given.T @ white.points[after[action == taken]]
        gram = given.T @ given + RIDGE * len(given) * np.eye(given.shape[1])
        explained += cross.T @ np.linalg.solve(gram, cross)
    directions = np.linalg.eigh(explained)[1][:, ::-1].astype(np.float32)
    canonical = View(white.points @ directions, white.basis @ directions)
    sizes = max(n_states - 1, 1) * np.array([0.25, 1, 3])
    return cloud.best_clustering(canonical.leading(np.ceil(sizes)), n_states, seed)


class View(NamedTuple):
    """Centred observations times `basis`, which is a matrix or the diagonal of one."""

    points: np.ndarray
    basis: np.ndarray

    def leading(self, sizes: np.ndarray) -> Iterable["View"]:
        for size in np.unique(np.minimum(sizes, self.points.shape[1]).astype(int)):
            yield View(np.ascontiguousarray(self.points[:, :size]), self.basis[:, :size])


@dataclass(frozen=True, eq=False)
class Cloud:
    """The observations as centred points, each distinct one once. `rows` finds each one's point."""

    episodes: Episodes
    layout: Layout
    mean: np.ndarray
    points: np.ndarray
    rows: np.ndarray
    repair: Repair | None

    @classmethod
    def of(cls, episodes: Episodes) -> "Cloud":
        distinct = observations = episodes.observations
        if not are_measurements(observations):
            raise Unsuitable("this method needs vectors or images, and ids have no distances")
        rows = np.arange(episodes.n_steps + episodes.n_episodes)
        if (log := Log(episodes)).repeats:
            counts = log.counts
            distinct, rows = counts.contexts.values, counts.contexts.lookup(observations)
        layout = Layout.of(distinct)
        require_room(4 * layout.width * (int(rows.max()) + 1))
        vectors, repair = layout.vectors(distinct), None
        if vectors.dtype.kind == "f":  # a rival that one bad cell defeats is no rival
            repair = Repair.of(vectors, evens=False)
            vectors = repair(vectors)
        mean = vectors.mean(axis=0, dtype=float)
        points = np.subtract(vectors, mean, out=np.empty(vectors.shape, np.float32))
        return cls(episodes, layout, mean, points, rows, repair)

    def whitened(self, most: int, seed: int) -> View:
        if not self.points.any():
            return View(self.points[:, :1], np.zeros((self.layout.width, 1), np.float32))
        size = min(most, *self.points.shape)
        if self.layout.width > WIDEST_EXACT:
            state = np.random.default_rng(seed).integers(2**31)
            pca = PCA(size, svd_solver="randomized", iterated_power=2, random_state=state)
        else:
            pca = PCA(size, svd_solver="covariance_eigh")
        variance = pca.fit(self.points.astype(float)).explained_variance_
        kept = variance > LEAST_VARIANCE * variance[0]
        basis = (pca.components_[kept].T / np.sqrt(variance[kept])).astype(np.float32)
        return View(self.points @ basis, basis)

    def best_clustering(self, views: Iterable[View], n_states: int, seed: int) -> VectorClassifier:
        """The clustering, of one for each view, whose moves depend most on the action."""
        weights, tried = np.bincount(self.rows).astype(np.float32), []
        for points, basis in views:
            model = fitted_k_means(points, weights, n_states, seed)
            gain = predictive_gain(self.episodes, model.predict(points)[self.rows], of_actions=True)
            tried.append((gain, basis, model.cluster_centers_))
        _, basis, centres = max(tried, key=lambda one: one[0])
        return self._nearest(basis, centres.astype(float))

    def _nearest(self, basis: np.ndarray, centres: np.ndarray) -> VectorClassifier:
        """The nearest centre c to a point x is the one with the highest x·c − c·c / 2."""
        squares = (centres**2).sum(axis=1)
        scale = SHARPNESS / (squares.mean() or 1)
        weights = centres.T
        if basis.ndim == 1 and len(basis) <= len(centres):
            basis = np.diag(basis)
        elif basis.ndim == 1:
            basis, weights = basis[:, None] * weights, np.eye(len(centres))
        scorer = Scorer(scale * weights, -scale * squares / 2)
        return VectorClassifier(self.layout, self.mean, basis, scorer, repair=self.repair)
