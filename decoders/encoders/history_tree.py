"""The encoder of windows that files of version 2 hold: states split by questions about the past."""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from decoders.data.batches import Batch
from decoders.data.windows import NO_ACTION, checked_windows, latest
from decoders.encoders.base import Encoder
from decoders.encoders.cells import Projection
from decoders.encoders.table import ContextTable


class Question(NamedTuple):
    """Sends some windows of one state to a new one, by the `subject` of `lag` steps ago.

    The subject is the "state", "action" or "context", which must be among the `values`. Or it is
    the "vector", which with the latest one must score over `threshold` under those weights.
    """

    state: int
    subject: str
    lag: int
    values: np.ndarray
    threshold: float = 0.0

    def answers(self, feature: np.ndarray) -> np.ndarray:
        if self.subject == "vector":
            return feature @ self.values > self.threshold
        return np.isin(feature, self.values)


@dataclass(frozen=True, eq=False)
class HistoryTree(Encoder):
    """Each question adds one state to those of `base`, which maps single observations."""

    kind: ClassVar[str] = "history"

    base: Encoder
    length: int
    questions: tuple[Question, ...] = ()
    projection: Projection | None = None

    @property
    def n_states(self) -> int:
        return self.base.n_states + len(self.questions)

    @property
    def window(self) -> int:
        return self.length

    @property
    def memoryless(self) -> Encoder:
        return self.base

    def predict(self, observations: Any) -> np.ndarray:
        windows = checked_windows(observations, self.length)
        states, feature = self.base.predict(latest(windows)), self.features(windows)
        for new, question in enumerate(self.questions, self.base.n_states):
            if len(rows := np.flatnonzero(states == question.state)):
                states[rows[question.answers(feature(question.subject, question.lag)[rows])]] = new
        return states

    def predict_proba(self, observations: Any) -> np.ndarray:
        return np.equal.outer(self.predict(observations), np.arange(self.n_states)).astype(float)

    def unseen(self, observations: Any) -> np.ndarray:
        return self.base.unseen(latest(checked_windows(observations, self.length)))

    def features(self, windows: Batch) -> Any:
        """A function from a subject and a lag to that part of each window, which it remembers."""

        @cache
        def feature(subject: str, lag: int) -> np.ndarray:
            seen = windows["observations"][lag]
            if subject == "vector":
                assert self.projection is not None
                return (
                    np.hstack([feature(subject, 0), self.projection(seen)])
                    if lag
                    else self.projection(seen)
                )
            if subject == "action":
                return windows["actions"][lag - 1]
            if subject == "context":
                assert isinstance(self.base, ContextTable)
                return self.base.contexts.lookup(seen)
            return np.where(windows["actions"][lag - 1] == NO_ACTION, -1, self.base.predict(seen))

        return feature

    def to_tree(self) -> dict[str, Any]:
        base, projection = (self.base.kind, self.base.to_tree()), self.projection
        return vars(self) | {"base": base, "projection": projection and projection.to_tree()}

    @classmethod
    def from_tree(
        cls, base: Encoder, length: int, questions: Any, projection: Any
    ) -> "HistoryTree":
        projection = projection and Projection.from_tree(projection)
        tree = cls(base, length, tuple(Question(*entry) for entry in questions), projection)
        subjects = tree.subjects()
        if not all((question.subject, question.lag) in subjects for question in tree.questions):
            raise ValueError("a question is about something that windows do not hold")
        return tree

    def subjects(self) -> list[tuple[str, int]]:
        """What can be asked about, with its lag: the simplest first."""
        found = [(subject, lag) for lag in range(1, self.length) for subject in ("state", "action")]
        for subject, is_known in (
            ("context", isinstance(self.base, ContextTable)),
            ("vector", self.projection is not None),
        ):
            found += [(subject, lag) for lag in range(self.length) if is_known]
        return found
