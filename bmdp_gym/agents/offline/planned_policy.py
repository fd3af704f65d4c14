"""The policy that `plan` returns."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bmdp_gym.agents.offline.rewards import KnownReward
from bmdp_gym.support.policies import check_step
from bmdp_gym.support.state_tracking import Tracker
from decoders import CompleteMap, StateMap
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.vocabulary import UNSEEN, Vocabulary


@dataclass(eq=False, repr=False)
class PlannedPolicy:
    """Takes the action that is best on average over the states that an observation may be in.

    Attributes:
        abstraction: The state map that the plan was given. `state_map` is its complete form.
        actions, is_logged: The source's actions as a batch, and which of them the plan may take.
        q: What the plan counts on, as (tables, S, A), less a step's own `reward` if that is known.
        horizon: None if the policy is the same at every step.
        table_of_step: Which table holds at each step.
        by_context: The logged contexts and their choices, (n, tables), if they matter beyond
            their states.
        tracker: Follows the running episodes, if states are tracked.
        planner, origin: How the plan was made, and the signature of its log.
    """

    abstraction: StateMap
    state_map: CompleteMap
    actions: Batch
    is_logged: np.ndarray
    q: np.ndarray
    reward: KnownReward | None
    horizon: int | None
    table_of_step: np.ndarray
    by_context: tuple[Vocabulary, np.ndarray] | None
    tracker: Tracker | None
    planner: Any
    origin: Hashable = None
    _choices_of_id: dict[Any, np.ndarray] = field(default_factory=dict)
    _last: tuple[Batch, int] = (None, -1)

    def __call__(self, observation: Any, step: int | None = None) -> Any:
        """The action for one observation. Steps count from 0."""
        if self.tracker or not isinstance(observation, int | str | np.integer):
            return batches.rows(self.act([observation], step), keep_arrays=True)[0]
        if (choices := self._choices_of_id.get(observation)) is None:
            choices = self._choices_of_id[observation] = self.choose([observation])[0]
        return batches.rows(
            batches.take(self.actions, [choices[self.table(step)]]), keep_arrays=True
        )[0]

    def act(self, observations: Any, step: int | None = None) -> Batch:
        """The action for each observation of a batch, such as those of episodes side by side."""
        tables, beliefs = [self.table(step)], None
        if self.tracker is not None:
            taken, last_step = self._last
            if step not in (0, last_step + 1):
                raise ValueError(
                    "this plan tracks its states, so it takes an episode's steps in order: "
                    f"expected step 0 or {last_step + 1}, got {step}"
                )
            self.tracker.states(batches.as_batch(observations), taken if step else None)
            beliefs = self.tracker.beliefs
        actions = batches.take(self.actions, self.choose(observations, tables, beliefs)[:, 0])
        self._last = actions, step or 0
        return actions

    def choices(self, observations: Any) -> np.ndarray:
        """The index into `actions` for each observation of a batch and each step."""
        return self.choose(observations)[:, self.table_of_step[: self.horizon or 1]]

    def choose(self, observations: Any, tables: Any = slice(None), beliefs: Any = None) -> Any:
        """The index into `actions` for each observation and each of some tables."""
        batch = batches.as_batch(observations)
        beliefs = self.state_map.predict_proba(batch) if beliefs is None else beliefs
        own = np.where(self.is_logged, self.reward(batch, beliefs) if self.reward else 0, -np.inf)
        beliefs = beliefs[:, : self.q.shape[1]]
        choices = np.column_stack([(beliefs @ q + own).argmax(axis=1) for q in self.q[tables]])
        if self.by_context is not None:
            contexts, logged = self.by_context
            context = contexts.lookup(batch)
            choices[context != UNSEEN] = logged[:, tables][context[context != UNSEEN]]
        return choices.astype(np.int16)

    def table(self, step: int | None) -> int:
        """Which table of `q` holds at a step."""
        if self.horizon is None:
            return 0
        if step is None:
            raise ValueError("a plan with a horizon takes (observation, step)")
        check_step(step, self.horizon)
        return self.table_of_step[step]

    def __repr__(self) -> str:
        steps = self.horizon or "any number of"
        return f"<Plan: {steps} steps, {self.q.shape[1]} states, {self.is_logged.sum()} actions>"
