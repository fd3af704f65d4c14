"""The speed of LSVI-UCB.

`LowRank` with its defaults and true features; medians over instances 0 to 9. The agent's time for
an episode includes playing it. A refit is the planning alone, in vectorised NumPy, on 10,000 stored
episodes. The plain one evaluates Q at every stored next observation. The shrewd one evaluates it
once for each context, but still sums over the history.
"""

import time

import gymnasium as gym
import numpy as np

import bmdp_gym
from benchmarks.harness import Row, best_seconds
from bmdp_gym.agents import LSVIUCB

EPISODES, HORIZON = 10_000, 10


class Stopwatch(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.times = []

    def reset(self, **keywords):
        self.times.append(time.perf_counter())
        return self.env.reset(**keywords)


def refit(phi, history, shrewd):
    """The stored features of each step are ready, so only arithmetic is timed."""
    theta = inverse = None
    for design, rewards, following, next_features in reversed(history):
        targets = rewards
        if theta is not None:
            rows = (phi if shrewd else next_features).reshape(-1, len(theta))
            q = rows @ theta + np.sqrt(np.einsum("ij,ij->i", rows @ inverse, rows))
            values = np.minimum(q.reshape(-1, phi.shape[1]).max(axis=1), 1)
            targets = rewards + (values[following] if shrewd else values)
        inverse = np.linalg.inv(design.T @ design + np.eye(design.shape[1]))
        theta = inverse @ (targets @ design)


def seconds(seed):
    env = gym.make("bmdp_gym/LowRank-v0", instance_seed=seed)
    model, timed = env.unwrapped.model, Stopwatch(env)
    LSVIUCB(model.features).learn(timed, episodes=EPISODES, seed=seed)
    each = np.diff(timed.times)
    data = bmdp_gym.simulate(env, EPISODES, seed=seed)
    x, a, r = (
        part.reshape(EPISODES, -1).T.copy()
        for part in (data.observations, data.actions, data.rewards)
    )
    phi = model.phi
    history = [(phi[x[h], a[h]], r[h], x[h + 1], phi[x[h + 1]]) for h in range(HORIZON)]
    refits = [best_seconds(lambda s=shrewd: refit(phi, history, s)) for shrewd in (False, True)]
    return np.median(each[750:1250]), np.median(each[-500:]), *refits


def run():
    early, late, plain, shrewd = np.array([seconds(seed) for seed in range(10)]).T
    yield Row("An episode, near number 10,000", f"{np.median(late) * 1e3:.2f} ms")
    growth, saving = np.median(late / early), np.median(plain / late)
    yield Row("The same, over one near number 1,000", f"{growth:.2f}")
    yield Row("A plain refit, over that episode", f"{saving:.0f} times")
    yield Row("A shrewd refit, over that episode", f"{np.median(shrewd / late):.1f} times")
