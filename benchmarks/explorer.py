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
# Environment, what sets it apart, its keywords, max_states, budget and seeds.
CASES = [
    ("DiabolicalLock", "H = 25", {"horizon": 25}, 3, 5_000, 10),
    ("DiabolicalLock", "H = 25, told 6 states for 3", {"horizon": 25}, 6, 12_000, 5),
    ("DiabolicalLock", "H = 25, 25 fresh bits", FRESH, 3, 6_000, 5),
    ("DiabolicalLock", "H = 25, 25 flipping bits", FLIPPING, 3, 6_000, 5),
    ("DiabolicalLock", "H = 10, noise 0.25", {"horizon": 10, "noise": 0.25}, 3, 5_000, 5),
    ("DiabolicalLock", "H = 10, noise 0.3", {"horizon": 10, "noise": 0.3}, 3, 5_000, 5),
    ("CombinationLock", "H = 20, α = 0.1, Bernoulli", COMBINATION, 3, 5_000, 5),
    ("CombinationLock", "H = 20, α = 0.1, Gaussian", COMBINATION | GAUSSIAN, 3, 5_000, 5),
    ("RiverSwim", "Gaussian", GAUSSIAN, 6, 2_000, 3),
    ("GridWorld", "H = 12, Gaussian", GAUSSIAN | {"horizon": 12}, 25, 2_000, 3),
    ("GridWorld", "H = 12, 250 ids", {"horizon": 12}, 25, 2_000, 3),
    ("Random", "H = 10, 20 loud distractors", LOUD | {"horizon": 10}, 5, 2_000, 3),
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
    bmdp_gym.simulate(test := bmdp_gym.RecordRegret(env), 400, policy=learned.policy, seed=10_000)
    optimum = env.unwrapped.model.optimal_value(env.unwrapped.horizon)
    return 1 - np.mean(test.regrets) / optimum, len(learned.returns)


def run(cases=CASES):
    for name, detail, keywords, max_states, budget, seeds in cases:
        work = [(name, keywords, max_states, budget, seed) for seed in range(seeds)]
        shares, played = np.array(list(map_in_order(attempt, work))).T
        solved = np.count_nonzero(shares >= 0.9)
        yield Row(
            f"`{name}`, {detail}; budget {budget:,}",
            f"{solved} of {seeds} solved (worst {shares.min():.2f}); "
            f"episodes: median {np.median(played):,.0f}, "
            f"most {played.max():,.0f}",
        )
