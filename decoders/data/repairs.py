"""Mend measurements: fill in missing and wild cells, and even out skewed columns."""

from typing import NamedTuple

import numpy as np

from decoders.support.chunking import chunks

SAMPLE_ROWS, SAMPLE_NUMBERS = 10_000, 4_000_000
TAIL = 0.02  # of a column on each side, which does not count for its range
# A cell is wild this many ranges out, in units of how far out a row's furthest cell usually is.
WILD = 10
WIDEST = 512  # wider vectors are filled with the mean, without regard to their other cells
ROUNDS = 12


class Repair(NamedTuple):
    """What the usual values of some vectors are. Each array has an entry for each column.

    Attributes:
        low, high: Cells outside these count as missing.
        unit: For a skewed column, the size above which its logarithm is taken. Otherwise 0.
        mean, deviation, precision: A Gaussian fit of the `evened` vectors. The precision is that
            of standardised columns, and empty for wide vectors.
    """

    low: np.ndarray
    high: np.ndarray
    unit: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    precision: np.ndarray

    @staticmethod
    def sample(n_rows: int, width: int) -> np.ndarray:
        """The rows to learn from."""
        size = min(SAMPLE_ROWS, max(SAMPLE_NUMBERS // max(width, 1), 200))
        return np.sort(np.random.default_rng(0).permutation(n_rows)[:size])

    @classmethod
    def of(cls, vectors: np.ndarray, *, evens: bool = True) -> "Repair":
        """Learn from a `sample` of (N, d) vectors. NaN is missing; `evens` allows logarithms."""
        vectors = vectors[cls.sample(*vectors.shape)]
        x = np.where(np.isnan(vectors).all(axis=0), 0, vectors.astype(float))
        ordered, known = np.sort(x, axis=0), np.sum(~np.isnan(x), axis=0) - 1
        places = np.outer([TAIL, 0.5, 1 - TAIL], known).round().astype(int)
        bottom, median, top = np.take_along_axis(ordered, places, 0)
        distance = np.nan_to_num(np.abs(x - median))
        # A column that is nearly always the same, such as a flag, is measured by its least change.
        span = np.where(top > bottom, top - bottom, np.where(distance > 0, distance, np.inf).min(0))
        reach = WILD * span * max(np.median((distance / span).max(axis=1)), 1)
        tame = np.where(distance <= reach, np.where(np.isnan(x), median, x), median)
        unit = np.where(bottom > 0, bottom, np.where(tame > 0, tame, np.inf).min(axis=0))
        is_skewed = (bottom >= 0) & (top > 4 * unit) & evens
        some = tame[:, is_skewed]
        is_skewed[is_skewed] = 2 * _skew(np.arcsinh(some / unit[is_skewed])) + 0.5 < _skew(some)
        low = np.where(is_skewed, -unit, median - reach)
        blank = np.zeros((0, 0))
        repair = cls(low, median + reach, np.where(is_skewed, unit, 0), median, span, blank)
        even = repair._evened(tame)
        for _ in range(3 if np.any(tame != x) else 1):  # each fit fills the cells for the next
            mean, deviation = (
                even.mean(axis=0),
                np.where(np.ptp(even, axis=0) > 0, even.std(axis=0), 1),
            )
            repair = repair._replace(mean=mean, deviation=deviation)
            if len(mean) <= WIDEST:
                standard = (even - mean) / deviation
                ridge = 1e-3 * np.eye(len(mean))
                repair = repair._replace(
                    precision=np.linalg.inv(standard.T @ standard / len(x) + ridge)
                )
            even = repair(x)
        return repair

    def fits(self, width: int) -> bool:
        """Whether it is a sound repair of vectors this wide."""
        has_shapes = all(part.shape == (width,) for part in self[:5])
        if not (has_shapes and self.precision.shape in ((0, 0), (width, width))):
            return False
        is_finite = all(np.isfinite(part).all() for part in self[2:])
        return bool(is_finite and np.all((self.low <= self.high) & (self.deviation > 0)))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """The vectors with skewed columns evened out, and with each bad cell at its expectation."""
        is_bad = ~((vectors >= self.low) & (vectors <= self.high))
        if not (len(rows := np.flatnonzero(is_bad.any(axis=1))) or self.unit.any()):
            return vectors
        even = self._evened(vectors)
        for part in (rows[some] for some in chunks(len(rows), len(self.mean))):
            standard = np.where(is_bad[part], 0, (even[part] - self.mean) / self.deviation)
            if self.precision.size:
                standard = _likeliest(standard, is_bad[part], self.precision)
            even[part] = np.where(is_bad[part], self.mean + self.deviation * standard, even[part])
        return even

    def filled(self, vectors: np.ndarray) -> np.ndarray:
        """The vectors in their own units, with only the missing cells filled in."""
        even = self(vectors) * 1.0
        even[:, self.unit > 0] = np.sinh(even[:, self.unit > 0]) * self.unit[self.unit > 0]
        return np.where(np.isnan(vectors), even, vectors).astype(vectors.dtype)

    def _evened(self, vectors: np.ndarray) -> np.ndarray:
        even, skewed = vectors.astype(float), self.unit > 0
        even[:, skewed] = np.arcsinh(even[:, skewed] / self.unit[skewed])
        return even


def _skew(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    centred /= centred.std(axis=0) + 1e-300
    return np.abs(np.mean(centred**2 * centred, axis=0))


def _likeliest(standard: np.ndarray, is_free: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Minimise each row's xᵀPx over its free cells, by conjugate gradients."""
    direction = residual = -(standard @ precision) * is_free
    for _ in range(min(is_free.sum(axis=1).max(), ROUNDS)):
        image, before = (
            (direction @ precision) * is_free,
            np.sum(residual**2, 1, keepdims=True) + 1e-30,
        )
        length = before / (np.sum(direction * image, 1, keepdims=True) + 1e-20)
        standard, residual = standard + length * direction, residual - length * image
        direction = residual + np.sum(residual**2, 1, keepdims=True) / before * direction
    return standard
