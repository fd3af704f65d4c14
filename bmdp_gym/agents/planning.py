"""Offline planning on decoded states."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bmdp_gym.agents.decoded_log import DecodedLog, in_chunks, without_distrusted
from bmdp_gym.agents.interaction import check_step
from bmdp_gym.agents.rewards import Rewards, rewards_for
from bmdp_gym.model.block_mdp import require_small_table
from bmdp_gym.support import checks
from decoders import as_state_map, gather
from decoders.data import batches
from decoders.support.limits import require_at_most

MAX_VALUES = 10**8  # steps × states × actions


def plan(
    source: Any,
    abstraction: Any,
    *,
    horizon: int,
    reward: Any = None,
    pessimism: float = 0.0,
    robust: bool = True,
    **options: Any,
) -> "PlannedPolicy":
    """The best `policy(observation, step)` for the model that a source gives of decoded states.

    Args:
        source: Anything that `decoders.read` takes, with its `options`, or `Counts`.
        abstraction: An `Abstraction`, or the path of a saved one.
        reward: By default the logged reward. Otherwise `reward(observation, action)`,
            `reward(observation, action, next_observation)`, or a table over the decoded states,
            `(S, A)` or `(S,)`.
        pessimism: A state and action tried N times loses pessimism / √N of the range of what may
            follow it. One that was never tried is always taken to lead to the worst.
        robust: Whether to leave out `abstraction.distrusted_episodes`, if the source is the one
            that was decoded. Its episodes must then be in the same order.
    """
    horizon = checks.whole_number("horizon", horizon)
    pessimism = checks.number("pessimism", pessimism)
    abstraction = as_state_map(abstraction)
    data = gather(source, **options)
    if checks.flag("robust", robust):
        data = without_distrusted(data, abstraction)
    log = DecodedLog.of(data, abstraction)
    require_small_table(*log.pair_counts.shape)
    require_at_most(horizon * log.pair_counts.size, MAX_VALUES, "values (steps × states × actions)")
    rewards = rewards_for(log, reward)
    q = backward_induction(log, rewards, horizon, pessimism)
    return PlannedPolicy(
        abstraction, batches.rows(log.counts.actions.values, keep_arrays=True), q, rewards
    )


def backward_induction(
    log: DecodedLog, rewards: Rewards, horizon: int, pessimism: float
) -> np.ndarray:
    """Q as `(horizon, S, A)`, less the part of the step's own reward that is by observation."""
    continuing, tried = log.continuing(), log.pair_counts
    doubt = pessimism / np.sqrt(np.maximum(tried, 1))
    state_value = StateValue(log, rewards)
    lowest = rewards.by_state.min() if rewards.noise else rewards.by_state
    can_end = log.counts.endings is not None

    q = np.empty((horizon, *tried.shape))
    value = np.zeros(log.n_states)
    for step in reversed(range(horizon)):
        outcomes = np.append(value, 0) if can_end else value
        worst = lowest + outcomes.min()
        expected = rewards.by_state + continuing @ value
        cautious = expected - doubt * (rewards.noise + np.ptp(outcomes))
        # The margin makes a tie go to the action that was tried.
        margin = 1e-9 * (1 + np.abs(worst))
        q[step] = np.where(tried > 0, np.maximum(cautious, worst), worst - margin)
        value = state_value(q[step])
    return q


class StateValue:
    """V(s) from Q(s, a), for a policy that may answer each context of a state differently."""

    def __init__(self, log: DecodedLog, rewards: Rewards) -> None:
        self.extra = None
        if rewards.by_observation is not None:
            weights = log.live_arrivals + log.counts.starts
            live = np.flatnonzero((weights > 0) & (log.states < log.n_states))
            self.states = log.states[live]
            totals = np.bincount(self.states, weights[live], log.n_states)
            self.emission, self.unvisited = weights[live] / totals[self.states], totals == 0
            contexts = batches.take(log.counts.contexts.values, live)
            self.extra = in_chunks(rewards.by_observation, contexts)

    def __call__(self, q: np.ndarray) -> np.ndarray:
        if self.extra is None:
            return q.max(axis=1)
        best = (q[self.states] + self.extra).max(axis=1)
        value = np.bincount(self.states, self.emission * best, len(q))
        return np.where(self.unvisited, value[~self.unvisited].min(), value)


@dataclass(frozen=True, eq=False, repr=False)
class PlannedPolicy:
    """Takes the action that is best on average over the states that an observation may be in."""

    abstraction: Any
    actions: list[Any]
    q: np.ndarray
    rewards: Rewards
    _choices_of_id: dict[Any, np.ndarray] = field(default_factory=dict)

    def __call__(self, observation: Any, step: int) -> Any:
        check_step(step, len(self.q))
        if not isinstance(observation, int | str | np.integer):
            return self.actions[self._choose(observation, self.q[step])]
        if (choices := self._choices_of_id.get(observation)) is None:
            choices = self._choose(observation, self.q).astype(np.int16)
            self._choices_of_id[observation] = choices
        return self.actions[choices[step]]

    def _choose(self, observation: Any, q: np.ndarray) -> np.ndarray:
        batch = batches.as_batch([observation])
        values = self.abstraction.predict_proba(batch)[0] @ q
        if self.rewards.by_observation is not None:
            values += self.rewards.by_observation(batch)[0]
        return values.argmax(axis=-1)

    def __repr__(self) -> str:
        return "<Plan: {} steps, {} states, {} actions>".format(*self.q.shape)
