"""Finite classes of Q functions, for `BiLinUCB` and for Bellman rank."""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from bmdp_gym.support import checks
from decoders import StateMap, as_state_map

Features = Callable[[Any, Any], Any]  # φ(observation, action)
Labeller = Callable[[list[Any]], Any]  # from N observations to their states
# From the numbers of M members, N observations and a step, to their values as (M, N, A).
Evaluate = Callable[[np.ndarray, list[Any], int], np.ndarray]


@runtime_checkable
class Candidate(Protocol):
    """A model that may or may not be the true one, such as a `BlockMDP`."""

    @property
    def has_contexts(self) -> bool: ...

    @property
    def decoding(self) -> np.ndarray: ...

    def optimal_q(self, horizon: int) -> np.ndarray: ...


@dataclass(frozen=True, eq=False, repr=False)
class QClass:
    """Numbered functions Q_h(x, ·) that are evaluated together. The class methods build one.

    `horizon` is the number of steps that the functions are for, or None if they do not say.
    """

    size: int
    horizon: int | None
    evaluate: Evaluate

    @classmethod
    def from_tables(cls, tables: Any) -> "QClass":
        """From an array `(functions, horizon, contexts, actions)`, for observations from 0."""
        tables = checked_tables("the Q tables", tables, "contexts")
        return cls(len(tables), tables.shape[1], Tables(tables))

    @classmethod
    def from_functions(cls, functions: Iterable[Callable[[Any, int], Any]]) -> "QClass":
        """From functions `q(observation, step)` that give the value of every action."""
        functions = list(functions)
        if not functions or not all(map(_takes_observation_and_step, functions)):
            raise ValueError(
                "expected Q functions that take (observation, step) and give every action's value"
            )
        return cls(len(functions), None, Functions(functions))

    @classmethod
    def from_features(cls, features: Features, weights: Any, n_actions: int) -> "QClass":
        """Q_h(x, a) = ⟨features(x, a), weights[k, h]⟩, for the actions from 0."""
        weights = checks.finite_array("weights", weights)
        if weights.ndim != 3 or not weights.size:
            raise ValueError(f"weights must be (functions, horizon, features), not {weights.shape}")
        linear = Linear(features, weights, checks.whole_number("n_actions", n_actions))
        return cls(len(weights), weights.shape[1], linear)

    @classmethod
    def from_models(cls, models: Iterable[Candidate], horizon: int) -> "QClass":
        """The optimal Q function of each candidate model, over its contexts."""
        tables = []
        for model in models:
            if not (isinstance(model, Candidate) and model.has_contexts):
                raise ValueError("each candidate must be a BlockMDP whose observations are ids")
            tables.append(model.optimal_q(horizon)[:, model.decoding])
        return cls.from_tables(tables)

    @classmethod
    def from_decoders(cls, decoders: Iterable[Any], tables: Any) -> "QClass":
        """Every pair of a candidate decoder and a table `(horizon, states, actions)`.

        A decoder is a state map, a function of one observation, or an array with the state
        of each context. With M tables, decoder i and table j make the function number i·M + j.
        """
        tables = checked_tables("the Q tables", tables, "states")
        if not (labellers := [_labeller(decoder, tables.shape[2]) for decoder in decoders]):
            raise ValueError("there are no candidate decoders")
        return cls(len(labellers) * len(tables), tables.shape[1], Decoded(labellers, tables))

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"<QClass of {self.size:,} functions>"

    def check_horizon(self, horizon: int) -> None:
        if self.horizon not in (None, horizon):
            raise ValueError(f"the Q functions are for {self.horizon} steps, not {horizon}")

    def values(
        self, members: np.ndarray, observations: list[Any], step: int, n_actions: int
    ) -> np.ndarray:
        """`(members, observations, actions)`."""
        values = self.evaluate(members, observations, step)
        if values.shape != (len(members), len(observations), n_actions):
            raise ValueError(
                f"a Q function must give a value for each of the {n_actions} actions, "
                f"but gave the shape {values.shape[2:]}"
            )
        return values


def as_q_class(q_functions: Any) -> QClass:
    """A `QClass`, a list of functions, or tables."""
    if isinstance(q_functions, QClass):
        return q_functions
    if isinstance(q_functions, Sequence) and any(map(callable, q_functions)):
        return QClass.from_functions(q_functions)
    return QClass.from_tables(q_functions)


def _takes_observation_and_step(function: Any) -> bool:
    try:
        inspect.signature(function).bind("observation", "step")
    except TypeError:
        return False
    return True


def _labeller(decoder: Any, n_states: int) -> Labeller:
    if isinstance(decoder, StateMap | str | os.PathLike):
        return as_state_map(decoder, n_states).predict
    return partial(_one_by_one, decoder) if callable(decoder) else partial(_looked_up, decoder)


def _one_by_one(decoder: Callable[[Any], int], observations: list[Any]) -> list[int]:
    return [decoder(observation) for observation in observations]


def _looked_up(states: Any, observations: list[Any]) -> np.ndarray:
    rows = as_rows(observations, len(states), "for these decoders, the observations")
    return np.asarray(states)[rows]


def checked_tables(name: str, tables: Any, rows: str) -> np.ndarray:
    tables = checks.finite_array(name, tables)
    if tables.ndim != 4 or not tables.size:
        raise ValueError(
            f"{name} must have the shape (functions, horizon, {rows}, actions), not {tables.shape}"
        )
    return tables


def as_rows(values: Any, size: int, what: str) -> np.ndarray:
    rows = np.asarray(values)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= size:
        raise ValueError(f"{what} must be whole numbers from 0 to {size - 1}")
    return rows


@dataclass(frozen=True, eq=False)
class Tables:
    tables: np.ndarray

    def __call__(self, members: np.ndarray, observations: list[Any], step: int) -> np.ndarray:
        rows = as_rows(observations, self.tables.shape[2], "for these Q tables, the observations")
        return self.tables[members[:, None], step, rows]


@dataclass(frozen=True, eq=False)
class Functions:
    functions: list[Callable[[Any, int], Any]]

    def __call__(self, members: np.ndarray, observations: list[Any], step: int) -> np.ndarray:
        values = [[self.functions[k](x, step) for x in observations] for k in members.tolist()]
        return checks.finite_array("what the Q functions give", values)


@dataclass(frozen=True, eq=False)
class Linear:
    features: Features
    weights: np.ndarray
    n_actions: int

    def __call__(self, members: np.ndarray, observations: list[Any], step: int) -> np.ndarray:
        vectors = [self.features(x, a) for x in observations for a in range(self.n_actions)]
        phi = checks.finite_array("the features", vectors, (len(vectors), self.weights.shape[2]))
        return (self.weights[members, step] @ phi.T).reshape(len(members), -1, self.n_actions)


@dataclass(frozen=True, eq=False)
class Decoded:
    labellers: list[Labeller]
    tables: np.ndarray

    def __call__(self, members: np.ndarray, observations: list[Any], step: int) -> np.ndarray:
        decoder, table = np.divmod(members, len(self.tables))
        needed, position = np.unique(decoder, return_inverse=True)
        states = np.stack([self._states(self.labellers[i], observations) for i in needed])
        return self.tables[table[:, None], step, states[position]]

    def _states(self, labeller: Labeller, observations: list[Any]) -> np.ndarray:
        states = labeller(observations)
        return as_rows(states, self.tables.shape[2], "the states that a decoder gives")
