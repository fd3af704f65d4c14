"""The observation that stands for all the rare ones."""

from dataclasses import dataclass

import numpy as np

from decoders.data import batches
from decoders.data.batches import Batch


@dataclass(frozen=True)
class Placeholder:
    """One more observation, of the same form as the real ones: a text, or a number."""

    text: str
    number: int

    def marks(self, batch: Batch) -> np.ndarray:
        """Which rows are the placeholder."""
        first = batches.leaves(batch)[0]
        first = first[(slice(None), *[0] * (first.ndim - 1))]
        if first.dtype == object:  # numbers turn into text when they are joined with it
            return (first == self.text) | (first == str(self.number))
        return first == np.int64(self.number)

    def put(self, batch: Batch, rows: np.ndarray) -> Batch:
        """A copy of the batch, with the placeholder in the rows whose flag is set."""
        if self.marks(batch)[~rows].any():
            raise ValueError(f"the observations {self.text} and {self.number} are reserved")

        def fill(part: np.ndarray) -> np.ndarray:
            kind = {"O": object, "f": float}.get(part.dtype.kind, np.int64)
            part = part.astype(kind)
            part[rows] = self.text if kind is object else self.number
            return part

        return batches.apply(fill, batch)


RARE = Placeholder("⟨rare⟩", 1 - 2**53)  # which a float holds exactly
