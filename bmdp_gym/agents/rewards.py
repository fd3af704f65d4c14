"""The reward that a plan is made for: a part by state, and a part by observation."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmdp_gym.agents.decoded_log import DecodedLog
from bmdp_gym.support import checks
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.outcomes import Outcomes
from decoders.data.vocabulary import UNSEEN, Vocabulary

# Contexts get rewards of their own once they differ by this many standard errors of the test.
SIGNIFICANT = 4.0


@dataclass(frozen=True, eq=False)
class Rewards:
    """r(x, a) = by_state[f(x), a] + by_observation([x])[0, a].

    `noise` is the range of single rewards where they are estimated, and 0 where they are known.
    """

    by_state: np.ndarray
    by_observation: Callable[[Batch], np.ndarray] | None = None
    noise: float = 0.0


@dataclass(frozen=True, eq=False)
class GivenReward:
    function: Callable[[Any, Any], float]
    actions: list[Any]

    def __call__(self, observations: Batch) -> np.ndarray:
        rows = batches.rows(observations, keep_arrays=True)
        values = [self.function(row, action) for row in rows for action in self.actions]
        return as_rewards(values).reshape(len(rows), -1)


@dataclass(frozen=True, eq=False)
class ContextEffects:
    contexts: Vocabulary
    effects: np.ndarray

    def __call__(self, observations: Batch) -> np.ndarray:
        context = self.contexts.lookup(observations)
        return self.effects[context] * (context != UNSEEN)[:, None]


def as_rewards(values: list[Any]) -> np.ndarray:
    return checks.finite_array("what the reward function returns", values, (len(values),))


def rewards_for(log: DecodedLog, reward: Any) -> Rewards:
    """Make sense of the `reward` keyword of `plan`."""
    counts, shape = log.counts, log.pair_counts.shape
    if reward is None:
        if counts.outcomes is None or counts.outcomes.reward_range is None:
            raise ValueError("the source has no rewards: pass reward=f(observation, action)")
        return estimated(log, counts.outcomes)
    if not callable(reward):
        table = checks.finite_array("a reward table", reward, shape, shape[:1])
        return Rewards(np.broadcast_to(table.reshape(shape[0], -1), shape))
    actions = batches.rows(counts.actions.values, keep_arrays=True)
    if takes(reward, 2):
        return Rewards(np.zeros(shape), GivenReward(reward, actions))
    if takes(reward, 3):
        return estimated(log, relabelled(counts, reward, actions))
    raise ValueError(
        "a reward function takes (observation, action) or (observation, action, next_observation)"
    )


def takes(function: Callable[..., Any], n_arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(n_arguments))
    except TypeError:
        return False
    return True


def relabelled(counts: Any, function: Callable[..., float], actions: list[Any]) -> Outcomes:
    """What the logged steps would have paid, with one row an edge."""
    contexts = batches.rows(counts.contexts.values, keep_arrays=True)
    edges = zip(counts.source.tolist(), counts.action.tolist(), counts.target.tolist(), strict=True)
    paid = as_rewards([function(contexts[x], actions[a], contexts[y]) for x, a, y in edges])
    sums = counts.count, np.zeros(len(paid)), counts.count * paid, counts.count * paid**2
    merged = Outcomes.merge([Outcomes(counts.source, counts.action, *sums, (min(paid), max(paid)))])
    assert merged is not None
    return merged


def estimated(log: DecodedLog, outcomes: Outcomes) -> Rewards:
    assert outcomes.reward_range is not None
    least, most = outcomes.reward_range
    totals = log.by_pair(outcomes.context, outcomes.action, outcomes.reward_sum)
    means = np.where(log.pair_counts > 0, totals / np.maximum(log.pair_counts, 1), least)
    return Rewards(means, context_effects(log, outcomes, means), most - least)


def context_effects(
    log: DecodedLog, outcomes: Outcomes, means: np.ndarray
) -> ContextEffects | None:
    """How much more each context pays than its state, shrunk by a random-effects model.

    None unless an analysis of variance shows that the contexts of a state pay differently.
    """
    known = log.states[outcomes.context] < log.n_states
    context, action, steps = outcomes.context[known], outcomes.action[known], outcomes.steps[known]
    own_mean = outcomes.reward_sum[known] / steps
    gap = own_mean - means[log.states[context], action]
    between_freedom = len(steps) - np.count_nonzero(log.pair_counts)
    within_freedom = steps.sum() - len(steps)
    if between_freedom < 1 or within_freedom < 1 or np.allclose(gap, 0, atol=1e-9 * np.ptp(means)):
        return None
    between = steps @ gap**2 / between_freedom
    within = max(outcomes.reward_squares[known].sum() - steps @ own_mean**2, 0) / within_freedom
    standard_error = np.sqrt(2 / between_freedom + 2 / within_freedom)
    if between <= within * (1 + SIGNIFICANT * standard_error):
        return None
    variance = (between - within) / steps.mean()
    effects = np.zeros((log.counts.n_contexts, log.counts.n_actions))
    effects[context, action] = gap * variance / (variance + within / steps)
    return ContextEffects(log.counts.contexts, effects)
