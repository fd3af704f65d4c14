"""Offline planning on decoded states, and on contexts where they matter beyond them."""

import math
import os
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bmdp_gym.agents.caution import Caution, Pessimism
from bmdp_gym.agents.decoded_log import DecodedLog
from bmdp_gym.agents.estimated_model import EstimatedModel
from bmdp_gym.agents.log_decoding import decoded
from bmdp_gym.agents.planned_policy import ContextChoices, PlannedPolicy
from bmdp_gym.agents.rewards import Reward, unit_of
from bmdp_gym.support import checks
from bmdp_gym.support.dynamic_programming import Backup, ValueOf, of_best_action, sweeps
from decoders import StateMap, gather
from decoders.support.files import PathLike
from decoders.support.limits import require_at_most

MAX_VALUES = 10**8  # steps × states × actions
MAX_CONTEXT_VALUES = 10**9  # steps × contexts × actions, of which one step is held at a time
MAX_SWEEPS = 10**6
IMPATIENCE = 1e-6  # the least discounting, which makes the sooner of equal returns the better
SETTLED = 1e-9  # a change in V, relative to its size, at which further sweeps are not needed


def plan(
    source: Any,
    abstraction: StateMap | PathLike,
    *,
    horizon: int | None = None,
    discount: float = 1.0,
    reward: Reward = None,
    pessimism: float | None = None,
    by_observation: bool = True,
    robust: bool = True,
    **options: Any,
) -> PlannedPolicy:
    """The best `policy(observation, step)` for the model that a source gives of decoded states.

    Args:
        source: Anything that `decoders.read` takes, with its `options`, or `Counts`.
        abstraction: An `Abstraction`, the path of a saved one, or any other state map.
        horizon, discount: The return is the discounted sum of `horizon` rewards. With a discount
            below 1 no horizon is needed, and the policy is then the same at every step.
        reward: By default the logged reward, or that of the column with this name. Otherwise
            `reward(observation, action)`, `reward(observation, action, next_observation)`, or a
            table over the decoded states, `(S, A)` or `(S,)`.
        pessimism: By default the data decides how far each estimate is believed. With a number,
            a state and action tried N times loses pessimism / √N of the range of what may follow
            it. One that was never tried is always taken to lead to the worst.
        by_observation: Whether to use what the log shows of each observation beyond its state.
        robust: Whether to leave out `abstraction.distrusted_episodes`, if the source is the one
            that was decoded. Its episodes must then be in the same order.
    """
    if isinstance(reward, str):
        options, reward = options | {"reward": reward}, None
    caution = Caution() if pessimism is None else Pessimism(checks.number("pessimism", pessimism))
    by_observation = checks.flag("by_observation", by_observation)
    planner = Planner(Span.of(horizon, discount), reward, caution, by_observation)
    log = decoded(gather(source, **options), abstraction, checks.flag("robust", robust))
    policy = planner.solve(log)
    return (
        policy
        if isinstance(abstraction, str | os.PathLike)
        else replace(policy, abstraction=abstraction)
    )


@dataclass(frozen=True)
class Span:
    """How a return adds up rewards."""

    horizon: int | None
    discount: float

    @classmethod
    def of(cls, horizon: int | None, discount: float) -> "Span":
        discount = checks.number("discount", discount, most=1)
        if horizon is not None:
            return cls(checks.whole_number("horizon", horizon), discount)
        if discount == 1:
            raise ValueError("give a horizon, or a discount below 1, or both")
        span = cls(None, discount)
        require_at_most(span.steps, MAX_SWEEPS, f"steps that a discount of {discount} looks ahead")
        return span

    @property
    def steps(self) -> int:
        """The horizon, or else the steps after which rewards no longer count."""
        return self.horizon or math.ceil(math.log(1e-6) / math.log(max(self.discount, 1e-6)))

    def is_probe(self, backups: int) -> bool:
        """Whether to test the V that follows this many earlier backups: they double, for speed."""
        return (backups + 1).bit_count() == 1 and backups + 1 != self.horizon


@dataclass(frozen=True, eq=False)
class Planner:
    """The settings of `plan`."""

    span: Span
    reward: Reward
    caution: Caution
    by_observation: bool

    def solve(self, log: DecodedLog) -> PlannedPolicy:
        horizon, (n_states, n_actions) = self.span.horizon, log.pair_counts.shape
        size = (horizon or 1) * (n_states - 1) * n_actions
        require_at_most(size, MAX_VALUES, "values (steps × states × actions)")
        discount = min(self.span.discount, 1 - IMPATIENCE * min(1, 1000 / self.span.steps))
        model = EstimatedModel(log, self.reward, self.caution, discount, self.by_observation)

        tables, contexts_matter = self._on_states(model)
        own = None
        if contexts_matter and self._can_hold(log):
            tables, own = self._on_contexts(model)
        q, state_map = self._by_step(tables)[:, :-1], log.labels.state_map
        return PlannedPolicy(
            state_map, log.actions, q, model.rewards, horizon, own, state_map, None
        )

    def _on_states(self, model: EstimatedModel) -> tuple[Sequence[np.ndarray], bool]:
        """Q of the states from the last step, and whether contexts matter beyond them."""
        log = model.log

        def state_value(_step: int, q: np.ndarray) -> np.ndarray:
            if model.context_rewards is None:
                return q.max(axis=1)
            return log.state_means(model.spread_to_contexts(q).max(axis=1))

        tables: deque[np.ndarray] = deque(maxlen=self.span.horizon or 1)
        contexts_matter, testing = False, self.by_observation and log.repeats
        backups = self._settling(lambda _, value: model.state_q(value), log.n_states, state_value)
        for done, q in enumerate(backups):
            tables.append(prefer_tried(q, log.pair_counts > 0))
            if testing and not contexts_matter and self.span.is_probe(done):
                contexts_matter = model.contexts_matter(model.spread_to_contexts(q).max(axis=1))
        return tables, contexts_matter

    def _can_hold(self, log: DecodedLog) -> bool:
        size = (self.span.horizon or 1) * log.counts.n_contexts * log.counts.n_actions
        if size > MAX_CONTEXT_VALUES:
            warnings.warn(
                "observations matter beyond their states, but there are too many to plan on "
                f"for {self.span.steps:,} steps, so the plan uses the states",
                stacklevel=4,
            )
        return size <= MAX_CONTEXT_VALUES

    def _on_contexts(self, model: EstimatedModel) -> tuple[Sequence[np.ndarray], ContextChoices]:
        """Each context's choices, and Q of the states for contexts that the log does not have."""
        log, kept = model.log, self.span.horizon or 1
        tried = np.zeros((log.counts.n_contexts, log.counts.n_actions), bool)
        tried[log.cell_context, log.cell_action] = True
        given = model.given_rewards
        tables: deque[np.ndarray] = deque(maxlen=kept)
        choices: deque[np.ndarray] = deque(maxlen=kept)
        for q in self._settling(lambda _, v: model.context_q(v), len(tried), of_best_action):
            q = prefer_tried(q, tried)
            choices.append(q.argmax(axis=1).astype(np.int16))
            tables.append(np.column_stack([log.state_means(column) for column in (q - given).T]))
        return tables, ContextChoices(log.counts.contexts, self._by_step(choices).T)

    def _settling(self, backup: Backup, size: int, value_of: ValueOf) -> Iterator[np.ndarray]:
        """Q of each step from the last, until earlier steps would have the same."""
        later_q, later_value = np.array(-np.inf), np.zeros(size)

        def monotone(step: int, value: np.ndarray) -> np.ndarray:
            # Q falls no further than any V does. Estimates that waver from step to step would
            # otherwise be worth waiting for.
            nonlocal later_q, later_value
            floor = later_q + min((value - later_value).min(), 0)
            later_q, later_value = np.maximum(backup(step, value), floor), value
            return later_q

        for q, value in sweeps(monotone, self.span.steps, later_value, value_of):
            yield q
            if np.all(np.abs(value - later_value) <= SETTLED * np.abs(value)):
                return

    def _by_step(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        """Tables in the order of `_settling` as one array, with a row for each step of the plan."""
        rows = np.minimum(np.arange(self.span.horizon or 1)[::-1], len(tables) - 1)
        return np.stack(tables)[rows]


def prefer_tried(q: np.ndarray, tried: np.ndarray) -> np.ndarray:
    """Make a tie go to an action that was tried."""
    return np.where(tried, q, q - 1e-9 * unit_of(q))
