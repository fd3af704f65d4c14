"""A regression model of observations that move smoothly, which can be simulated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from decoders.encoders.radial import RadialBasis
from decoders.encoders.scorer import features_of
from decoders.methods.vectors.chains import Chains
from decoders.support.kmeans import k_means, nearest

MOST_CENTRES, RIDGE, NEWTON_STEPS = 200, 1e-3, 20
SMOOTH = 0.05  # the most of a direction's variance that a step may leave unexplained
# The state is continuous if the next one is predicted this much finer than these cells could, and
# the effects of actions are not lost in the error.
FINER, TEST_CELLS = 4, 64
BEYOND = 1.3  # how far past the data a simulated point may go, as it must to end an episode


@dataclass(frozen=True, eq=False)
class SmoothModel:
    """For each action, a radial and quadratic regression of the move of a point and of the reward.

    `points` are the whitened observations of `chains` along `directions`.
    """

    chains: Chains
    directions: np.ndarray
    points: np.ndarray
    radial: RadialBasis
    weights: np.ndarray

    @classmethod
    def of(
        cls, white: np.ndarray, chains: Chains, rng: np.random.Generator
    ) -> "SmoothModel | None":
        """None, unless the observations show a continuous state that actions move."""
        steps, taken = chains.steps, chains.taken
        if not (directions := _smooth_directions(white, chains)).size:
            return None
        points, identity = white @ directions, np.eye(directions.shape[1])
        radial = RadialBasis.covering(points, identity, min(MOST_CENTRES, len(white) // 50), rng)
        inputs = np.hstack([radial(points[steps]), _quadratic(points[steps])])
        reward = _scaled(chains.reward)[steps]
        targets = np.column_stack([points[steps + 1] - points[steps], reward])
        shared = regress(inputs, targets)
        errors, weights = targets - inputs @ shared, np.tile(shared, (chains.n_actions, 1, 1))
        effects = np.empty(errors.shape)
        for action in np.unique(taken):
            rows = taken == action
            weights[action] += (own := regress(inputs[rows], errors[rows]))
            effects[rows] = inputs[rows] @ own
        centres = k_means(points, TEST_CELLS, rng)
        parts = (
            (errors - effects)[:, :-1],
            points - centres[nearest(points, centres)],
            effects[:, :-1],
        )
        error, offset, effect = (np.median((part**2).sum(axis=1)) for part in parts)
        if FINER * error >= offset or error >= FINER * effect:
            return None
        return cls(chains, directions, points, radial, weights)

    def inputs(self, points: np.ndarray) -> np.ndarray:
        """What a `Scorer` would take, and a constant."""
        ones = np.ones(len(points), np.float32)
        return np.column_stack([features_of(points, (self.radial,)), ones])

    def step(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next points (A, N, d) and rewards (A, N), kept within the range of the data."""
        predicted = np.hstack([self.radial(points), _quadratic(points)]) @ self.weights
        predicted[..., :-1] += points
        predicted = predicted.clip(*self._bounds)
        return predicted[..., :-1], predicted[..., -1]

    def ends(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is more likely than not to end its episode."""
        return _quadratic(points) @ self._ending > 0

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        known = np.column_stack([self.points, _scaled(self.chains.reward)])[self.chains.steps]
        reach = np.r_[np.full(self.points.shape[1], BEYOND), 1]
        return (reach * known.min(axis=0)).astype(np.float32), (reach * known.max(axis=0)).astype(
            np.float32
        )

    @cached_property
    def _ending(self) -> np.ndarray:
        """Logistic regression on a quadratic, by Newton's method."""
        terms, final = _quadratic(self.points).astype(float), self.chains.final
        weights, ridge = np.zeros(terms.shape[1]), RIDGE * np.eye(terms.shape[1])
        for _ in range(NEWTON_STEPS if final.any() else 0):
            chance = expit(terms @ weights)
            curvature = (terms.T * (chance * (1 - chance))) @ terms + ridge
            weights += np.linalg.solve(curvature, (final - chance) @ terms - ridge @ weights)
        return weights


def regress(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    inputs = inputs.astype(float)
    gram = inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1])
    return np.linalg.solve(gram, inputs.T @ targets).astype(np.float32)


def _scaled(reward: np.ndarray) -> np.ndarray:
    return reward / (np.abs(reward).max() or 1)


def _quadratic(points: np.ndarray) -> np.ndarray:
    terms = np.column_stack([np.ones(len(points), np.float32), points])
    first, second = np.triu_indices(terms.shape[1])
    return terms[:, first] * terms[:, second]


def _smooth_directions(white: np.ndarray, chains: Chains) -> np.ndarray:
    """An orthonormal basis of what a quadratic in the observation predicts almost exactly."""
    products, errors = _quadratic(white[chains.steps]), white[chains.steps + 1]
    for action in np.unique(chains.taken):
        rows = chains.taken == action
        errors[rows] -= products[rows] @ regress(products[rows], errors[rows])
    variance, axes = np.linalg.eigh(errors.T @ errors / len(errors))
    return axes[:, variance < SMOOTH]
