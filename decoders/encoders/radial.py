"""Radial features, with which a linear classifier can draw curved borders."""

from typing import NamedTuple

import numpy as np

from decoders.support.kmeans import k_means, squared_distances

MOST_DIMENSIONS = 128
# A basis function reaches about as far as this share of the others, so that they overlap smoothly.
OVERLAP = 0.05


class RadialBasis(NamedTuple):
    """exp(−|z·projection − centre|²) for each centre."""

    projection: np.ndarray
    centres: np.ndarray

    @classmethod
    def covering(
        cls, white: np.ndarray, projection: np.ndarray, count: int, rng: np.random.Generator
    ) -> "RadialBasis":
        """Up to `count` centres over the data, as the leading columns of `projection` show it."""
        projection = projection[:, :MOST_DIMENSIONS].astype(np.float32)
        sample = white[:: max(len(white) // (12 * count + 4_000), 1)] @ projection
        centres = k_means(sample, count, rng)
        distances = np.sort(squared_distances(sample[:: max(len(sample) // 500, 1)], centres))
        neighbour = min(max(int(OVERLAP * len(centres)), 2), len(centres) - 1)
        reach = np.sqrt(distances[:, neighbour].mean()) or np.float32(1)
        return cls(projection / reach, centres / reach)

    def __call__(self, white: np.ndarray) -> np.ndarray:
        distances = squared_distances(white @ self.projection, self.centres)
        # The cap keeps clear of subnormal numbers, which are slow.
        np.minimum(distances, 20, out=distances)
        return np.exp(np.negative(distances, out=distances), out=distances)
