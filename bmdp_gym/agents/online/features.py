"""Feature maps φ(observation, action) for `LSVIUCB`."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from bmdp_gym.agents.online.interaction import key_of
from bmdp_gym.support import checks
from bmdp_gym.support.q_classes import Features
from decoders import CompleteMap, as_state_map


class StateFeatures:
    """φ(x, a) = e_(f(x), a), of length S·A: with these a block MDP is a linear one.

    `states` is a state map, the path of one, or a `Discrete` space whose observations are the
    states. With `soft`, the probabilities of the states take the place of the most probable one.
    """

    def __init__(self, states: Any, action_space: gym.Space, *, soft: bool = False) -> None:
        if not isinstance(action_space, gym.spaces.Discrete):
            raise ValueError(f"state features need Discrete actions, not {action_space}")
        self.states: gym.spaces.Discrete | CompleteMap
        if isinstance(states, gym.spaces.Discrete):
            self.states, self.n_states = states, int(states.n)
        elif isinstance(states, gym.Space):
            raise ValueError(f"observations in {states} are not states: give an abstraction")
        else:
            self.states = as_state_map(states)
            self.n_states = self.states.n_states
        self.action_space, self.soft = action_space, soft

    def __call__(self, observation: Any, action: int) -> np.ndarray:
        return self.of_all_actions(observation)[index_in(self.action_space, action)]

    def of_all_actions(self, observation: Any) -> np.ndarray:
        """`(A, S·A)`, for the price of decoding the observation once."""
        weights = np.zeros(self.n_states)
        if isinstance(self.states, gym.spaces.Discrete):
            weights[index_in(self.states, observation)] = 1
        elif self.soft:
            weights = self.states.predict_proba([observation])[0]
        else:
            weights[self.states.predict([observation])[0]] = 1
        actions = np.eye(self.action_space.n)
        return (weights[:, None] * actions[:, None]).reshape(len(actions), -1)


def index_in(space: gym.spaces.Discrete, value: Any) -> int:
    if not space.start <= value < space.start + space.n:
        raise ValueError(f"{value} is not in {space}")
    return int(value - space.start)


class Context(NamedTuple):
    """The features of all actions at one observation, less the coordinates that are all zero."""

    columns: np.ndarray
    matrix: np.ndarray


class Featurizer:
    """Calls a user's feature map, checks the result, and remembers it if observations repeat."""

    def __init__(self, features: Features, actions: range, *, remember: bool) -> None:
        self.features, self.actions = features, actions
        self.dimension = 0  # until the first call
        self._known: dict[Hashable, Context] | None = {} if remember else None

    def __call__(self, observation: Any) -> Context:
        if self._known is None:
            return self._compute(observation)
        if (context := self._known.get(key := key_of(observation))) is None:
            context = self._known[key] = self._compute(observation)
        return context

    def _compute(self, observation: Any) -> Context:
        if isinstance(self.features, StateFeatures):
            rows = self.features.of_all_actions(observation)
            if len(rows) != len(self.actions):
                raise ValueError(
                    f"the features are for {len(rows)} actions, not {len(self.actions)}"
                )
            self.dimension = rows.shape[1]
        else:
            rows = np.array([self._checked(self.features(observation, a)) for a in self.actions])
        columns = np.flatnonzero(rows.any(axis=0))
        return Context(columns, rows[:, columns])

    def _checked(self, vector: Any) -> np.ndarray:
        vector = checks.finite_array("features(observation, action)", vector)
        self.dimension = self.dimension or vector.size
        if vector.shape != (self.dimension,) or not vector.size:
            wanted = f" of length {self.dimension}, as before" if vector.ndim == 1 else ""
            raise ValueError(
                f"features(observation, action) must give one vector{wanted}, "
                f"but gave the shape {vector.shape}"
            )
        return vector
