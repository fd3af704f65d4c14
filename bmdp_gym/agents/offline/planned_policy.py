"""The policy that `plan` returns."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bmdp_gym.agents.offline.context_states import history_of, plain
from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.rewards import Rewards
from bmdp_gym.agents.online.interaction import check_step
from decoders import Abstraction, CompleteMap, StateMap
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.vocabulary import UNSEEN, Vocabulary
from decoders.data.windows import first_windows, next_windows


@dataclass(frozen=True, eq=False)
class ContextChoices:
    """The number of the action for each logged context at each step, as (n, steps)."""

    contexts: Vocabulary
    choices: np.ndarray


@dataclass(frozen=True)
class Origin:
    """The fingerprint of the data that a plan was made from, and how to make it again."""

    data: Hashable = None
    replan: Callable[[DecodedLog], "PlannedPolicy"] | None = None
    holds_code: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        # A user's reward function may be a lambda, which must not stop a plan being pickled.
        return Origin, (self.data, None if self.holds_code else self.replan)


@dataclass
class Memory:
    """The windows of the episodes under way, and the numbers of their last actions."""

    windows: Batch = None
    taken: np.ndarray | None = None
    next_step: int = 0

    def advance(self, observations: Batch, step: int | None, length: int) -> Batch:
        if step == 0:
            self.windows = first_windows(observations, length)
        elif step == self.next_step:
            self.windows = next_windows(self.windows, self.taken, observations)
        else:
            raise ValueError(
                f"this plan remembers {length} observations, so it takes an episode's steps in "
                f"order: expected step 0 or {self.next_step}, got {step}"
            )
        self.next_step = step + 1
        return self.windows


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
    origin: Origin = Origin()
    _choices_of_id: dict[Any, np.ndarray] = field(default_factory=dict)
    _memory: Memory = field(default_factory=Memory)

    def __call__(self, observation: Any, step: int | None = None) -> Any:
        if self.history > 1 or not isinstance(observation, int | str | np.integer):
            return self.actions[self._choose([observation], step)[0]]
        if (choices := self._choices_of_id.get(observation)) is None:
            choices = self.choices(batches.as_batch([observation]))[0]
            self._choices_of_id[observation] = choices
        return self.actions[choices[self._row(step)]]

    def act(self, observations: Any, step: int | None = None) -> Batch:
        """The action for each observation of a batch, such as those of episodes side by side."""
        return batches.take(self._action_batch, self._choose(observations, step))

    def choices(self, contexts: Batch, steps: slice = slice(None)) -> np.ndarray:
        """The index into `actions` for each step and each of a batch that the state map takes."""
        values = self.state_map.predict_proba(contexts) @ self.q[steps]
        if self.rewards.by_observation is not None:
            values += self.rewards.by_observation(plain(contexts, self.state_map))
        choices = values.argmax(axis=2).T.astype(np.int16)
        if self.by_context is not None:
            context = self.by_context.contexts.lookup(contexts)
            logged = context != UNSEEN
            choices[logged] = self.by_context.choices[context[logged], steps]
        return choices

    @cached_property
    def history(self) -> int:
        """How many observations it remembers. With several, ask about an episode in order."""
        return history_of(self.state_map)

    @cached_property
    def _action_batch(self) -> Batch:
        return batches.as_batch(self.actions)

    def _choose(self, observations: Any, step: int | None) -> np.ndarray:
        row, contexts = self._row(step), batches.as_batch(observations)
        if not (isinstance(self.state_map, Abstraction) and self.history > 1):
            return self.choices(contexts, slice(row, row + 1))[:, 0]
        windows = self._memory.advance(contexts, step, self.history)
        chosen = self.choices(windows, slice(row, row + 1))[:, 0]
        self._memory.taken = self.state_map.action_indices(batches.take(self._action_batch, chosen))
        return chosen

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
