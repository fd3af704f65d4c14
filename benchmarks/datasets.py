"""Recording and reading datasets.

1,000 episodes of 100 steps of `TwoState`, the best of three runs (one for `DataCollector`, which
needs JAX and is left out without it). Recording is timed from `gym.make` to a loaded dataset, and
only `record` stores the true states. Bare h5py is its low-level calls, with no checks.
"""

import importlib.util
import warnings

import gymnasium as gym
import h5py
import minari
import numpy as np

import bmdp_gym
import decoders
from benchmarks.harness import Row, best_seconds

EPISODES = 1000
OURS, STOCK = "benchmark/record-v0", "benchmark/collector-v0"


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


def bare_h5py(dataset):
    with h5py.File(dataset.storage.data_path / "main_data.hdf5") as file:
        for name in (b"observations", b"actions", b"rewards", b"terminations"):
            dtype = file[b"episode_0/" + name].dtype
            in_memory = h5py.h5t.py_create(dtype)
            for episode in range(EPISODES):
                array = h5py.h5d.open(file.id, b"episode_%d/%b" % (episode, name))
                array.read(h5py.h5s.ALL, h5py.h5s.ALL, np.empty(array.shape, dtype), in_memory)


def reading(dataset_id, writer):
    dataset = minari.load_dataset(dataset_id)
    ours, stock = decoders.read(dataset), list(dataset.iterate_episodes())
    for name in ("observations", "actions", "rewards"):
        assert np.array_equal(
            getattr(ours, name), np.concatenate([getattr(e, name) for e in stock])
        )
    quick = best_seconds(lambda: decoders.read(dataset))
    bare = best_seconds(lambda: bare_h5py(dataset))
    slow = best_seconds(lambda: list(dataset.iterate_episodes()))
    return Row(
        f"`decoders.read`, written by {writer}",
        f"{quick:.3f} s",
        f"bare h5py {bare:.2f} s; `iterate_episodes` {slow:.2f} s",
    )


def run():
    uniform = best_seconds(record)
    own = best_seconds(lambda: record(lambda context, step: (context + step) % 3))
    rival = ""
    if importlib.util.find_spec("jax"):
        import jax  # noqa: F401  (so that its import is not timed)

        rival = f"`DataCollector` {best_seconds(collect, repeats=1):.1f} s"
    yield Row("`record`", f"{uniform:.2f} s; {own:.2f} s with a policy in Python", rival)
    yield reading(OURS, "`record`")
    if rival:
        yield reading(STOCK, "`DataCollector`")
