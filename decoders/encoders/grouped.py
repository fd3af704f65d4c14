"""An encoder whose states are groups of another's."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from decoders.encoders.base import Encoder
from decoders.encoders.table import ContextTable


@dataclass(frozen=True, eq=False)
class Grouped(Encoder):
    """`shares` is (S, K): how far each state of `base` belongs to each group."""

    kind: ClassVar[str] = "groups"

    base: Encoder
    shares: np.ndarray

    def __post_init__(self) -> None:
        is_sound = self.shares.ndim == 2 and len(self.shares) == self.base.n_states
        if not (is_sound and self.shares.min() >= 0 and np.allclose(self.shares.sum(axis=1), 1)):
            raise ValueError("the groups do not fit the states")

    @property
    def n_states(self) -> int:
        return self.shares.shape[1]

    def predict_proba(self, observations: Any) -> np.ndarray:
        return self.base.predict_proba(observations) @ self.shares

    def unseen(self, observations: Any) -> np.ndarray:
        return self.base.unseen(observations)

    def to_tree(self) -> dict[str, Any]:
        return {"base": (self.base.kind, self.base.to_tree()), "shares": self.shares}


def grouped(encoder: Encoder, shares: np.ndarray) -> Encoder:
    """The encoder of groups of states. A table stays a table."""
    if not isinstance(encoder, ContextTable):
        return Grouped(encoder, shares)
    parts: Any = {
        "posterior": (encoder.posterior @ shares.astype(np.float32)).clip(0, 1),
        "prior": encoder.prior @ shares,
    }
    if fallback := getattr(encoder, "fallback", None):
        parts["fallback"] = Grouped(fallback, shares)
    return replace(encoder, **parts)
