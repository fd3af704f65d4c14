"""If the states are right, nothing else predicts the next state, the outcome or the action."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from decoders.abstraction.context_table import ContextTable
from decoders.abstraction.diagnostics.gains import Gain, chance, entropy, gain, joint
from decoders.abstraction.diagnostics.steps import Steps

# A gain is too small to matter below this share of its target's entropy.
TOLERANCE = 0.01


class Target(NamedTuple):
    """What is predicted, from what, how well the states do it, and the gain that is excused."""

    name: str
    values: np.ndarray
    given: np.ndarray
    coarse: np.ndarray
    limit: float


class Result(NamedTuple):
    predictor: str
    target: Target
    gain: Gain

    @property
    def excess(self) -> float:
        return self.gain.size / self.target.limit


@dataclass(frozen=True, eq=False)
class Sufficiency:
    """The tests on one sample.

    Attributes:
        cell, first_cell: The context or the cell of each step's observation, and of its episode's
            first. None where observations cannot be read as numbers.
        lookalike: For vectors, the state that each step's observation looks most like.
        claimed_error: The share of labels that the method admits to be wrong.
    """

    steps: Steps
    cell: np.ndarray | None
    first_cell: np.ndarray | None
    lookalike: np.ndarray | None
    claimed_error: float

    def observation(self, targets: list[Target]) -> list[Result]:
        predictors = {"The observation": self.cell, "The look of the observation": self.lookalike}
        return self._tested(predictors, targets)

    def history(self, targets: list[Target]) -> list[Result]:
        if (past := self.steps.past) is None:
            return []
        predictors = {
            "The previous step": joint(past.states[past.before], past.action),
            "The state two steps back": past.states[past.long_before],
            "The episode's first state": past.states[past.first],
            "The episode's first observation": self.first_cell,
        }
        return self._tested(predictors, targets)

    def observations_show_history(self) -> bool:
        """Whether the observations of a state differ by where the episode came from."""
        steps, past = self.steps, self.steps.past
        if self.cell is None or past is None:
            return False
        came_from = steps.state, past.states[past.before], past.action
        return gain(self.cell, chance(self.cell, steps.state), came_from, steps.state).size > 0

    def actions_move_the_rest(self) -> bool:
        """Whether actions affect the next observation in a way that its state does not show."""
        steps = self.steps
        assert steps.context is not None and steps.next_context is not None
        given = joint(steps.context, steps.next_state)
        coarse = chance(steps.next_context, given)
        moved = gain(steps.next_context, coarse, (given, steps.action), steps.state)
        return moved.size > TOLERANCE * -np.log(coarse).mean()

    @cached_property
    def effects(self) -> list[Target]:
        steps = self.steps
        named = {"the next state": steps.next_state, "the reward or the ending": steps.outcome}
        return [
            self._target(name, values, steps.action)
            for name, values in named.items()
            if np.ptp(values)
        ]

    @cached_property
    def choices(self) -> list[Target]:
        steps = self.steps
        # A logger may well repeat its last action, which misleads nobody.
        last = np.zeros_like(steps.action) if steps.past is None else steps.past.action
        return [self._target("the action", steps.action, last)]

    def next_observation(self, table: ContextTable) -> Target:
        """Repeats of whole transitions betray states that are too faint to be found."""
        steps = self.steps
        assert steps.next_context is not None
        target = self._target("the next observation", steps.next_state, steps.action)
        if len(steps) < table.visits.sum() / 2:  # a sample says little of any one context
            state_visits = np.bincount(table.posterior.argmax(axis=1), table.visits)
            emission = table.visits[steps.next_context] / state_visits[steps.next_state]
        else:
            emission = chance(steps.next_context, steps.next_state)
        limit = 2 * target.limit - TOLERANCE * np.log(emission).mean()  # two labels can be wrong
        return target._replace(
            values=steps.next_context, coarse=target.coarse * emission, limit=limit
        )

    def _target(self, name: str, values: np.ndarray, known: np.ndarray) -> Target:
        state = self.steps.state
        given = joint(state, known)
        coarse, uncertainty = chance(values, given), entropy(values, known)
        # Wrong labels hide part of the state, by Fano's inequality at most this much, and each
        # nat of it is worth about as much as those that the labels do hold.
        error, shares = self.claimed_error, np.bincount(state) / len(state)
        hidden = entr(error) + entr(1 - error) + error * np.log(max(len(shares) - 1, 1))
        worth = (uncertainty + np.log(coarse).mean()) / max(entr(shares).sum(), 1e-9)
        limit = TOLERANCE * uncertainty + 2 * hidden * worth
        return Target(name, values, given, coarse, max(float(limit), 1e-4))

    def _tested(
        self, predictors: Mapping[str, np.ndarray | None], targets: list[Target]
    ) -> list[Result]:
        return [
            Result(name, t, gain(t.values, t.coarse, (t.given, column), self.steps.state))
            for name, column in predictors.items()
            if column is not None
            for t in targets
        ]
