"""From whitened observations to the probabilities of the states."""

from typing import NamedTuple

import numpy as np

from decoders.encoders.radial import RadialBasis
from decoders.support.chunking import chunks

# A regression of labels is noisy near zero, so it can say no more than "below about this".
FLOOR = 0.01


class Scorer(NamedTuple):
    """A linear map of the features. It gives log-odds or, with radial bases, rough probabilities.

    The probabilities are raised to the power `sharpness`, which calibrates them. With
    `continuous`, the states are cells of a continuous one, and the map always gives log-odds.
    """

    weights: np.ndarray
    bias: np.ndarray
    radial: tuple[RadialBasis, ...] = ()
    sharpness: float = 1.0
    continuous: bool = False

    def __call__(self, white: np.ndarray) -> np.ndarray:
        proba = np.empty((len(white), len(self.bias)), np.float32)
        for rows in chunks(len(white), max(len(self.weights), 1)):
            proba[rows] = softmax(
                self.log_odds(features_of(white[rows], self.radial)), self.sharpness
            )
        return proba

    def log_odds(self, features: np.ndarray) -> np.ndarray:
        scores = features @ self.weights + self.bias
        return np.log(np.maximum(scores, FLOOR)) if self.radial and not self.continuous else scores


def features_of(white: np.ndarray, radial: tuple[RadialBasis, ...]) -> np.ndarray:
    return np.hstack([white, *(basis(white) for basis in radial)]) if radial else white


def softmax(log_odds: np.ndarray, sharpness: float = 1.0) -> np.ndarray:
    # NumPy reduces a short last axis slowly, so the states go first.
    scores = np.multiply(log_odds.T, sharpness, order="C", dtype=log_odds.dtype)
    scores -= scores.max(axis=0)
    np.exp(np.maximum(scores, -40, out=scores), out=scores)
    scores /= scores.sum(axis=0)
    return scores.T
