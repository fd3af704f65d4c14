"""Decoding while learning.

`DecodingAgent` is told nothing. Its regret sums the exact gaps V* − Q* over every episode, and is a
mean over instances from 0. The rival is `UCBVI` on the raw ids, or on the true states where
observations are vectors or pixels. Brackets give the worst instance's ratio of the two regrets, and
the worst final policy's share of the optimal return.
"""

import gymnasium as gym
import numpy as np

import bmdp_gym
from benchmarks.harness import Row
from bmdp_gym.agents import UCBVI, DecodingAgent

VECTORS = {"emission": "gaussian"}
# Environment, what sets it apart, its keywords, episodes and instances.
CASES = [
    ("Random", "1,000 ids, 5 states", {"n_contexts": 1_000, "horizon": 10}, 10_000, 3),
    ("Random", "10,000 ids, too many to decode", {"n_contexts": 10_000, "horizon": 10}, 500, 2),
    ("Random", "100 ids, 100 states", {"n_states": 100, "n_contexts": 100, "horizon": 10}, 500, 2),
    ("RiverSwim", "120 ids", {}, 300, 2),
    ("RiverSwim", "vectors", VECTORS, 300, 2),
    ("GridWorld", "H = 12, 250 ids", {"horizon": 12}, 500, 2),
    ("GridWorld", "H = 12, vectors", VECTORS | {"horizon": 12}, 500, 2),
    ("MiniGrid", "DoorKey-5x5, pixels", {"task": "MiniGrid-DoorKey-5x5-v0"}, 60, 1),
]


class TrueStates(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Discrete(env.unwrapped.model.n_states)

    def reset(self, **keywords):
        info = self.env.reset(**keywords)[1]
        return info["latent_state"], info

    def step(self, action):
        outcome = self.env.step(action)
        return outcome[-1]["latent_state"], *outcome[1:]


def attempt(name, keywords, episodes, seed, *, rival):
    """The regret, and the final policy's share of the optimal return."""
    env = gym.make(f"bmdp_gym/{name}-v0", instance_seed=seed, **keywords)
    model, horizon = env.unwrapped.model, env.unwrapped.horizon
    env = TrueStates(env) if rival and not model.has_contexts else env
    meter, agent = bmdp_gym.RecordRegret(env), UCBVI() if rival else DecodingAgent()
    policy = agent.learn(meter, episodes=episodes, seed=seed).policy
    if model.has_contexts:
        value = model.policy_value(policy, horizon)
    else:
        bmdp_gym.simulate(test := bmdp_gym.RecordRegret(env), 100, policy=policy, seed=10_000)
        value = model.optimal_value(horizon) - np.mean(test.regrets)
    return sum(meter.regrets), value / model.optimal_value(horizon)


def run():
    for name, detail, keywords, episodes, instances in CASES:
        ours, theirs = (
            np.array(
                [attempt(name, keywords, episodes, k, rival=rival) for k in range(instances)]
            ).T
            for rival in (False, True)
        )
        ratio = max(ours[0] / theirs[0])
        yield Row(
            f"`{name}`, {detail}; {instances} × {episodes:,} episodes",
            f"{ours[0].mean():,.0f} (ratio {ratio:.2f}; policy {min(ours[1]):.2f})",
            f"{theirs[0].mean():,.0f} (policy {min(theirs[1]):.2f})",
        )
