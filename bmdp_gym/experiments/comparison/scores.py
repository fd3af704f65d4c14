"""Scores that need the simulator, or the truth about a verdict."""

from typing import Any

import numpy as np

from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks
from decoders import Abstraction

WRONG, UNCLAIMED, RIGHT = 0.2, 0.15, 0.05  # errors
STEP_COST = 0.01  # nats, so that the shorter of two sure paths wins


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
