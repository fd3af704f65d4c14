"""Observations that stand for others: the end of an episode that was not logged, and rare ones."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class Placeholder:
    """One more observation, of the same form as the real ones and unlike all of them.

    Among ids it is a constant, so that counts made apart can be merged. Among measurements a
    constant would be either too close to tell apart or too far to whiten, so it lies beside them.
    """

    text: str
    number: int

    def marker(self, form: Batch) -> Batch:
        """A batch of the constant alone, which holds the place until all the data is seen."""

        def constant(part: np.ndarray) -> np.ndarray:
            if part.dtype == object:
                return np.full((1, *part.shape[1:]), self.text, object)
            kind = np.result_type(part, np.float32) if part.dtype.kind == "f" else np.int64
            return np.full((1, *part.shape[1:]), self.number, kind)

        return batches.apply(constant, form)

    def marks(self, batch: Batch) -> np.ndarray:
        """Which rows are the constant. Among ids, those are all the placeholders."""
        first = batches.leaves(batch)[0]
        while first.ndim > 1:
            first = first[:, 0]
        if first.dtype == object:  # numbers turn into text when they are joined with it
            return (first == self.text) | (first == str(self.number))
        return first == np.int64(self.number)

    def require_absent(self, real: Batch) -> None:
        if self.marks(real).any():
            raise ValueError(f"the observations {self.text} and {self.number} are reserved")

    def put(self, batch: Batch, rows: np.ndarray) -> Batch:
        """A copy of the batch, with the placeholder in the rows whose flag is set."""
        real = batches.take(batch, ~rows)
        self.require_absent(real)
        if isinstance(real, np.ndarray) and real.ndim == 1 and _are_ids(real):
            ids = Vocabulary.encode(real)[0].values
            batch = batches.as_text(batch) if ids.dtype == object else batch.astype(np.int64)
            return np.where(rows, self.marker(batch), batch)

        def fill(whole: np.ndarray, known: np.ndarray) -> np.ndarray:
            value = self._beside(known)
            whole = whole.astype(np.result_type(whole, value))
            whole[rows] = value
            return whole

        return batches.apply(fill, batch, real)

    def _beside(self, part: np.ndarray) -> np.ndarray:
        if part.dtype != object:
            return _outside(part).reshape(part.shape[1:])
        text = self.text if _are_ids(part) else str(_outside(part.astype(float))[0])
        return np.array(text, object)


END = Placeholder("⟨end⟩", -(2**53))  # which every float type that we hold keeps exact
RARE = Placeholder("⟨rare⟩", 1 - 2**53)


def _are_ids(part: np.ndarray) -> bool:
    """Whether single values name things. A lone column of decimals in a CSV file is text too."""
    if part.dtype != object:
        return part.dtype.kind != "f" or bool(np.all(part == np.round(part)))
    with suppress(ValueError):
        return not np.isfinite(values := part.astype(float)).all() or _are_ids(values)
    return True


def _outside(part: np.ndarray) -> np.ndarray:
    """The middle of the data, but a whole range beyond it in the coordinate that varies least."""
    flat = part.reshape(len(part), -1)
    low, high = flat.min(axis=0).astype(float), flat.max(axis=0).astype(float)
    spread = high - low
    at = int(spread.argmin())
    point = low + spread / 2
    if np.all(low % 1 == 0) and np.all(high % 1 == 0):
        point = np.floor(point)
    # The last term keeps the step from being rounded away.
    point[at] = high[at] + max(spread[at] or spread.max() or 1, np.floor(abs(high[at]) / 1e6))
    if part.dtype.kind == "f":
        return point.astype(part.dtype)
    if low.min() >= 0 and high.max() <= 255:  # pixels stay bytes, if that leaves a point free
        pixels = np.minimum(point, 255).astype(np.uint8)
        if not (flat[flat[:, at] == pixels[at]] == pixels).all(axis=1).any():
            return pixels
    kind = np.uint8 if part.dtype == bool else part.dtype
    if point[at] >= np.iinfo(kind).max and part.itemsize == 8:  # hashes, which leave much room
        point[at] = low[at] + spread[at] / 2
    return point.astype(kind if point[at] <= np.iinfo(kind).max else np.int64)
