"""The checks that a log must pass before its model's estimate of a return is believed."""

import numpy as np

from bmdp_gym.agents.offline.chances import Chances
from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.steps import ENDED
from bmdp_gym.agents.offline.timing import Timing
from decoders.data.episodes import UNKNOWN
from decoders.model.dependence import refined, residual_levels

LAGS = 8  # earlier observations, besides an episode's first, that the logger may remember
WINDOW = 4  # the most steps in a row on which the model is tested
SIGNIFICANT = 3.5  # standard errors
LEAST_OVERLAP = 0.75  # the share of a policy's actions that a logger with memory must also take
NOTABLE = 1e-3  # nats a step; with enough data, every real log shows some smaller gain
STATE, STEP, OBSERVATION = PRESENT = "the state", "the step", "the observation"


def causes_of(log: DecodedLog) -> dict[str, np.ndarray]:
    """What may matter to each step besides its state, by name."""
    steps, row = log.steps, np.arange(len(log.pair))
    seen = {"state": log.states[steps.context]} | (
        {"observation": steps.context} if log.repeats else {}
    )
    causes = {STEP: steps.step // (max(steps.step.max(), 0) // 50 + 1)}
    causes |= {OBSERVATION: steps.context} if log.repeats else {}
    last = {"action": steps.action, "state and action": log.pair}
    for name, values in (last | {"reward": residual_levels(log.pair, steps.reward)}).items():
        causes[f"the previous {name}"] = np.where(steps.age > 0, values[row - 1], UNKNOWN)
    for name, values in seen.items():
        causes[f"the first {name}"] = values[row - steps.age]
        for lag in range(1, min(LAGS, steps.age.max()) + 1):
            causes[f"the {name} {lag} back"] = np.where(
                steps.age >= lag, values[row - lag], UNKNOWN
            )
    return causes


def logger_of(log: DecodedLog) -> tuple[np.ndarray, list[str]]:
    """The logged propensities or else estimated ones, and what the logger remembers."""
    steps, tested = log.steps, np.flatnonzero(log.steps.is_original)
    causes = {STATE: log.states[steps.context]} | causes_of(log)
    chosen, chance = refined(0 * steps.context, steps.action, causes, tested)
    remembered = [name for name in chosen if name not in PRESENT]
    return np.where(np.isnan(steps.propensity), chance, steps.propensity), remembered


def about_states(log: DecodedLog, remembered: list[str]) -> tuple[list[str], list[Timing]]:
    """Reasons to think that the state and the action do not say all that follows.

    Also gives the log's timings, or none if the step only stood in for what is hidden.
    """
    steps = log.steps
    causes = {k: v for k, v in causes_of(log).items() if "back" not in k or k in remembered}
    # A logger may see what the log does not hold, and then its propensities show it.
    causes["the logger's propensity"] = residual_levels(log.pair, np.nan_to_num(steps.propensity))
    following = np.append(log.states, [ENDED, UNKNOWN])[steps.following]
    doubts, is_timed = [], False
    for what, outcome in (
        ("reward", residual_levels(log.pair, steps.reward)),
        ("next state", following),
    ):
        tested = np.flatnonzero(steps.is_original & (outcome != UNKNOWN))
        chosen = refined(log.pair, outcome, causes, tested, NOTABLE)[0]
        doubts += [
            f"{name} predicts the {what} beyond the state" for name in chosen if name not in PRESENT
        ]
        is_timed |= STEP in chosen
    timings = log.timings if is_timed or not doubts else []
    # Where observations repeat, their own table stands in for states that are missing.
    if log.verdict and not log.repeats:
        doubts += [
            f"states are missing: {f.text[:-1]}"
            for f in log.verdict.findings
            if f.check == "missing states"
        ]
        if log.verdict.outcome in ("no structure", "too little data"):
            doubts.append(f'the verdict on the states is "{log.verdict.outcome}"')
    return doubts, timings


def about_policy(chances: Chances, residuals: np.ndarray, remembered: list[str]) -> list[str]:
    """Reasons from the steps on which the logger acted as the policy would."""
    log, ratio, steps = chances.log, chances.ratios, chances.log.steps
    weights = ratio
    for lag in range(1, WINDOW + 1):
        if z_score(log, weights, residuals) > SIGNIFICANT:
            return ["the model errs on the steps where the logger acted as the policy would"]
        weights = weights * np.where(steps.age >= lag, np.roll(ratio, lag), 1)
    is_asked = (steps.step >= 0) & (steps.step < chances.depth)
    sizes, sums, squares = (
        np.bincount(log.states[steps.context], is_asked * ratio**k) for k in range(3)
    )
    if remembered and np.any(sums + 3 * np.sqrt(squares + sizes) < LEAST_OVERLAP * sizes):
        return [f"the logger's actions depend on earlier observations, such as {remembered[0]}"]
    return []


def z_score(log: DecodedLog, weights: np.ndarray, residuals: np.ndarray) -> float:
    """How many standard errors a weighted sum of residuals lies from 0.

    The error is at least that of typical residuals, since a few may happen to agree.
    """
    by_unit = np.bincount(log.steps.unit, weights * residuals)
    typical = np.linalg.norm(residuals) / np.sqrt(np.count_nonzero(residuals) or 1)
    error = max(np.linalg.norm(by_unit), typical * np.linalg.norm(weights), 1e-6 * weights.sum())
    return float(abs(by_unit.sum()) / (error or 1))
