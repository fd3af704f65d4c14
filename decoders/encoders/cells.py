"""An encoder of vectors that splits the states of another by where their observations lie."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.vectors import Layout
from decoders.encoders.base import Encoder
from decoders.support.chunking import chunks
from decoders.support.kmeans import nearest


class Projection(NamedTuple):
    """Observations as a few whitened numbers."""

    layout: Layout
    mean: np.ndarray
    basis: np.ndarray

    def __call__(self, observations: Batch) -> np.ndarray:
        batch = self.layout.conform(observations)
        points = np.empty((batches.length(batch), self.basis.shape[1]), np.float32)
        for rows in chunks(len(points), len(self.mean)):
            points[rows] = (self.layout.vectors(batches.take(batch, rows)) - self.mean) @ self.basis
        return points

    def to_tree(self) -> tuple:
        return self.layout.form, self.layout.categories, self.mean, self.basis

    @classmethod
    def from_tree(cls, tree: tuple) -> "Projection":
        return cls(Layout(*tree[:2]), *tree[2:])


@dataclass(frozen=True, eq=False)
class Cells(Encoder):
    """The probability of a state of `base` goes to the `label` of the nearest cell that it owns."""

    kind: ClassVar[str] = "cells"

    base: Encoder
    projection: Projection
    centres: np.ndarray
    owner: np.ndarray
    label: np.ndarray

    def __post_init__(self) -> None:
        shape = len(self.label), self.projection.basis.shape[1]
        is_owned = np.isin(self.owner, np.arange(self.base.n_states)).all()
        if not (is_owned and self.centres.shape == shape and self.owner.shape == shape[:1]):
            raise ValueError("the cells do not fit the states")

    @property
    def n_states(self) -> int:
        return max(int(self.label.max()) + 1, self.base.n_states)

    def predict_proba(self, observations: Any) -> np.ndarray:
        batch = batches.as_batch(observations)
        points, whole = self.projection(batch), self.base.predict_proba(batch)
        proba = np.pad(whole, ((0, 0), (0, self.n_states - whole.shape[1])))
        for state in np.unique(self.owner):
            own, proba[:, state] = self.owner == state, 0
            label = self.label[own][nearest(points, self.centres[own])]
            proba[np.arange(len(points)), label] = whole[:, state]
        return proba

    def unseen(self, observations: Any) -> np.ndarray:
        return self.base.unseen(observations)

    def to_tree(self) -> dict[str, Any]:
        base = self.base.kind, self.base.to_tree()
        return vars(self) | {"base": base, "projection": self.projection.to_tree()}

    @classmethod
    def from_tree(cls, projection: tuple, **parts: Any) -> "Cells":
        return cls(projection=Projection.from_tree(projection), **parts)
