"""Recording and reading datasets.

Recording is 1,000 episodes of 100 steps of `TwoState`, timed from `gym.make` to a loaded dataset.
The other datasets are written by Minari's `create_dataset_from_buffers`, in HDF5. Times are the
best of three runs (one for `DataCollector`, which needs JAX and is left out without it).
"""

import importlib.util
import warnings

import gymnasium as gym
import minari
import numpy as np

import bmdp_gym
import decoders
from benchmarks.harness import Row, best_seconds

EPISODES = 1000
OURS, STOCK = "benchmark/record-v0", "benchmark/collector-v0"
FRAME = gym.spaces.Box(0, 255, (48, 48, 3), np.uint8)
STOCK_CASES = {
    "1,000 × 100 ids": (gym.spaces.Discrete(100), EPISODES, 100, False),
    "1,000 × 100 vectors of 16": (gym.spaces.Box(0, 1, (16,)), EPISODES, 100, False),
    "10 × 500 frames of 48 × 48 × 3": (FRAME, 10, 500, False),
    "the same in JPEG": (FRAME, 10, 500, True),
}


def record(policy=None):
    env = gym.make("bmdp_gym/TwoState-v0", horizon=100)
    bmdp_gym.record(env, OURS, episodes=EPISODES, policy=policy, overwrite=True)


def collect():
    env = minari.DataCollector(gym.make("bmdp_gym/TwoState-v0", horizon=100))
    actions = np.random.default_rng(0).integers(3, size=(EPISODES, 100))
    for episode, row in enumerate(actions):
        env.reset(seed=episode)
        for action in row:
            env.step(action)
    with warnings.catch_warnings(action="ignore"):  # about the author, the description and so on
        env.create_dataset(STOCK)
    env.close()


def write_stock(space, episodes, steps, jpeg):
    space.seed(0)
    ends = np.arange(steps) == steps - 1
    buffers = [
        minari.data_collector.EpisodeBuffer(
            observations=np.array([space.sample() for _ in range(steps + 1)]),
            actions=np.arange(steps) % 3,
            rewards=np.ones(steps),
            terminations=ends,
            truncations=ends,
        )
        for _ in range(episodes)
    ]
    name = f"benchmark/stock-{len(space.shape)}-{jpeg}-v0"
    both = {"observation_space": space, "action_space": gym.spaces.Discrete(3)}
    with warnings.catch_warnings(action="ignore"):
        return minari.create_dataset_from_buffers(name, buffers, jpeg_encoding=jpeg, **both)


def reading(dataset, case):
    ours, stock = decoders.read(dataset), list(dataset.iterate_episodes())
    for name in ("observations", "actions", "rewards"):
        assert np.array_equal(
            getattr(ours, name), np.concatenate([getattr(e, name) for e in stock])
        )
    quick = best_seconds(lambda: decoders.read(dataset))
    slow = best_seconds(lambda: list(dataset.iterate_episodes()))
    return Row(f"`decoders.read`, {case}", f"{quick:.2f} s", f"`iterate_episodes` {slow:.2f} s")


def run():
    uniform = best_seconds(record)
    own = best_seconds(lambda: record(lambda context, step: (context + step) % 3))
    rival = ""
    if importlib.util.find_spec("jax"):
        import jax  # noqa: F401  (so that its import is not timed)

        rival = f"`DataCollector` {best_seconds(collect, repeats=1):.1f} s"
    yield Row("`record`", f"{uniform:.2f} s; {own:.2f} s with a policy in Python", rival)
    yield reading(minari.load_dataset(OURS), "written by `record`")
    for case, settings in STOCK_CASES.items():
        yield reading(write_stock(*settings), case)
