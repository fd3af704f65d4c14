"""Finite classes of Q functions, for `BiLinUCB` and for Bellman rank."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmdp_gym.agents.features import Features
from bmdp_gym.agents.rewards import takes
from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks

# From the numbers of M members, N observations and a step, to their values as (M, N, A).
Evaluate = Callable[[np.ndarray, list[Any], int], np.ndarray]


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
        if not functions or not all(callable(q) and takes(q, 2) for q in functions):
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
    def from_models(cls, models: Iterable[BlockMDP], horizon: int) -> "QClass":
        """The optimal Q function of each candidate model, over its contexts."""
        tables = []
        for model in models:
            if not isinstance(model, BlockMDP) or not model.has_contexts:
                raise ValueError("each candidate must be a BlockMDP whose observations are ids")
            tables.append(model.optimal_q(horizon)[:, model.decoding])
        return cls.from_tables(tables)

    @classmethod
    def from_decoders(cls, decoders: Iterable[Any], tables: Any) -> "QClass":
        """Every pair of a candidate decoder and a table `(horizon, states, actions)`.

        A decoder is an `Abstraction`, a function of one observation, or an array with the state
        of each context. With M tables, decoder i and table j make the function number i·M + j.
        """
        tables = checked_tables("the Q tables", tables, "states")
        if not (decoders := list(decoders)):
            raise ValueError("there are no candidate decoders")
        return cls(len(decoders) * len(tables), tables.shape[1], Decoded(decoders, tables))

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
    decoders: list[Any]
    tables: np.ndarray

    def __call__(self, members: np.ndarray, observations: list[Any], step: int) -> np.ndarray:
        decoder, table = np.divmod(members, len(self.tables))
        needed, position = np.unique(decoder, return_inverse=True)
        states = np.stack([self._states(self.decoders[i], observations) for i in needed])
        return self.tables[table[:, None], step, states[position]]

    def _states(self, decoder: Any, observations: list[Any]) -> np.ndarray:
        if hasattr(decoder, "predict"):
            states = decoder.predict(observations)
        elif callable(decoder):
            states = [decoder(observation) for observation in observations]
        else:
            rows = as_rows(observations, len(decoder), "for these decoders, the observations")
            states = np.asarray(decoder)[rows]
        return as_rows(states, self.tables.shape[2], "the states that a decoder gives")
