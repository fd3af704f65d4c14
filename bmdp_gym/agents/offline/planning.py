"""Offline planning on decoded states, and on contexts where they matter beyond them."""

import os
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bmdp_gym.agents.offline.caution import Caution, Pessimism, Prudence
from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.estimated_model import EstimatedModel
from bmdp_gym.agents.offline.log_decoding import decoded, fingerprint
from bmdp_gym.agents.offline.planned_policy import ContextChoices, Origin, PlannedPolicy
from bmdp_gym.agents.offline.reservations import about_rewards
from bmdp_gym.agents.offline.rewards import Reward, cost_of_delay, unit_of
from bmdp_gym.agents.offline.span import Span, has_settled
from bmdp_gym.support import checks
from bmdp_gym.support.dynamic_programming import Backup, ValueOf, of_best_action, sweeps
from decoders import StateMap, gather
from decoders.support.files import PathLike
from decoders.support.limits import require_at_most

MAX_VALUES = 10**8  # steps × states × actions
MAX_CONTEXT_VALUES = 10**9  # steps × contexts × actions, of which one step is held at a time
IMPATIENCE = 1e-6  # the least discounting, which makes the sooner of equal returns the better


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
    action_bins: int | None = None,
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
        action_bins: Cuts each coordinate of continuous actions into so many bins, unless the
            abstraction has its own. The policy takes the actions at their centres.
    """
    if isinstance(reward, str):
        options, reward = options | {"reward": reward}, None
    caution = Prudence() if pessimism is None else Pessimism(checks.number("pessimism", pessimism))
    by_observation = checks.flag("by_observation", by_observation)
    planner = Planner(Span.of(horizon, discount), reward, caution, by_observation)
    data = gather(source, **options)
    log = decoded(data, abstraction, checks.flag("robust", robust), action_bins)
    policy = planner.solve(log)
    for text in about_rewards(log) if reward is None else []:
        warnings.warn(text, stacklevel=2)
    given = policy.state_map if isinstance(abstraction, str | os.PathLike) else abstraction
    return replace(
        policy, abstraction=given, origin=Origin(fingerprint(data), planner.solve, callable(reward))
    )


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
        impatience = IMPATIENCE * min(1, 1000 / self.span.steps)
        if self.reward is None:
            impatience = max(impatience, cost_of_delay(log))
        discount = min(self.span.discount, 1 - impatience)
        model = EstimatedModel(
            log, self.reward, self.caution, discount, None if self.by_observation else False
        )

        tables, contexts_matter = self._on_states(model)
        own = None
        if contexts_matter and self._can_hold(log):
            tables, own = self._on_contexts(model)
        q, state_map = self._by_step(tables)[:, :-1], log.labels.state_map
        return PlannedPolicy(state_map, log.actions, q, model.rewards, horizon, own, state_map)

    def _on_states(self, model: EstimatedModel) -> tuple[Sequence[np.ndarray], bool]:
        """Q of the states from the last step, and whether contexts matter beyond them."""
        log = model.log

        def state_value(_step: int, q: np.ndarray) -> np.ndarray:
            if model.context_rewards is None:
                return q.max(axis=1)
            return log.state_means(model.spread_to_contexts(q).max(axis=1))

        tables: deque[np.ndarray] = deque(maxlen=self.span.horizon or 1)
        testing = self.by_observation and log.repeats
        # States that were fitted to this log hide from the test what held-out steps can show.
        contexts_matter = testing and log.labels.table_is_better
        backups = self._settling(lambda _, value: model.state_q(value), log.n_states, state_value)
        for done, q in enumerate(backups, 1):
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
            if has_settled(value, later_value):
                return

    def _by_step(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        """Tables in the order of `_settling` as one array, with a row for each step of the plan."""
        rows = np.minimum(np.arange(self.span.horizon or 1)[::-1], len(tables) - 1)
        return np.stack(tables)[rows]


def prefer_tried(q: np.ndarray, tried: np.ndarray) -> np.ndarray:
    """Make a tie go to an action that was tried."""
    return np.where(tried, q, q - 1e-9 * unit_of(q))
