"""Off-policy evaluation on decoded states."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bmdp_gym.agents.offline.chances import AnyPolicy
from bmdp_gym.agents.offline.decoded_log import decoded, trusted
from bmdp_gym.agents.offline.estimator import MODEL, ROBUST, SAMPLING, Estimator
from bmdp_gym.agents.offline.intervals import interval, recognised
from bmdp_gym.agents.offline.planned_policy import PlannedPolicy
from bmdp_gym.agents.offline.planning import Planner, about_ends, about_rewards, signature
from bmdp_gym.agents.offline.rewards import Reward
from bmdp_gym.agents.offline.span import Span
from bmdp_gym.support import checks
from decoders import Counts, Episodes, StateMap, as_state_map, assess, stream
from decoders.data import batches
from decoders.support.files import PathLike
from decoders.support.integers import ranges


@dataclass(frozen=True)
class Estimate:
    """A policy's return, with a 95% interval from `low` to `high`.

    Attributes:
        method: What gave the value: "model-based", "doubly robust" or "importance sampling".
        logged: The mean return of the log's own episodes. None if another reward was given, or
            the log does not show where they start.
        cross_validated: Whether the policy is a plan from this log, and its luck was taken off.
        warnings: Why the interval is wide, or cannot be relied on.
        other_value: The value with the opposite setting of `robust`, if that changes the answer.
    """

    value: float
    low: float
    high: float
    method: str
    logged: float | None
    cross_validated: bool
    warnings: tuple[str, ...]
    other_value: float | None = None

    def __str__(self) -> str:
        return f"{self.value:.4g} (95% interval {self.low:.4g} to {self.high:.4g})"


def evaluate(
    source: Any,
    policy: AnyPolicy,
    abstraction: StateMap | PathLike,
    *,
    horizon: int | None = None,
    discount: float = 1.0,
    reward: Reward = None,
    method: str = "auto",
    start: Any = None,
    robust: bool = False,
    action_bins: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Estimate:
    """Estimate a policy's return from a log, with an interval that allows for failed checks.

    Args:
        source: Anything that `decoders.stream` takes, with its `options`.
        policy: A plan, `policy(observation, step)`, `policy(observation)`, or None for uniform
            chances of the logged actions. A function may be random, or return the chance of each
            action as a list or a dict. It must have no memory, since it is asked in no order.
        abstraction, horizon, discount, reward, robust, action_bins: As for `plan`.
        method: "model-based" solves the estimated model. "importance sampling" weights the logged
            rewards by the logged propensities, or else by estimated ones. "doubly robust" corrects
            the model with those weights. "auto" takes the model if it passes its checks, and
            otherwise the interval of "doubly robust".
        start: The observation in which episodes start, or a list of equally likely ones. By
            default they start as the log's do.
        seed: Fixes the folds of the interval.
    """
    span = Span.of(horizon, discount)
    checks.one_of("method", method, ("auto", MODEL, ROBUST, SAMPLING))
    checks.whole_number("the seed", seed, least=0)
    if isinstance(source, Counts):
        raise ValueError("an interval needs the episodes, and counts are not enough")
    if start is not None and method in (ROBUST, SAMPLING):
        raise ValueError(f"{method} follows the log's episodes from their own starts: omit start=")
    if isinstance(reward, str):
        options, reward = options | {"reward": reward}, None
    whole = stream(source, **options)
    plan = policy if isinstance(policy, PlannedPolicy) else None
    track = plan is not None and plan.tracker is not None
    state_map = as_state_map(
        plan.state_map if plan and track else abstraction, observations=whole.observations
    )
    is_own = plan is not None and plan.origin == signature(whole)
    starts = None if start is None else _as_starts(start, whole)

    def on(episodes: Episodes) -> Estimate:
        log = decoded(episodes, state_map, reward, action_bins, track, starts)
        if starts is None and not np.any(log.steps.step == 0):
            raise ValueError(
                "the log does not show where its episodes start, as when its rows are shuffled: "
                "give their first observations as start= (--start), or a column of steps as time="
            )
        if not log.repeats and log.verdict is None:
            log = replace(log, verdict=assess(episodes, state_map).verdict)
        estimator = Estimator(log, policy, span, seed)
        replanning = None
        if plan is not None and is_own:
            is_alike = plan.state_map is state_map and plan.planner.reward is reward
            settings = plan.state_map, plan.planner.reward, action_bins, track, starts
            replanning = plan.planner, log if is_alike else decoded(episodes, *settings)
        elif plan is None and policy is not None:
            replanning = recognised(estimator, Planner(span, bool(horizon), reward, None, True))
        ends, used, had_luck, notes = interval(estimator, method, replanning, seed)
        logged = mean_return(episodes, span) if reward is None else None
        notes += about_ends(log, span) + (about_rewards(log) if reward is None else [])
        return Estimate(ends[0], ends[1], ends[2], used, logged, is_own or had_luck, tuple(notes))

    both = whole, trusted(whole, state_map)
    found = on(both[checks.flag("robust", robust)])
    if both[1] is not whole:
        other = on(both[not robust])
        if not (found.low <= other.value <= found.high and other.low <= found.value <= other.high):
            text = "the return is {} with all episodes, and {} without those that are distrusted"
            text = text.format(*((other, found) if robust else (found, other)))
            found = replace(found, other_value=other.value, warnings=(*found.warnings, text))
    for text in found.warnings:
        warnings.warn(text, stacklevel=2)
    return found


def mean_return(episodes: Episodes, span: Span) -> float | None:
    """The mean return of the logged episodes, if it is known where they start."""
    if episodes.rewards is None or not episodes.is_start.any():
        return None
    episode = np.repeat(episodes.episode_of_run, episodes.lengths)
    step = np.maximum(episodes.step_numbers, ranges(np.bincount(episode))[1])
    weights = span.discount**step * (step < span.steps)
    return float(weights @ episodes.rewards / (episodes.episode_of_run[-1] + 1))


def _as_starts(start: Any, episodes: Episodes) -> batches.Batch:
    """A batch from one observation or from a list of them."""
    seen = episodes.observations
    is_array = not isinstance(seen, dict | tuple)
    is_one = np.ndim(start) < seen.ndim if is_array else not isinstance(start, list)
    starts = batches.as_batch([start] if is_one else start)
    if not batches.length(starts):
        raise ValueError("start= needs at least one observation")
    return starts
