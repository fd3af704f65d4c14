"""Exploring locks and other problems.

`Explorer` is told only the most states of a level, and the budget of episodes. Each seed is a new
instance. Solved means that fresh episodes return at least 0.9 of the optimum, and a run that raises
is unsolved. The episodes are all that a run played until it stopped by itself or ran out.
"""

import gymnasium as gym
import numpy as np

import bmdp_gym
from benchmarks.harness import Row
from bmdp_gym.agents import Explorer
from decoders.support.parallel import map_in_order

FRESH = {"horizon": 25, "distractors": 25}
FLIPPING = FRESH | {"distractor_kind": "flipping"}
COMBINATION = {"horizon": 20, "alpha": 0.1}
GAUSSIAN = {"emission": "gaussian"}
LOUD = {"emission": "hadamard", "distractors": 20, "distractor_kind": "loud"}
# Environment, what sets it apart, its keywords, max_states, budget, seeds, and how many must solve.
CASES = [
    ("DiabolicalLock", "H = 25", {"horizon": 25}, 3, 5_000, 20, 19),
    ("DiabolicalLock", "H = 25, 25 fresh bits", FRESH, 3, 6_000, 20, 19),
    ("DiabolicalLock", "H = 25, 25 flipping bits", FLIPPING, 3, 6_000, 20, 19),
    ("CombinationLock", "H = 20, α = 0.1, Bernoulli", COMBINATION, 3, 5_000, 10, 10),
    ("CombinationLock", "H = 20, α = 0.1, Gaussian", COMBINATION | GAUSSIAN, 3, 5_000, 10, 10),
    ("RiverSwim", "Gaussian", GAUSSIAN, 6, 2_000, 3, None),
    ("GridWorld", "H = 12, Gaussian", GAUSSIAN | {"horizon": 12}, 25, 2_000, 3, None),
    ("GridWorld", "H = 12, 250 ids", {"horizon": 12}, 25, 2_000, 3, None),
    ("Random", "H = 10, 20 loud distractors", LOUD | {"horizon": 10}, 5, 2_000, 3, None),
]


def attempt(job):
    """The share of the optimal return that was reached, and the episodes played."""
    name, keywords, max_states, budget, seed = job
    env = gym.make(f"bmdp_gym/{name}-v0", instance_seed=seed, **keywords)
    try:
        learned = Explorer(max_states).learn(env, episodes=budget, seed=seed)
    except Exception as error:
        print(f"{name}, seed {seed}: {error!r}")
        return 0.0, budget
    # The diabolical lock pays a good policy the same every time. The others need more episodes.
    tests = 200 if name == "DiabolicalLock" else 2_000
    value = bmdp_gym.simulate(env, tests, policy=learned.policy, seed=10_000).returns.mean()
    return value / env.unwrapped.model.optimal_value(env.unwrapped.horizon), len(learned.returns)


def run(cases=CASES):
    for name, detail, keywords, max_states, budget, seeds, _needed in cases:
        work = [(name, keywords, max_states, budget, seed) for seed in range(seeds)]
        shares, played = np.array(list(map_in_order(attempt, work))).T
        solved = np.count_nonzero(shares >= 0.9)
        yield Row(
            f"`{name}`, {detail}; budget {budget:,}",
            f"{solved} of {seeds} solved; episodes: median {np.median(played):,.0f}, "
            f"most {played.max():,.0f}",
        )
