"""UCB-VI, from Azar, Osband and Munos, "Minimax Regret Bounds for Reinforcement Learning"."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.agents.online.base import OptimisticAgent
from bmdp_gym.agents.online.experience import END, Experience, Steps, changing_with_step
from bmdp_gym.agents.online.interaction import (
    Interaction,
    ReturnRange,
    Trajectory,
    is_finite,
    key_of,
    with_room,
)
from bmdp_gym.support import checks
from bmdp_gym.support.policies import check_step

# The weights of the two terms of the practical bonus, which LSVI-UCB shares.
OF_NOISE = 0.7
OF_CEILING = 0.1
# Whether steps agree is asked again whenever the episodes have grown by this factor.
RECHECK_GROWTH = 1.2


class UCBVI(OptimisticAgent):
    """Optimistic value iteration on a table, for observations that repeat.

    Args:
        bonus: Multiplies the bonus. More explores longer; 0 tries each action once.
        theory: Use the bonus 2·√(ln(2SAHT/δ) / N) of Foster and Rakhlin, "Foundations of
            Reinforcement Learning and Interactive Decision Making", times the range of returns.
        delta: The chance that the theory's bound fails.
        return_range: The lowest and highest return. By default the scale is learned on the way.
        stationary: Whether an observation behaves alike at every step, so that steps share data.
            By default they share an observation's data for as long as it agrees.
    """

    def __init__(
        self,
        *,
        bonus: float = 1.0,
        theory: bool = False,
        delta: float = 0.05,
        return_range: ReturnRange | None = None,
        stationary: bool | None = None,
    ) -> None:
        self.bonus = checks.number("bonus", bonus)
        super().__init__(theory, delta, return_range)
        self.stationary = None if stationary is None else checks.flag("stationary", stationary)

    def _learn(self, world: Interaction) -> "TablePolicy":
        if not is_finite(space := world.observation_space):
            raise ValueError(
                f"UCBVI needs observations that repeat, such as Discrete ones, not "
                f"{space}: wrap the environment in DecodeObservation, "
                "or use LSVIUCB"
            )
        table = Table(world, self.stationary)
        for trajectory in world.play(table.see, table.choose):
            table.learn(trajectory)
            table.replan(self._weights(table.visits, world), optimistic=True)
        table.replan(np.zeros((3, *table.visits.shape)), optimistic=False)
        return TablePolicy(table.contexts, table.rows, table.choices, world.first_action, space)

    def _weights(self, visits: np.ndarray, world: Interaction) -> np.ndarray:
        weights, tried = np.zeros((3, *visits.shape)), np.maximum(visits, 1)
        if self.theory:
            assert self.return_range is not None
            events = 2 * max(visits.size, 1) * world.horizon * world.episodes
            weights[0] = (
                2 * np.ptp(self.return_range) * np.sqrt(np.log(events / self.delta) / tried)
            )
        else:
            # An action's doubt grows while the others of its state are played, so that none is
            # given up for good after bad luck.
            doubt = np.log1p(visits.sum(axis=1, keepdims=True) / tried) / tried
            weights[1], weights[2] = OF_NOISE * np.sqrt(doubt), OF_CEILING * doubt
        return self.bonus * weights


class Rows:
    """Numbers the rows of a table: one for each context, or for each step of a `timed` one."""

    def __init__(self, timed: frozenset[int] = frozenset(), *, all_timed: bool = False) -> None:
        self.timed, self.all_timed = timed, all_timed
        self.numbers: dict[Hashable, int] = {}

    def key(self, context: int, step: int) -> Hashable:
        return (context, step) if self.all_timed or context in self.timed else context


class Table:
    """The empirical model as a list of edges, over rows that are numbered as they appear."""

    def __init__(self, world: Interaction, stationary: bool | None) -> None:
        self.world, self.stationary = world, stationary
        self.contexts: dict[Hashable, int] = {}
        self._experience, self._checked_at = Experience(), 0
        self._clear(Rows(all_timed=stationary is False))

    def _clear(self, rows: Rows) -> None:
        self.rows = rows
        self.choices = np.empty((self.world.horizon, 0), np.int16)
        self._untried: list[list[int]] = []
        self._edge_numbers: dict[tuple[int, int, int], int] = {}
        self._edges = np.zeros((0, 3), np.int64)
        self._tallies = np.zeros((0, 3))
        self._visits = np.zeros((0, self.world.n_actions))

    @property
    def visits(self) -> np.ndarray:
        return self._visits[: len(self.rows.numbers)]

    def learn(self, trajectory: Trajectory) -> None:
        self._add(self._experience.add(trajectory))
        played = len(self.world.returns)
        if self.stationary is None and played >= RECHECK_GROWTH * self._checked_at:
            self._checked_at = played
            self._part_steps_that_disagree()

    def see(self, observation: Any, step: int) -> int:
        context = self.contexts.setdefault(key_of(observation), len(self.contexts))
        self._row(context, step)
        return context

    def _row(self, context: int, step: int) -> int:
        numbers, key = self.rows.numbers, self.rows.key(context, step)
        if (row := numbers.get(key)) is None:
            row = numbers[key] = len(numbers)
            self._untried.append(self.world.rng.permutation(self.world.n_actions).tolist())
        return row

    def choose(self, context: int, step: int) -> int:
        row = self._row(context, step)
        if self._untried[row]:
            return self._untried[row].pop()
        action = self.choices.item(step, row) if row < self.choices.shape[1] else -1
        return action if action >= 0 else int(self.world.rng.integers(self.world.n_actions))

    def _add(self, steps: Steps) -> None:
        moves = [
            (self._row(x, step), action, END if y == END else self._row(y, step + 1))
            for step, x, action, y in zip(*(column.tolist() for column in steps[:4]), strict=True)
        ]
        known = self._edge_numbers
        edges = [known.setdefault(move, len(known)) for move in moves]
        self._edges = with_room(self._edges, len(known))
        self._tallies = with_room(self._tallies, len(known))
        self._visits = with_room(self._visits, len(self.rows.numbers))
        self._edges[edges] = moves
        np.add.at(self._tallies, edges, np.power.outer(steps.reward, (0, 1, 2)))
        np.add.at(self._visits, (self._edges[edges, 0], steps.action), 1)

    def _part_steps_that_disagree(self) -> None:
        steps = self._experience.steps
        timed = self.rows.timed.union(changing_with_step(steps, self.world.horizon).tolist())
        if timed != self.rows.timed:
            self._clear(Rows(timed))
            self._add(steps)
            for untried, visits in zip(self._untried, self.visits, strict=True):
                untried[:] = [action for action in untried if not visits[action]]

    def replan(self, weights: np.ndarray, *, optimistic: bool) -> None:
        """Untried actions are worth the most to an optimist, and are otherwise avoided."""
        from bmdp_gym.agents.online.optimistic_backup import optimistic_choices

        world, visits, n_edges = self.world, self.visits, len(self._edge_numbers)
        unknown = ~(visits.all(axis=1) if optimistic else visits.any(axis=1))
        bounds = np.stack(
            [world.optimistic_values() if optimistic else world.floors(), world.ceilings()]
        )
        model = self._edges[:n_edges], self._tallies[:n_edges], visits
        self.choices = optimistic_choices(*model, unknown, bounds, weights)


@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy:
    """An observation in which no action was ever tried gets the first action."""

    contexts: dict[Hashable, int]
    rows: Rows
    choices: np.ndarray
    first_action: int
    space: gym.Space

    def __call__(self, observation: Any, step: int) -> int:
        check_step(step, len(self.choices))
        context = self.contexts.get(key_of(observation), -1)
        if (row := self.rows.numbers.get(self.rows.key(context, step))) is not None:
            return self.first_action + max(self.choices.item(step, row), 0)
        space = self.space
        if isinstance(space, gym.spaces.Discrete) and not 0 <= observation - space.start < space.n:
            raise ValueError(
                f"the policy was learned on {space}, which does not hold {observation}: if it was "
                "learned behind DecodeObservation, ask it about the decoded state"
            )
        return self.first_action
