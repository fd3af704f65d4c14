"""An encoder whose states are groups of another's."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from decoders.encoders.base import Encoder
from decoders.encoders.table import ContextTable


@dataclass(frozen=True, eq=False)
class Grouped(Encoder):
    """`groups` gives the group of each state of `base`."""

    kind: ClassVar[str] = "groups"

    base: Encoder
    groups: np.ndarray

    def __post_init__(self) -> None:
        if self.groups.shape != (self.base.n_states,) or self.groups.min() < 0:
            raise ValueError("the groups do not fit the states")

    @property
    def n_states(self) -> int:
        return int(self.groups.max()) + 1

    def predict_proba(self, observations: Any) -> np.ndarray:
        return self.base.predict_proba(observations) @ np.eye(self.n_states)[self.groups]

    def unseen(self, observations: Any) -> np.ndarray:
        return self.base.unseen(observations)

    def to_tree(self) -> dict[str, Any]:
        return {"base": (self.base.kind, self.base.to_tree()), "groups": self.groups}


def grouped(encoder: Encoder, groups: np.ndarray) -> Encoder:
    """The encoder of groups of states. A table stays a table."""
    if not isinstance(encoder, ContextTable):
        return Grouped(encoder, groups)
    members = np.eye(groups.max() + 1, dtype=np.float32)[groups]
    parts: Any = {
        "posterior": (encoder.posterior @ members).clip(0, 1),
        "prior": encoder.prior @ members,
    }
    if fallback := getattr(encoder, "fallback", None):
        parts["fallback"] = Grouped(fallback, groups)
    return replace(encoder, **parts)
