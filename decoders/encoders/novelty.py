"""Tell observations that are unlike the data from ordinary ones."""

import math
from typing import NamedTuple

import numpy as np

from decoders.support.kmeans import squared_distances


class Region(NamedTuple):
    """The points within a squared distance `reach` of some centre, once they are projected.

    `projection` is a matrix, or a vector that scales each coordinate.
    """

    projection: np.ndarray
    centres: np.ndarray
    reach: float = 0.0

    def fits(self, width: int) -> bool:
        """Whether it is a sound region of vectors this wide."""
        shapes = (width,), (width, self.centres.shape[-1])
        has_shapes = self.centres.ndim == 2 and self.projection.shape in shapes
        return has_shapes and math.isfinite(
            self.distances(np.ones((1, width)))[0] - float(self.reach)
        )

    def project(self, centred: np.ndarray) -> np.ndarray:
        return centred @ self.projection if self.projection.ndim > 1 else centred * self.projection

    def distances(self, centred: np.ndarray) -> np.ndarray:
        return squared_distances(self.project(centred), self.centres).min(axis=1)

    def excess(self, centred: np.ndarray) -> np.ndarray:
        """Each point's distance as a multiple of the reach, so above 1 outside the region."""
        if self.reach <= 0:
            return np.where(self.distances(centred) > self.reach, np.inf, 0)
        return self.distances(centred) / self.reach
