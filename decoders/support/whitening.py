"""Principal components of unit variance, without constant or collinear directions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from decoders.support.chunking import chunks

# Wider vectors are first cut to the leading components of a sample.
WIDEST_EXACT = 2_048
SKETCH_ROWS, SKETCH_NUMBERS, SKETCH_WIDTH = 2_048, 50_000_000, 512
# Coordinates keep their relative scales up to this ratio to the median, since a larger variance
# hints at a signal. Beyond it they are probably in other units.
SCALE_RANGE = 30
LEAST_VARIANCE = 1e-10  # relative to the largest; below it lies rounding error

Reader = Callable[[slice], np.ndarray]


@dataclass(frozen=True, eq=False)
class Whitening:
    """`(x - mean) @ basis` has unit covariance. `spread` is each component's former deviation."""

    mean: np.ndarray
    basis: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, read: Reader, n_rows: int, most: int) -> "Whitening":
        """At most `most` components, largest first, of the rows that `read` gives by slices."""
        first = read(slice(0, 1))[0].astype(float)
        width = len(first)
        sums, squares, fingerprint = np.zeros((3, width))
        rng = np.random.default_rng(0)
        for rows in chunks(n_rows, width):
            shifted = read(rows) - first  # so that a constant coordinate is exactly zero
            sums += shifted.sum(axis=0)
            squares += np.einsum("ij,ij->j", shifted, shifted)
            fingerprint += np.einsum("i,ij->j", rng.normal(size=len(shifted)), shifted)
        mean = first + sums / n_rows
        deviation = np.sqrt(np.maximum(squares / n_rows - (sums / n_rows) ** 2, 0))
        varies = deviation > 1e-14 * np.abs(mean)
        if not varies.any():
            return cls(mean, np.zeros((width, 0)), np.zeros(0))
        typical = np.median(deviation[varies])
        # Flat pictures have many copies of each pixel. One stands for all, with their weight.
        _, distinct, copies = np.unique(fingerprint[varies], return_index=True, return_counts=True)
        order = np.argsort(distinct)
        columns, copies = np.flatnonzero(varies)[distinct[order]], copies[order]
        tamed = np.clip(deviation[columns] / typical, 1 / SCALE_RANGE, SCALE_RANGE)
        scale = np.sqrt(copies) * tamed / deviation[columns]

        def scaled(rows: slice) -> np.ndarray:
            return (read(rows).take(columns, axis=1) - mean[columns]) * scale

        is_wide = len(columns) > WIDEST_EXACT
        sketch = _leading_components(scaled, n_rows, len(columns)) if is_wide else None
        covariance = 0.0
        for rows in chunks(n_rows, width):
            block = scaled(rows) if sketch is None else scaled(rows) @ sketch
            covariance = covariance + block.T @ block
        variance, axes = _eigenpairs(np.asarray(covariance) / n_rows, most)
        axes = axes if sketch is None else sketch @ axes
        basis = np.zeros((width, len(variance)))
        basis[columns] = scale[:, None] * axes / np.sqrt(variance)
        return cls(mean, basis, np.sqrt(variance))

    def apply(self, read: Reader, n_rows: int) -> np.ndarray:
        white = np.empty((n_rows, len(self.spread)), np.float32)
        used = np.flatnonzero(self.basis.any(axis=1))
        mean, basis = self.mean[used], self.basis[used].astype(np.float32)
        for rows in chunks(n_rows, len(self.mean)):
            centred = read(rows).take(used, axis=1) - mean
            np.matmul(centred.astype(np.float32), basis, out=white[rows])
        return white

    def leading(self, count: int) -> "Whitening":
        return Whitening(self.mean, self.basis[:, :count], self.spread[:count])


def _eigenpairs(matrix: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > LEAST_VARIANCE * values[-1])[::-1][:most]
    return values[kept], vectors[:, kept]


def _leading_components(read: Reader, n_rows: int, width: int) -> np.ndarray:
    sample = read(slice(0, n_rows, -(-n_rows // min(SKETCH_ROWS, SKETCH_NUMBERS // width))))
    values, vectors = _eigenpairs(sample @ sample.T, SKETCH_WIDTH)
    return sample.T @ (vectors / np.sqrt(values))
