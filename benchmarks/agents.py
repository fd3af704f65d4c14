"""Online agents.

Default settings, instances 0 to 9, and exact values from the model. A lock is solved at the first
episode from which every 100 in a row lose at most 0.1 of the optimal return on average, exploration
included, counting to the end of the first such 100. The final policy must be worth 0.9 as well.
LSVI-UCB gets one-hot features of the true state and action. The slope is fitted to the mean regret
from episode 100 to 10,000. BiLinUCB's linear class is Q* among 999 copies with perturbed weights;
its class for the lock pairs 20 decoders, one of them right, with the Q* of 50 locks.
"""

import gymnasium as gym
import numpy as np

import bmdp_gym
from benchmarks.harness import Row
from bmdp_gym.agents import LSVIUCB, UCBVI, BiLinUCB, QClass, StateFeatures
from decoders.low_rank import learn_features

SEEDS = range(10)
WINDOW = 100


def make(name, seed, **keywords):
    env = gym.make(f"bmdp_gym/{name}-v0", instance_seed=seed, **keywords)
    return bmdp_gym.RecordRegret(env), env.unwrapped.model


def episodes_to_solve(linear, horizon, episodes, seed):
    env, model = make("DiabolicalLock", seed, horizon=horizon, emission="states")
    agent = LSVIUCB(StateFeatures(env.observation_space, env.action_space)) if linear else UCBVI()
    policy = agent.learn(env, episodes=episodes, seed=seed).policy
    unsolved = np.convolve(env.regrets, np.ones(WINDOW), "valid") > 0.1 * WINDOW
    if unsolved[-1] or model.policy_value(policy, horizon) < 0.9:
        return np.inf
    return np.flatnonzero(unsolved)[-1] + 1 + WINDOW


def locks():
    cases = (False, 10, 3000), (True, 10, 3000), (False, 25, 1500), (True, 25, 3000)
    for linear, horizon, episodes in cases:
        needed = [episodes_to_solve(linear, horizon, episodes, seed) for seed in SEEDS]
        case = f"{'LSVI-UCB' if linear else 'UCB-VI'}, diabolical lock, H = {horizon}: episodes"
        measured = f"{np.mean(needed):,.0f} (worst {max(needed):,.0f})"
        yield Row(case, measured)


def low_rank():
    curves, gaps, gains = [], {200: [], 1000: [], 5000: []}, []
    for seed in SEEDS:
        env, model = make("LowRank", seed)
        LSVIUCB(model.features).learn(env, episodes=10_000, seed=seed)
        curves.append(np.cumsum(env.regrets))

        def value(features, env=env, model=model, seed=seed):
            policy = LSVIUCB(features).learn(env, episodes=1000, seed=seed).policy
            return model.policy_value(policy, 10)

        reached = value(model.features)
        gains.append(reached - model.policy_value(None, 10))
        for episodes, found in gaps.items():
            data = bmdp_gym.simulate(env.env, episodes, seed=seed).episodes
            found.append(reached - value(learn_features(data, 5, seed=seed)))
    at = np.geomspace(100, 10_000, 20).astype(int)
    points = np.log([np.mean(curves, axis=0), *curves])[:, at - 1]
    slope, *each = np.polyfit(np.log(at), points.T, 1)[0]
    measured = f"{slope:.2f} (worst {max(each):.2f})"
    yield Row("LSVI-UCB on `LowRank`: log–log slope of regret", measured)
    yield Row("Its gain over the uniform policy after 1,000 episodes", f"{np.mean(gains):.3f}")
    for episodes, found in gaps.items():
        case = f"Value lost with features learned from {episodes:,} uniform episodes"
        measured = f"{np.mean(found):.3f} (worst {max(found):.3f})"
        yield Row(case, measured)


def linear_class(seed):
    env, model = make("LowRank", seed, horizon=4)
    rng = np.random.default_rng(seed)
    true = np.linalg.lstsq(model.phi.reshape(-1, 5), model.optimal_q(4).reshape(4, -1).T)[0].T
    weights = true + rng.normal(size=(1000, 4, 5)) * rng.uniform(0.02, 0.3, (1000, 1, 1))
    weights[optimal := rng.integers(1000)] = true
    return env, QClass.from_features(model.features, weights, 4), optimal


def class_of_decoders(seed):
    keywords = {"horizon": 4, "n_actions": 4, "emission": "contexts"}
    env, model = make("DiabolicalLock", seed, **keywords)
    rng, states = np.random.default_rng(seed), model.decoding
    tables = [make("DiabolicalLock", other, **keywords)[1].optimal_q(4) for other in range(50)]
    mixed_up = states - states % 3 + rng.integers(3, size=(20, len(states)))
    shares = rng.permutation(np.linspace(0, 1, 20))
    decoders = np.where(rng.random(mixed_up.shape) < shares[:, None], mixed_up, states)
    return env, QClass.from_decoders(decoders, tables), shares.argmin() * 50 + seed


def bilinear():
    for name, build, kind, episodes in (
        ("linear functions on `LowRank`", linear_class, "Q", 10_000),
        ("pairs of a decoder and a table on a lock", class_of_decoders, "V", 20_000),
    ):
        gaps, kept, left = [], 0, []
        for seed in SEEDS:
            env, q_class, optimal = build(seed)
            learned = BiLinUCB(q_class, kind=kind).learn(env, episodes=episodes, seed=seed)
            model = env.unwrapped.model
            gaps.append(model.optimal_value(4) - model.policy_value(learned.policy, 4))
            kept += optimal in learned.confidence_set
            left.append(len(learned.confidence_set))
        case = f"BiLinUCB, {kind}-type, 1,000 {name}, H = 4, {episodes:,} episodes: value lost"
        measured = f"{np.mean(gaps):.3f} (worst {max(gaps):.3f})"
        yield Row(case, measured)
        measured = f"{kept} of 10, among {np.mean(left):.0f} functions on average"
        yield Row("Runs that keep Q*", measured)


def run():
    yield from locks()
    yield from low_rank()
    yield from bilinear()
