"""Encoders of states with memory: hidden states that emit the states of another encoder."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from decoders.data import batches
from decoders.data.windows import NO_ACTION, checked_windows, latest
from decoders.encoders.base import Encoder
from decoders.support.chunking import chunks


@dataclass(frozen=True, eq=False)
class Clones(Encoder):
    """States that only the past tells apart. `predict` is the best guess without it.

    Attributes:
        base: Gives the symbol of a single observation.
        emitted: (K, S), how often each state showed each symbol.
    """

    kind: ClassVar[str] = "clones"

    base: Encoder
    emitted: np.ndarray

    def __post_init__(self) -> None:
        table = self.emitted
        is_sound = table.ndim == 2 and len(table) == self.base.n_states and table.min() >= 0
        if not (is_sound and np.isfinite(table).all() and table.any(0).all() & table.any(1).all()):
            raise ValueError("the states with memory do not fit their symbols")

    @property
    def n_states(self) -> int:
        return self.emitted.shape[1]

    @property
    def memoryless(self) -> Encoder:
        return self.base

    def predict_proba(self, observations: Any) -> np.ndarray:
        shares = self.emitted / self.emitted.sum(axis=1, keepdims=True)
        return self.base.predict_proba(observations) @ shares

    def evidence(self, observations: Any, occupancy: np.ndarray) -> np.ndarray:
        symbols = self.base.evidence(observations, self.emitted.sum(axis=1) / self.emitted.sum())
        return symbols @ (self.emitted / self.emitted.sum(axis=0)).astype(np.float32)

    def unseen(self, observations: Any) -> np.ndarray:
        return self.base.unseen(observations)

    def to_tree(self) -> dict[str, Any]:
        return {"base": (self.base.kind, self.base.to_tree()), "emitted": self.emitted}


@dataclass(frozen=True, eq=False)
class WindowFilter(Encoder):
    """The states of `base`, filtered over a window. The arrays are those of `Dynamics`."""

    kind: ClassVar[str] = "window"

    base: Encoder
    length: int
    transition: np.ndarray
    start: np.ndarray
    prior: np.ndarray

    def __post_init__(self) -> None:
        tables, size = (self.transition, self.start, self.prior), (self.n_states,)
        shapes = self.transition.shape[1:], self.start.shape, self.prior.shape
        is_sound = all(table.min() > 0 and np.allclose(table.sum(axis=-1), 1) for table in tables)
        if not (is_sound and shapes == (2 * size, size, size) and self.length > 1):
            raise ValueError("the model of the windows does not fit their states")

    @property
    def n_states(self) -> int:
        return self.base.n_states

    @property
    def window(self) -> int:
        return self.length

    @property
    def memoryless(self) -> Encoder:
        return self.base.memoryless

    def predict_proba(self, observations: Any) -> np.ndarray:
        from decoders.model.filtering import NONE, Dynamics, Runs, forward  # which loads Numba

        windows = checked_windows(observations, self.length)
        dynamics = Dynamics(self.transition, np.ones((1, 1, 1)), self.start, self.prior)
        proba = np.empty((batches.length(windows), self.n_states))
        for rows in chunks(len(proba), self.n_states * self.length):
            part = batches.take(windows, rows)
            seen = [self.base.evidence(one, self.prior) for one in part["observations"][::-1]]
            taken = np.column_stack([*part["actions"][::-1], np.full(len(seen[0]), NONE)])
            if taken.max() >= len(self.transition):
                raise ValueError("a window holds an action that the abstraction does not know")
            is_start = np.roll(taken == NO_ACTION, 1, axis=1) & (np.arange(self.length) > 0)
            action = np.maximum(taken, NONE).ravel()
            runs = Runs(action, np.full(taken.size, NONE), np.arange(taken.size), is_start.ravel())
            beliefs = forward(
                np.stack(seen, axis=1).reshape(taken.size, -1), runs, dynamics
            ).beliefs
            proba[rows] = beliefs[self.length - 1 :: self.length]
        return proba / proba.sum(axis=1, keepdims=True)

    def unseen(self, observations: Any) -> np.ndarray:
        return self.base.unseen(latest(checked_windows(observations, self.length)))

    def to_tree(self) -> dict[str, Any]:
        return vars(self) | {"base": (self.base.kind, self.base.to_tree())}
