"""The part of an abstraction that maps observations to states."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from decoders.data.vocabulary import UNSEEN, Vocabulary


class Classifier(Protocol):
    """`kind` names the class in saved files; `to_tree` gives the arguments of its `from_tree`."""

    kind: ClassVar[str]

    @property
    def n_states(self) -> int: ...

    def predict_proba(self, observations: Any) -> np.ndarray: ...

    def unseen(self, observations: Any) -> np.ndarray: ...

    def to_tree(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class ContextTable:
    """For observations that repeat: the posterior (n, S) and the visits (n,) of each one."""

    kind: ClassVar[str] = "contexts"

    contexts: Vocabulary
    posterior: np.ndarray
    visits: np.ndarray
    prior: np.ndarray

    def __post_init__(self) -> None:
        shape = len(self.contexts), len(self.prior)
        if self.posterior.shape != shape or self.visits.shape != shape[:1] or 0 in shape:
            raise ValueError("the contexts and their probabilities differ in number")
        if not (self.posterior.min() >= 0 and self.posterior.max() <= 1):
            raise ValueError("the probabilities of the contexts are outside [0, 1]")

    @property
    def n_states(self) -> int:
        return len(self.prior)

    def predict_proba(self, observations: Any) -> np.ndarray:
        context = self.contexts.lookup(observations)
        proba = self.posterior[context].astype(float)
        proba[context == UNSEEN] = self.prior
        proba /= proba.sum(axis=1, keepdims=True)
        return proba

    def unseen(self, observations: Any) -> np.ndarray:
        return self.contexts.lookup(observations) == UNSEEN

    def to_tree(self) -> dict[str, Any]:
        return {
            "contexts": self.contexts.values,
            "posterior": self.posterior,
            "visits": self.visits,
            "prior": self.prior,
        }

    @classmethod
    def from_tree(cls, contexts: Any, **arrays: np.ndarray) -> "ContextTable":
        return cls(Vocabulary(contexts), **arrays)
