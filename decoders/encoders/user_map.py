"""The encoder of a user's state map."""

from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.encoders.base import Encoder, StateMap
from decoders.support.checks import whole_number


class UserMap(Encoder):
    """A user's state map, with its answers checked and its optional parts filled in.

    The number of states is `n_states`, or else what the map says, or else as many as it gives
    to the `observations`, and at least `fewest`.
    """

    kind: ClassVar[str] = "a user's map"

    def __init__(
        self,
        state_map: Any,
        n_states: int | None = None,
        observations: Batch | None = None,
        fewest: int = 1,
    ) -> None:
        if not isinstance(state_map, StateMap) or isinstance(state_map, type):
            raise ValueError(
                "expected a state map: an Abstraction, its path, or a fitted object with a "
                f"predict method, not {type(state_map).__name__}"
            )
        self.state_map: Any = state_map
        self.name = type(state_map).__name__
        n_states = n_states or _stated_size(state_map)
        if n_states is None and observations is not None:
            states = streaming.mapped(self._states, observations)
            n_states = max(int(states.max(initial=0)) + 1, fewest)
        if n_states is None:
            raise ValueError(
                f"this {self.name} does not say how many states it has: give it an n_states "
                "attribute, or use decoders.assess(source, state_map) in its place"
            )
        self._n_states = whole_number("the state map's n_states", n_states)

    @property
    def n_states(self) -> int:
        return self._n_states

    def predict(self, observations: Any) -> np.ndarray:
        states = streaming.mapped(self._states, batches.as_batch(observations))
        if states.max(initial=0) >= self.n_states:
            raise ValueError(
                f"{self.name}.predict returned the state {states.max():,}, but it has "
                f"{self.n_states:,} states, counted from 0"
            )
        return states

    def predict_proba(self, observations: Any) -> np.ndarray:
        batch = batches.as_batch(observations)
        states = self.predict(batch)
        proba = np.equal.outer(states, np.arange(self.n_states)).astype(float)
        if len(states) and hasattr(self.state_map, "predict_proba"):
            stated = self._stated_proba(batch)
            agrees = stated.argmax(axis=1) == states  # `predict` has the last word
            proba[agrees] = stated[agrees]
        return proba

    def unseen(self, observations: Any) -> np.ndarray:
        batch = batches.as_batch(observations)
        if hasattr(self.state_map, "unseen"):
            return self._ask("unseen", batch).astype(bool)
        return np.zeros(batches.length(batch), bool)

    def to_tree(self) -> dict[str, Any]:
        raise ValueError(
            f"a {self.name} cannot be saved, since a file of ours never holds code: store it with "
            "its own library, and get the abstraction back with decoders.assess(source, state_map)"
        )

    def _ask(self, name: str, batch: Batch) -> np.ndarray:
        """The answer of one of the map's methods.

        Ids are flat, and a scikit-learn model that refuses them so gets a column. Nothing else
        tells which it wants: a pipeline may begin with a step for flat text, or reshape by itself.
        """
        method = getattr(self.state_map, name)
        if hasattr(self.state_map, "get_params") and getattr(batch, "ndim", None) == 1:
            with suppress(Exception):
                if (answer := np.asarray(method(batch))).shape[:1] == batch.shape:
                    return answer
            batch = batch[:, None]
        return np.asarray(method(batch))

    def _states(self, batch: Batch) -> np.ndarray:
        size = batches.length(batch)
        states = self._ask("predict", batch) if size else np.empty(0, int)
        fault = None
        if states.shape != (size,):
            fault = f"the shape {states.shape} for {size:,} observations"
        elif states.dtype.kind not in "biuf":
            fault = f"values such as {states.tolist()[0]!r}"
        elif (fractions := states[~(np.abs(states) < 2**53) | (states != states // 1)]).size:
            fault = f"fractions or other non-integers, such as {fractions[0]}"
        elif states.min(initial=0) < 0:
            fault = f"negative states, such as {states.min()}"
        if fault:
            raise ValueError(
                f"{self.name}.predict must return one integer from 0 for each observation, "
                f"but returned {fault}"
            )
        return states.astype(np.int64)

    def _stated_proba(self, batch: Batch) -> np.ndarray:
        stated = self._ask("predict_proba", batch).astype(float)
        # scikit-learn has a column only for each class that it was shown.
        columns = np.asarray(getattr(self.state_map, "classes_", range(stated.shape[-1])), int)
        if (
            stated.shape != (batches.length(batch), len(columns))
            or columns.max() >= self.n_states
            or not (stated.min() >= 0 and np.allclose(stated.sum(axis=1), 1, atol=1e-3))
        ):
            raise ValueError(
                f"{self.name}.predict_proba must return {self.n_states:,} probabilities that sum "
                f"to 1 for each observation; it returned other values, of shape {stated.shape}"
            )
        proba = np.zeros((len(stated), self.n_states))
        proba[:, columns] = stated / stated.sum(axis=1, keepdims=True)
        return proba


def _stated_size(state_map: Any) -> int | None:
    """`n_states`, or the number of classes, clusters or components of a scikit-learn model."""
    match state_map:
        case object(abstraction_=fitted):
            return _stated_size(fitted)
        case object(n_states=size) if size is not None:
            return size
        case object(steps=[*_, (_, last)]):
            return _stated_size(last)
        case object(best_estimator_=best):
            return _stated_size(best)
        case object(classes_=np.ndarray() as classes) if classes.dtype.kind in "biuf":
            return int(classes.max()) + 1
        case object(cluster_centers_=centres) | object(means_=centres):
            return len(centres)
    return None
