"""The policy that `plan` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bmdp_gym.agents.interaction import check_step
from bmdp_gym.agents.rewards import Rewards
from decoders import CompleteMap, StateMap
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.vocabulary import UNSEEN, Vocabulary


@dataclass(frozen=True, eq=False)
class ContextChoices:
    """The number of the action for each logged context at each step, as (n, steps)."""

    contexts: Vocabulary
    choices: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class PlannedPolicy:
    """Takes the action that is best on average over the states that an observation may be in.

    Attributes:
        abstraction: The state map that the plan was given.
        actions: The action behind each index of `q`.
        q: What the plan on states counts on, as (steps, S, A). It leaves out the part of the
            step's own reward that goes by observation.
        horizon: None if the policy is the same at every step. `q` then has one.
        by_context: The choices for logged contexts, where they matter beyond their states.
    """

    abstraction: StateMap
    actions: list[Any]
    q: np.ndarray
    rewards: Rewards
    horizon: int | None
    by_context: ContextChoices | None
    state_map: CompleteMap
    origin: Any
    _choices_of_id: dict[Any, np.ndarray] = field(default_factory=dict)

    def __call__(self, observation: Any, step: int | None = None) -> Any:
        step = self._row(step)
        if not isinstance(observation, int | str | np.integer):
            batch = batches.as_batch([observation])
            return self.actions[self.choices(batch, slice(step, step + 1))[0, 0]]
        if (choices := self._choices_of_id.get(observation)) is None:
            choices = self.choices(batches.as_batch([observation]))[0]
            self._choices_of_id[observation] = choices
        return self.actions[choices[step]]

    def act(self, observations: Any, step: int | None = None) -> Batch:
        """The action for each observation of a batch."""
        row = self._row(step)
        choices = self.choices(batches.as_batch(observations), slice(row, row + 1))
        return batches.take(batches.as_batch(self.actions), choices[:, 0])

    def choices(self, observations: Batch, steps: slice = slice(None)) -> np.ndarray:
        """The index into `actions` for each observation of a batch and each step."""
        beliefs = self.state_map.predict_proba(observations)
        values = beliefs @ self.q[steps]
        if self.rewards.by_observation is not None:
            values += self.rewards.by_observation(observations)
        choices = values.argmax(axis=2).T.astype(np.int16)
        if self.by_context is not None:
            context = self.by_context.contexts.lookup(observations)
            logged = context != UNSEEN
            choices[logged] = self.by_context.choices[context[logged], steps]
        return choices

    def _row(self, step: int | None) -> int:
        if self.horizon is None:
            return 0
        if step is None:
            raise ValueError("a plan with a horizon takes (observation, step)")
        check_step(step, self.horizon)
        return step

    def __repr__(self) -> str:
        steps = "any number of" if self.horizon is None else self.horizon
        return "<Plan: {} steps, {} states, {} actions>".format(steps, *self.q.shape[1:])
