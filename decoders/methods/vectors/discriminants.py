"""Two classifiers of whitened observations that fit soft labels in closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from decoders.encoders.radial import RadialBasis
from decoders.encoders.scorer import Scorer, features_of
from decoders.support.chunking import chunks

LEAST_VARIANCE = 1e-4
MOST_CENTRES, MOST_FEATURE_NUMBERS = 512, 100_000_000
RIDGE = 0.03


@dataclass(frozen=True, eq=False)
class LinearDiscriminant:
    """Linear discriminant analysis: a mean for each state, and one covariance for all."""

    features: np.ndarray

    def fit(self, beliefs: np.ndarray) -> Scorer:
        share, means, axes, within = canonical_axes(self.features, beliefs)
        centres = means @ axes
        bias = np.log(share) - 0.5 * (centres**2 / within).sum(axis=1)
        weights = axes @ (centres / within).T
        return Scorer(weights.astype(np.float32), bias.astype(np.float32))


class RadialRegression:
    """Ridge regression of the labels on the observations and on two radial bases.

    One covers the directions that tell the states apart, and ignores distractors. The other
    covers the observations as they are, where near neighbours tend to share a state.
    """

    def __init__(
        self,
        white: np.ndarray,
        spread: np.ndarray,
        beliefs: np.ndarray,
        rng: np.random.Generator,
        rows_per_centre: int = 30,
    ) -> None:
        count = min(len(white) // rows_per_centre, MOST_CENTRES, MOST_FEATURE_NUMBERS // len(white))
        telling = canonical_axes(white, beliefs)[2]
        self.radial = (
            RadialBasis.covering(white, telling, min(count // 4, 16 * beliefs.shape[1]) + 2, rng),
            RadialBasis.covering(white, np.diag(spread), min(count, 48 * len(spread)) + 2, rng),
        )
        width = white.shape[1] + sum(len(basis.centres) for basis in self.radial)
        self.features = np.empty((len(white), width), np.float32)
        gram, sums = np.zeros((width, width)), np.zeros(width)
        for rows in chunks(len(white), width):
            self.features[rows] = features_of(white[rows], self.radial)
            block = self.features[rows].astype(float)
            gram += block.T @ block
            sums += block.sum(axis=0)
        self.mean = sums / len(white)
        self.factor = cho_factor(gram - np.outer(sums, self.mean) + RIDGE * np.eye(width))

    def fit(self, beliefs: np.ndarray) -> Scorer:
        share = beliefs.mean(axis=0, dtype=float)
        centred = beliefs - share.astype(np.float32)
        weights = cho_solve(self.factor, (centred.T @ self.features).T, check_finite=False)
        bias = share - self.mean @ weights
        return Scorer(weights.astype(np.float32), bias.astype(np.float32), self.radial)


Family = LinearDiscriminant | RadialRegression


def canonical_axes(white: np.ndarray, beliefs: np.ndarray) -> tuple[np.ndarray, ...]:
    """The states' shares and means, the axes along which these differ, and the variance left."""
    sizes = beliefs.sum(axis=0, dtype=float) + 1e-6
    share, means = sizes / sizes.sum(), (beliefs.T @ white) / sizes[:, None]
    _, between, axes = np.linalg.svd(np.sqrt(share)[:, None] * means, full_matrices=False)
    rank = max(len(share) - 1, 1)
    return share, means, axes[:rank].T, np.maximum(1 - between[:rank] ** 2, LEAST_VARIANCE)
