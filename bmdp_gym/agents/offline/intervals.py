"""The interval of an estimate: sampling error, a plan's luck, unsure states and what is unseen."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bmdp_gym.agents.offline.decoded_log import DecodedLog, decoded_again
from bmdp_gym.agents.offline.estimator import MODEL, ROBUST, SAMPLING, Estimator
from bmdp_gym.agents.offline.planning import Planner
from bmdp_gym.agents.offline.policy_value import PolicyValue

FOLDS = 20  # or half as many for a model by context, which is slow
FEWEST_STEPS, RELABELLINGS = 10, 10
SURE = 1e-3  # an expected share of steps in the wrong state that is not worth accounting for
TOLERATED = 0.05  # the share of a policy's way that a log may fail to cover
SAME = 0.9  # a policy that acts so often as a plan does is that plan

Replanning = tuple[Planner, DecodedLog] | None  # what gives the policy, and the log as it sees it


def interval(
    estimator: Estimator, method: str, replanning: Replanning, seed: int
) -> tuple[list[float], str, bool, list[str]]:
    """The value with its bounds, the method used, whether luck was taken off, and the warnings."""
    from scipy.special import stdtrit

    doubts, scale, rng = estimator.doubts, estimator.log.scale, np.random.default_rng(seed)
    (leaving, unseen), weights = estimator.whole.coverage(), estimator.weights
    used = method if method != "auto" else ROBUST if doubts else MODEL
    is_bandit = (
        estimator.chances.depth == estimator.span.steps and not estimator.log.steps.step.any()
    )
    if method == "auto" and is_bandit:
        used, doubts = ROBUST, []  # for one step, weights cost little and need no check
    if method == "auto" and leaving > max(TOLERATED, 2 * weights.leaving):
        used, doubts = SAMPLING, []  # the policy is like the logger, and the model has holes
    values, pseudo, luck = jackknife(estimator, used, replanning, rng)
    (modelled, value), (least, most) = values - luck, estimator.possible_returns()
    # Corrections are rough, so each also counts as an error, with a deviation of half its size.
    errors = [stdtrit(len(pseudo) - 1, 0.975) * pseudo.std(ddof=1) / len(pseudo) ** 0.5, luck[1]]
    if used == MODEL:
        shifts = np.array(list(relabelled(estimator, rng)) or [values[0]]) - values[0]
        value += shifts.mean()
        errors += [2 * shifts.std(), shifts.mean(), 2 * unseen]
    # A model fits the very steps that should correct it, so they cannot fill its holes.
    reach, what = (np.inf, np.inf), "takes an action whose outcome was never logged"
    if used == SAMPLING or (used == ROBUST and weights.leaving >= leaving):
        gaps = value / weights.steps - estimator.rewards
        reach = weights.unverified * gaps.max(), weights.unverified * -gaps.min()
        leaving, what = weights.leaving, "goes on where few or no logged episodes have followed it"
    # Where the log is silent, anything is possible.
    low = value - math.hypot(*errors) - max(min(leaving * (value - least), reach[0]), 0)
    high = value + math.hypot(*errors) + max(min(leaving * (most - value), reach[1]), 0)
    notes = [f"the policy leaves what the log covers: in {leaving:.0%} of episodes it {what}"]
    notes = notes if leaving > TOLERATED else []
    if doubts and method == "auto":
        notes.insert(
            0,
            f"{doubts[0]}, so the interval does not rely on the model's {scale * modelled:.4g}",
        )
        value = estimator.blended(modelled, value)
    elif doubts and method == MODEL:
        notes.insert(0, f"{doubts[0]}, so the model may be wrong by more than its interval")
    ends = np.clip([value, min(low, value), max(high, value)], least, most)
    if not notes and ends[2] - ends[1] > (most - least) / 2:
        notes = ["the log is too small to say much: the interval holds most possible returns"]
    return (scale * ends).tolist(), used, bool(luck.any()), notes


def jackknife(
    estimator: Estimator, method: str, replanning: Replanning, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The estimator's values, the method's pseudo-value for each fold, and a plan's luck in both.

    A plan from this log is made again without each fold. A fold alone is too small to make a model
    of, so what it says of that plan is its pseudo-value.
    """
    unit, chances = estimator.log.steps.unit, estimator.chances
    if len(unit) < FEWEST_STEPS:
        raise ValueError(f"an interval needs at least {FEWEST_STEPS} steps, not {len(unit)}")
    units = np.unique(unit)
    n_folds = min(FOLDS // (1 + estimator.whole.table.by_context), len(units))
    fold = np.zeros(units[-1] + 1, int)
    fold[units] = rng.permutation(len(units)) % n_folds
    values = planned = estimator.values(method, estimator.all, chances)
    if replanning is not None:
        planner, log = replanning
        # A bandit's states rest on the very rewards that judge its plan, so they share its luck.
        is_fitted = log.is_own and log.reward is None and log.steps.target.max() < 0
        is_fitted = is_fitted and estimator.log.repeats
        chances = chances.of(planner.solve(log))
        planned = estimator.values(method, estimator.all, chances)
    pseudo, is_stable = [], True
    for left_out in range(n_folds):
        own, whole = chances, planned
        if replanning is not None:
            part = log.where(fold.take(log.steps.unit, mode="clip") != left_out)
            part = decoded_again(part) if is_fitted else part
            own = chances.of(planner.solve(part), part.beliefs if is_fitted else None)
            whole = estimator.values(method, estimator.all, own)
            is_stable = is_stable and np.allclose(whole, planned, 1e-9, 0)
        rest = estimator.values(method, fold[unit] != left_out, own)
        pseudo.append(n_folds * whole - (n_folds - 1) * rest)
    return values, np.array(pseudo)[:, 1], (planned - np.mean(pseudo, axis=0)) * (not is_stable)


def recognised(estimator: Estimator, planner: Planner) -> Replanning:
    """The usual settings of `plan`, if any, with which the log's plan does what the policy does."""
    log, chances = estimator.log, estimator.chances
    steps = np.unique(np.linspace(0, estimator.span.steps - 1, 20).astype(int))
    for by_observation, pessimism in (True, None), (True, 0), (False, None), (False, 0):
        planner = replace(planner, pessimism=pessimism, by_observation=by_observation)
        plan = chances.of(planner.solve(log))
        same = np.mean([(chances.at(step) * plan.at(step)).sum(axis=1) for step in steps], axis=0)
        if np.average(same, weights=log.visits[chances.asked] * chances.weight) >= SAME:
            return planner, log
    return None


def relabelled(estimator: Estimator, rng: np.random.Generator) -> Iterator[float]:
    """The model's value with each context's state drawn from its beliefs, unless those are sure."""
    log, beliefs = estimator.log, estimator.log.beliefs
    sureness = np.maximum.reduceat(beliefs.data, beliefs.indptr[:-1])
    if log.is_tracked or np.average(sureness, weights=log.visits) > 1 - SURE:
        return
    bounds, rows = np.cumsum(beliefs.data), np.arange(len(sureness))
    rest = estimator.all, estimator.chances, estimator.span, estimator.whole.table.by_context, False
    for _ in range(RELABELLINGS):
        drawn = np.searchsorted(bounds, rows + rng.random(len(rows)))
        states = beliefs.indices[np.clip(drawn, beliefs.indptr[:-1], beliefs.indptr[1:] - 1)]
        states = np.where(log.states == log.n_states - 1, log.states, states)
        yield PolicyValue(replace(log, states=states), *rest).value
