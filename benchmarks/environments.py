"""Stepping environments.

Each environment comes from `gym.make` or `gym.make_vec` with its default wrappers. Times are the
best of five runs, taken in turn, and include the resets. Actions are drawn beforehand.
"""

import gymnasium as gym
import numpy as np

import bmdp_gym
import decoders
from benchmarks.harness import Row, best_seconds

STEPS = 20_000
COPIES = 1024


def stepping(env, steps=STEPS):
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
    env.reset(seed=0)

    def work():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return work, steps


def vector_stepping(name, mode, steps):
    envs = gym.make_vec(f"bmdp_gym/{name}-v0", COPIES, vectorization_mode=mode)
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(steps, COPIES))
    envs.reset(seed=0)

    def work():
        for row in actions:
            envs.step(row)

    return work, steps


def microseconds(*cases):
    """The time of a step in each case. Taking turns spreads any disturbance over them all."""
    rounds = [[best_seconds(work, 1) / steps for work, steps in cases] for _ in range(5)]
    return 1e6 * np.min(rounds, axis=0)


def run():
    sizes = (10**2, 10**4, 10**6)
    ours = [gym.make("bmdp_gym/Random-v0", n_contexts=n, zipf=1.0) for n in sizes]
    lake, *times = microseconds(*map(stepping, [gym.make("FrozenLake-v1"), *ours]))
    yield Row("A step of `FrozenLake-v1`", f"{lake:.1f} µs")
    for n, time in zip(sizes, times, strict=True):
        case = f"A step of `Random`, Zipf emissions, n = {n:,}"
        yield Row(case, f"{time:.1f} µs")
    yield Row("The same, n = 1,000,000 against n = 100", f"{times[-1] / times[0]:.2f} times")

    env = gym.make("bmdp_gym/TwoState-v0")
    abstraction = decoders.decode(bmdp_gym.simulate(env, 100).episodes, 2, method="two-phase")
    decoded = bmdp_gym.DecodeObservation(gym.make("bmdp_gym/TwoState-v0"), abstraction)
    bare, wrapped = microseconds(stepping(env), stepping(decoded))
    yield Row("A step of `TwoState`, bare and decoded", f"{bare:.1f} µs, {wrapped:.1f} µs")

    for name in ("TwoState", "GridWorld", "DiabolicalLock"):
        native, sync = microseconds(
            vector_stepping(name, "vector_entry_point", 1000), vector_stepping(name, "sync", 50)
        )
        yield Row(
            f"{COPIES:,} copies of `{name}` against `SyncVectorEnv`",
            f"{sync / native:.0f} times ({native:.0f} µs, {sync:,.0f} µs)",
        )

    seconds = best_seconds(lambda: bmdp_gym.simulate(ours[-1], 200_000), repeats=1)
    yield Row("`simulate`, 20,000,000 steps, n = 1,000,000", f"{seconds:.1f} s")
