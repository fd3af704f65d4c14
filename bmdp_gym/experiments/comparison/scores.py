"""Scores that need the simulator, the truth about a verdict, or held-out episodes."""

from typing import Any

import numpy as np

from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks
from decoders import Abstraction, Episodes
from decoders.data import streaming
from decoders.model.tallies import tally

WRONG, UNCLAIMED, RIGHT = 0.2, 0.15, 0.05  # errors
STEP_COST = 0.01  # nats, so that the shorter of two sure paths wins
STRENGTHS = 10 ** np.arange(-2, 6, 0.25)  # imagined steps in each row of a table


def is_truthful(abstraction: Abstraction, error: float, *, exact: bool = True) -> bool:
    """Whether the verdict is fair to an answer that misclassifies the share `error`.

    It is not if it says "helps" of an error over 0.2 that is over `expected_error` by 0.15, nor if
    it says "doubtful" or "table is better" of an error of at most 0.05 where the data is an `exact`
    block MDP.
    """
    error = checks.number("error", error, most=1)
    if abstraction.verdict is None:
        raise ValueError("this abstraction has no verdict")
    if abstraction.verdict.outcome == "helps":
        return error <= max(WRONG, (abstraction.expected_error or 0) + UNCLAIMED)
    return not (
        abstraction.verdict.outcome in ("doubtful", "table is better") and exact and error <= RIGHT
    )


def held_out_gain(abstraction: Abstraction, log: Episodes, held_out: Episodes) -> float:
    """How much better than one state the states predict held-out next observations, in nats a step.

    Each step picks its next observation from among all the held-out ones, with odds from a table of
    the states' moves in the `log`. That is a likelihood of the same event for every state map and
    every kind of observation. One state gains 0, and so does a state for each observation that
    never repeats. No map gains more than a step tells of the next observation. The table takes
    its best smoothing, and is counted here, so that a method's own model plays no part.
    """
    both, size = Episodes.concatenate([log, held_out]).unbroken(), abstraction.n_states
    # A map that saw the observations in order, or a state with memory, could echo the past.
    order = np.random.default_rng(0).permutation(both.n_positions)
    looks = np.empty(len(order), np.int64)
    looks[order] = abstraction.encoder.memoryless.predict(streaming.view(both.observations, order))
    states = abstraction.filter(both).argmax(axis=1) if abstraction.has_memory else looks
    pair = both.encode_actions()[1].astype(np.int64) * size + both.before_and_after(states)[0]
    pair = np.unique(pair, return_inverse=True)[1]
    reached, n_logged = both.before_and_after(looks)[1], log.unbroken().n_steps
    counts = tally((pair.max() + 1, reached.max() + 1), pair[:n_logged], reached[:n_logged])
    odds = n_logged * counts / np.maximum(counts.sum(axis=0), 1)
    pair, reached = pair[n_logged:], reached[n_logged:]
    own = odds[pair, reached]
    usual = (odds @ np.bincount(reached, minlength=odds.shape[1]))[pair] / len(pair)
    return max(0.0, *(float(np.log((own + k) / (usual + k)).mean()) for k in STRENGTHS))


def planning_success(
    abstraction: Abstraction, env: Any, *, pairs: int = 1_000, seed: int = 0
) -> float:
    """How often a plan leads from one random true state to another.

    The planner sees an observation of each, and takes the likeliest path of the abstraction's own
    model without looking again, as in Levine, Stone and Zhang, "Multistep Inverse Is Not All You
    Need". That suits environments whose latent moves are certain.
    """
    model = getattr(getattr(env, "unwrapped", None), "model", None)
    if not isinstance(model, BlockMDP):
        raise ValueError("planning between states needs an environment with an exact model")
    rng = np.random.default_rng(checks.whole_number("seed", seed, least=0))
    live = np.flatnonzero(~model.terminal)
    states, goals = rng.choice(live, (2, checks.whole_number("pairs", pairs)))
    believed, wanted = (
        abstraction.predict(model.emission.emit(one, rng, model.emission.new_memory(pairs, rng)))
        for one in (states, goals)
    )
    following, actions = _likeliest_paths(abstraction)
    while (moving := np.flatnonzero(following[wanted, believed] >= 0)).size:
        reached = following[wanted[moving], believed[moving]]
        states[moving], _ = model.draw_steps(
            states[moving], actions[believed[moving], reached], rng
        )
        believed[moving] = reached
    return float(np.mean(states == goals))


def _likeliest_paths(abstraction: Abstraction) -> tuple[np.ndarray, np.ndarray]:
    """The next state by `[goal, state]`, negative if none, and the action by `[state, next]`."""
    from scipy.sparse.csgraph import dijkstra

    transition = abstraction.transition
    is_likeliest = transition == transition.max(axis=2, keepdims=True)
    moves = transition * is_likeliest * (abstraction.pair_counts > 0)[..., None]
    chance = moves.max(axis=1)
    with np.errstate(divide="ignore"):
        costs = STEP_COST - np.log(chance)
    _, following = dijkstra(costs.T, return_predecessors=True)
    return following, np.asarray(abstraction.actions)[moves.argmax(axis=1)]
