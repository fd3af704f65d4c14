"""Off-policy evaluation on decoded states."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bmdp_gym.agents.offline import reservations
from bmdp_gym.agents.offline.caution import BestGuess
from bmdp_gym.agents.offline.context_states import ContextStates
from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.estimated_model import EstimatedModel
from bmdp_gym.agents.offline.log_decoding import decoded, fingerprint
from bmdp_gym.agents.offline.planned_policy import PlannedPolicy
from bmdp_gym.agents.offline.policy_choices import (
    AnyPolicy,
    Chances,
    as_seen_by,
    chances_by_step,
    varies_by_step,
)
from bmdp_gym.agents.offline.policy_value import PolicyValue, Reweighting
from bmdp_gym.agents.offline.rewards import Reward
from bmdp_gym.agents.offline.span import Span
from bmdp_gym.support import checks
from decoders import Counts, Episodes, StateMap, read
from decoders.support.files import PathLike

METHODS = ("auto", "model-based", "doubly robust")
FOLDS = 10
RELABELLINGS = 10
SURE = 1e-3  # an expected share of steps in the wrong state that is not worth accounting for
THIN = 5  # steps of a state and action, below which a log hardly covers it


@dataclass(frozen=True)
class Estimate:
    """A policy's return, with a 95% interval from `low` to `high`.

    Attributes:
        method: "model-based" or "doubly robust".
        logged: The mean return of the log's own episodes, or None if another reward was given.
        cross_validated: Whether the policy was planned from this log, and that was allowed for.
        warnings: The reasons not to rely on the interval.
    """

    value: float
    low: float
    high: float
    method: str
    logged: float | None
    cross_validated: bool
    warnings: tuple[str, ...]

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
    robust: bool = True,
    action_bins: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Estimate:
    """Estimate a policy's return from a log, and warn of what makes the estimate unreliable.

    Args:
        source: Anything that `decoders.read` takes, with its `options`.
        policy: A plan, `policy(observation, step)`, `policy(observation)`, or None for uniform
            actions. A function may be random, or return the chance of each action as a list or a
            dict. It must have no memory, since it is asked in no order.
        abstraction, horizon, discount, reward, robust, action_bins: As for `plan`.
        method: "model-based" solves the estimated model. "doubly robust" also corrects it by the
            steps on which the logger acted as the policy would, weighted by the logged
            propensities, or else by estimated ones. "auto" takes that unless observations repeat,
            behave like their states, and have no propensities.
    """
    span, method = Span.of(horizon, discount), checks.one_of("method", method, METHODS)
    rng = np.random.default_rng(checks.whole_number("the seed", seed, least=0))
    if isinstance(source, Counts):
        raise ValueError("an interval needs the episodes, and counts are not enough")
    if isinstance(reward, str):
        options, reward = options | {"reward": reward}, None
    episodes = read(source, **options)
    log = decoded(episodes, abstraction, checks.flag("robust", robust), action_bins)
    if varies_by_step(policy):
        span = Span(span.steps, span.discount)
    chances = chances_by_step(policy, log, span.horizon, rng)
    estimator = Estimator.choose(log, chances, span, reward, method)

    whole = estimator.on(log, chances)
    value = whole.expected_return()
    plan = policy if isinstance(policy, PlannedPolicy) else None
    is_own = plan is not None and plan.origin.data == fingerprint(episodes)
    replanned = is_own and plan is not None and plan.origin.replan is not None
    if plan is not None and replanned:
        pseudo = list(cross_validated(estimator, log, plan, rng))
        centre = float(np.mean(pseudo))
    else:
        parts = (estimator.on(part, chances).expected_return() for part in folds(log, rng))
        pseudo, centre = [FOLDS * value - (FOLDS - 1) * part for part in parts], value
    others = [estimator.on(other, chances).expected_return() for other in relabelled(log, rng)]
    shifts = np.array(others or [value]) - value
    centre, margin = centre + shifts.mean(), half_width(np.array(pseudo), shifts, centre - value)

    # Where the log is silent, any return is possible.
    untried, thin = (whole.chance_of_leaving(steps) for steps in (1, THIN))
    least, most = whole.estimated.possible_returns(span)
    low, high = (
        centre - margin - untried * (centre - least),
        centre + margin + untried * (most - centre),
    )
    found = reservations.about_coverage(thin) + estimator.reservations(log)
    if is_own and not replanned:
        found.append("the plan was made from this log and cannot be made again, so its luck counts")
    for text in found:
        warnings.warn(text, stacklevel=2)
    centre, low, high = np.clip([centre, low, high], min(least, value), max(most, value)).tolist()
    return Estimate(
        centre,
        low,
        high,
        method="doubly robust" if estimator.doubly_robust else "model-based",
        logged=mean_return(log.numbered.episodes, span) if reward is None else None,
        cross_validated=replanned,
        warnings=tuple(found),
    )


def half_width(pseudo: np.ndarray, shifts: np.ndarray, luck: float) -> float:
    """From jackknife pseudo-values, the shifts by relabelling, and the correction for luck.

    Both corrections are rough, so each also counts as an error, with a deviation of half its size.
    """
    from scipy.special import stdtrit

    sampling = stdtrit(FOLDS - 1, 0.975) * pseudo.std(ddof=1) / np.sqrt(FOLDS)
    return math.hypot(sampling, 2 * shifts.std(), shifts.mean(), luck)


@dataclass(frozen=True, eq=False)
class Estimator:
    """The choices that are made once, on the whole log, and kept for each part of it."""

    span: Span
    reward: Reward
    rewards_by_context: bool
    moves_by_context: bool
    doubly_robust: bool

    @classmethod
    def choose(
        cls,
        log: DecodedLog,
        chances: Callable[[int], Chances],
        span: Span,
        reward: Reward,
        method: str,
    ) -> "Estimator":
        model = EstimatedModel(log, reward, BestGuess(), span.discount, by_context=None)
        rewards = model.estimates_context_rewards
        on_states = PolicyValue(model, chances, span, by_context=False)
        moves = log.repeats and (log.labels.table_is_better or on_states.contexts_matter())
        in_doubt = (
            rewards or moves or not log.repeats or log.numbered.episodes.propensities is not None
        )
        return cls(
            span, reward, rewards, moves, in_doubt if method == "auto" else method != "model-based"
        )

    def reservations(self, log: DecodedLog) -> list[str]:
        found = reservations.about_states(log, self.moves_by_context or self.rewards_by_context)
        if not self.doubly_robust or log.numbered.episodes.propensities is None:
            found += reservations.about_memory(log)
        if self.reward is None:
            found += reservations.about_rewards(log) + reservations.about_time(log)
        return found

    def on(self, log: DecodedLog, chances: Callable[[int], Chances]) -> PolicyValue:
        discount = self.span.discount
        model = EstimatedModel(log, self.reward, BestGuess(), discount, self.rewards_by_context)
        weighted = Reweighting.of(model, logged=self.reward is None) if self.doubly_robust else None
        return PolicyValue(model, chances, self.span, self.moves_by_context, weighted)


def folds(log: DecodedLog, rng: np.random.Generator) -> Iterator[DecodedLog]:
    """The log without each of its folds. They hold whole episodes, if there are enough."""
    episodes = log.numbered.episodes
    if episodes.n_steps < FOLDS:
        raise ValueError(f"an interval needs at least {FOLDS} steps, not {episodes.n_steps}")
    start_fold = rng.permutation(episodes.n_episodes) % FOLDS
    step_fold = np.repeat(start_fold, episodes.lengths)
    if np.bincount(step_fold).max() > 2 * episodes.n_steps / FOLDS:
        step_fold = rng.permutation(episodes.n_steps) % FOLDS
    for fold in range(FOLDS):
        starts = (start_fold != fold) | (episodes.n_episodes == 1)
        steps = replace(log.numbered, kept=step_fold != fold, kept_starts=starts)
        yield DecodedLog(steps.counts(), log.labels, steps)


def cross_validated(
    estimator: Estimator, log: DecodedLog, plan: PlannedPolicy, rng: np.random.Generator
) -> Iterator[float]:
    """For each fold, what it says of the plan that the other folds give.

    A fold alone is too small to make a model of, so this is its jackknife pseudo-value.
    """
    assert plan.origin.replan is not None
    labels = log.labels
    if plan.state_map is not labels.state_map:
        labels = ContextStates.of(plan.state_map, as_seen_by(plan, log), log.live_visits > 0)
    for part in folds(log, rng):
        replanned = plan.origin.replan(replace(part, labels=labels))
        chances = chances_by_step(replanned, log, estimator.span.horizon, rng)
        whole, rest = (estimator.on(data, chances).expected_return() for data in (log, part))
        yield FOLDS * whole - (FOLDS - 1) * rest


def relabelled(log: DecodedLog, rng: np.random.Generator) -> Iterator[DecodedLog]:
    """The log with each context's state drawn from its beliefs, unless those are sure."""
    beliefs = log.labels.beliefs
    sureness = np.maximum.reduceat(beliefs.data, beliefs.indptr[:-1])
    if np.average(sureness, weights=log.live_visits) > 1 - SURE:
        return
    bounds, rows = np.cumsum(beliefs.data), np.arange(beliefs.shape[0])
    for _ in range(RELABELLINGS):
        drawn = np.searchsorted(bounds, rows + rng.random(len(rows)))
        states = beliefs.indices[np.clip(drawn, beliefs.indptr[:-1], beliefs.indptr[1:] - 1)]
        yield replace(log, labels=replace(log.labels, states=states.astype(np.intp)))


def mean_return(episodes: Episodes, span: Span) -> float:
    step = reservations.step_numbers(episodes)
    weights = span.discount**step * (step < span.steps)
    return float(weights @ episodes.rewards / episodes.n_episodes)
