"""The reasons not to rely on a return that was estimated from a log."""

from dataclasses import replace

import numpy as np

from bmdp_gym.agents.offline import shrinkage
from bmdp_gym.agents.offline.context_states import plain
from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.shrinkage import Tally
from decoders import Abstraction, Episodes, assess
from decoders.data.outcomes import analyse_variance
from decoders.data.vocabulary import number_integers

TOLERATED = 0.05  # the chance of leaving what the log covers
NOTABLE = 0.1  # a share of variance
FEWEST_REPEATS = 30  # of a cause within a group; fewer values may all agree by chance
LAGS = 8  # earlier steps, besides an episode's first, that the logger is checked for remembering


def about_coverage(chance: float) -> list[str]:
    if chance <= TOLERATED:
        return []
    return [
        f"the policy leaves what the log covers: in {chance:.0%} of episodes it takes an action "
        "that was seldom or never logged there"
    ]


def about_rewards(log: DecodedLog) -> list[str]:
    """A constant reward guides a plan only if it is not zero and episodes can end."""
    outcomes = log.counts.outcomes
    if outcomes is None or outcomes.reward_range is None:
        return []
    low, high = outcomes.reward_range
    if low < high or (low != 0 and outcomes.ended.any()):
        return []
    return [
        f"every reward in the log is {low:g}, so it shows no policy to be better than another. "
        "Log episodes that reach a reward, or give `reward`"
    ]


def about_states(log: DecodedLog, by_context: bool) -> list[str]:
    """The verdict on the states. One that prefers a table is no fault if a table is used."""
    state_map = log.labels.state_map
    verdict = state_map.verdict if isinstance(state_map, Abstraction) else None
    if verdict is None:
        episodes = log.numbered.episodes
        unwindowed = replace(episodes, observations=plain(episodes.observations, state_map))
        verdict = assess(unwindowed, state_map).verdict
    assert verdict is not None
    checks = [finding.check for finding in verdict.findings]
    if verdict.helps or (
        verdict.outcome == "table is better" and by_context and "history" not in checks
    ):
        return []
    reasons = "".join(f" {finding.text}" for finding in verdict.findings)
    return [
        f'the verdict on the states is "{verdict.outcome}", so the estimate may be wrong by more '
        f"than its interval.{reasons}"
    ]


def about_memory(log: DecodedLog) -> list[str]:
    """Whether earlier observations explain the logger's actions where the present one does not."""
    steps = log.numbered
    step = step_numbers(steps.episodes)
    seen = steps.episodes.before_and_after(steps.context if steps.repeat else log.states)[0]
    state = log.states[steps.episodes.before_and_after(steps.context)[0]]
    # Whether the logger took the state's usual action, beyond how often it does in that context.
    usual = (steps.action == log.pair_counts.argmax(axis=1)[state]).astype(float)
    usual -= (np.bincount(seen, usual) / np.maximum(np.bincount(seen), 1))[seen]
    situation = number_integers(state * (step.max() + 1) + step)[1]
    for lag in (*range(1, min(LAGS, step.max()) + 1), step):
        earlier = seen[np.arange(len(step)) - np.minimum(lag, step)]
        if explains(earlier, usual, situation, state):
            return [
                "the logger's actions depend on earlier observations. If what it remembered also "
                "decides what follows, its success is credited to the policy; logged propensities "
                'and method="doubly robust" allow for that'
            ]
    return []


def about_time(log: DecodedLog) -> list[str]:
    """Whether the same state and action pay differently early and late in an episode."""
    steps = log.numbered
    episodes, step = steps.episodes, step_numbers(steps.episodes)
    assert episodes.rewards is not None
    state = log.states[episodes.before_and_after(steps.context)[0]]
    pair = number_integers(state * log.counts.n_actions + steps.action)[1]
    rewards = episodes.rewards / (np.abs(episodes.rewards).max() or 1)
    if explains(4 * step // (step.max() + 1), rewards, pair, pair * 0):
        return ["the rewards depend on the step of the episode, which the estimate ignores"]
    return []


def explains(cause: np.ndarray, values: np.ndarray, group: np.ndarray, tested: np.ndarray) -> bool:
    """Whether a cause explains a notable part of the values' variance within groups.

    The groups that share a number in `tested` are tested together.
    """
    _, first, cell = np.unique(group.astype(np.int64) * (cause.max() + 1) + cause, True, True)
    cells = Tally(np.ones(len(values)), values, values**2).pooled(cell, len(first))
    gaps, compared = shrinkage.standardised(cells, group[first])
    group, tested = group[first][compared], tested[first][compared]
    for one in np.unique(tested):
        own = gaps.where(tested == one)
        if (own.steps - 1).sum() < FEWEST_REPEATS:
            continue
        between, within, error = analyse_variance(*own, group[tested == one])
        if between > 2 * shrinkage.SIGNIFICANT * error + NOTABLE * (between + within):
            return True
    return False


def step_numbers(episodes: Episodes) -> np.ndarray:
    """For each step, its number within its episode."""
    firsts = np.cumsum(episodes.lengths) - episodes.lengths
    return np.arange(episodes.n_steps) - np.repeat(firsts, episodes.lengths)
