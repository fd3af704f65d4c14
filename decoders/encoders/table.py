"""The encoder of observations that repeat: a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from decoders.data import batches
from decoders.data.counts import Counts
from decoders.data.placeholders import RARE
from decoders.data.vocabulary import UNSEEN, Vocabulary
from decoders.encoders.base import Encoder


@dataclass(frozen=True, eq=False)
class ContextTable(Encoder):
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

    @classmethod
    def of(cls, counts: Counts, posterior: np.ndarray) -> "ContextTable":
        prior = posterior.mean(axis=0, dtype=float)
        return cls(counts.contexts, posterior, counts.visits, prior / prior.sum())

    @classmethod
    def of_labels(cls, counts: Counts, labels: np.ndarray, n_states: int) -> "ContextTable":
        return cls.of(counts, np.eye(n_states, dtype=np.float32)[labels])

    @property
    def n_states(self) -> int:
        return len(self.prior)

    def predict_proba(self, observations: Any) -> np.ndarray:
        context = self.contexts.lookup(observations)
        proba = self.posterior[context].astype(float)
        proba[context == UNSEEN] = self._of_unseen
        proba /= proba.sum(axis=1, keepdims=True)
        return proba

    def unseen(self, observations: Any) -> np.ndarray:
        return self.contexts.lookup(observations) == UNSEEN

    def evidence(self, observations: Any, occupancy: np.ndarray) -> np.ndarray:
        evidence = super().evidence(observations, occupancy)
        if type(self) is ContextTable and self._of_unseen is self.prior:
            evidence[self.unseen(observations)] = 1
        return evidence

    @cached_property
    def _of_unseen(self) -> np.ndarray:
        """Where rare observations were pooled, a new one is one more of those."""
        pooled = np.flatnonzero(RARE.marks(self.contexts.values))
        return self.posterior[pooled[0]] if len(pooled) else self.prior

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


@dataclass(frozen=True, eq=False)
class GeneralisingTable(ContextTable):
    """A table of observations that repeat, and a classifier for those that are not in it."""

    kind: ClassVar[str] = "contexts and vectors"

    fallback: Encoder

    def predict_proba(self, observations: Any) -> np.ndarray:
        batch = batches.as_batch(observations)
        proba, unseen = super().predict_proba(batch), super().unseen(batch)
        if unseen.any():
            proba[unseen] = self.fallback.predict_proba(batches.take(batch, unseen))
        return proba

    def unseen(self, observations: Any) -> np.ndarray:
        batch = batches.as_batch(observations)
        if (unseen := super().unseen(batch)).any():
            unseen[unseen] = self.fallback.unseen(batches.take(batch, unseen))
        return unseen

    def to_tree(self) -> dict[str, Any]:
        return super().to_tree() | {"fallback": (self.fallback.kind, self.fallback.to_tree())}
