"""State maps, which give each observation a state, and encoders, which add all that is optional."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.episodes import Episodes
from decoders.data.windows import windowed


@runtime_checkable
class StateMap(Protocol):
    """Anything with `predict`, such as a fitted scikit-learn model.

    It may also have `n_states`, `predict_proba(batch)` of shape (N, S), and `unseen(batch)`,
    which flags the observations that it knows nothing about.
    """

    def predict(self, observations: Any, /) -> Any:
        """The state of each observation of a batch: (N,) integers from 0."""


class Encoder(ABC):
    """A state map with nothing optional, as an `Abstraction` holds it.

    `kind` names the class in saved files, and `to_tree` gives the arguments of its `from_tree`.
    """

    kind: ClassVar[str]

    @property
    def window(self) -> int:
        """How many observations it takes at once. With several, its inputs are windows."""
        return 1

    @property
    def memoryless(self) -> "Encoder":
        """Itself or, if its states depend on the past, the encoder of their symbols."""
        return self

    @property
    @abstractmethod
    def n_states(self) -> int: ...

    @abstractmethod
    def predict_proba(self, observations: Any) -> np.ndarray: ...

    @abstractmethod
    def unseen(self, observations: Any) -> np.ndarray: ...

    @abstractmethod
    def to_tree(self) -> dict[str, Any]: ...

    def predict(self, observations: Any) -> np.ndarray:
        batch = batches.as_batch(observations)
        states = np.empty(batches.length(batch), np.int64)
        for rows, proba in streaming.walk(self.predict_proba, batch, self.n_states):
            states[rows] = proba.argmax(axis=1)
        return states

    def novelty(self, observations: Batch) -> np.ndarray:
        """How unlike the data each observation is: above 1 for those that are `unseen`."""
        return 2.0 * self.unseen(observations)

    def beliefs(self, observations: Batch) -> np.ndarray:
        """`predict_proba` in single precision, with little memory besides."""
        proba = np.empty((batches.length(observations), self.n_states), np.float32)
        for rows, found in streaming.walk(self.predict_proba, observations, self.n_states):
            proba[rows] = found
        return proba

    def evidence(self, observations: Any, occupancy: np.ndarray) -> np.ndarray:
        """p(observation | state) up to a factor in each row, for states of these shares."""
        proba = self.beliefs(batches.as_batch(observations))
        return np.divide(proba, occupancy.astype(np.float32), out=proba)

    def inputs(self, episodes: Episodes, action: np.ndarray) -> Batch:
        """What it takes for each observation of some episodes, given their actions' indices."""
        if self.window == 1:
            return episodes.observations
        return windowed(episodes, action, self.window).observations
