"""Recording and reading datasets.

1,000 episodes of 100 steps of `TwoState`, the best of three runs (one for `DataCollector`).
`record` is timed from `gym.make` to a loaded dataset, and stores the true states as well;
`DataCollector` is timed over the same span, with its default of storing no infos. It needs JAX,
which is no dependency of this project: `pip install jax` first, or that row is left out.
Reading compares `decoders.read` with a pass of `iterate_episodes`, on a dataset of each writer.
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


def reading(dataset_id, writer):
    dataset = minari.load_dataset(dataset_id)
    ours, stock = decoders.read(dataset), list(dataset.iterate_episodes())
    equal = ours.lengths.tolist() == [100] * EPISODES and all(
        np.array_equal(getattr(ours, name), np.concatenate([getattr(e, name) for e in stock]))
        for name in ("observations", "actions", "rewards")
    )
    quick = best_seconds(lambda: decoders.read(dataset))
    slow = best_seconds(lambda: list(dataset.iterate_episodes()))
    content = "equal content" if equal else "DIFFERENT content"
    return Row(
        f"`decoders.read` against `iterate_episodes`, written by {writer}",
        f"{slow / quick:.1f} times ({quick:.3f} s, {slow:.2f} s), {content}",
    )


def run():
    quick = best_seconds(record)
    if importlib.util.find_spec("jax"):
        import jax  # noqa: F401  (so that its import is not timed)

        slow = best_seconds(collect, repeats=1)
        measured = f"{slow / quick:.1f} times ({quick:.2f} s, {slow:.1f} s)"
        yield Row("`record` against `DataCollector`", measured)
        own = best_seconds(lambda: record(lambda context, step: (context + step) % 3))
        yield Row("The same with a policy in Python", f"{slow / own:.1f} times ({own:.2f} s)")
        yield reading(STOCK, "`DataCollector`")
    yield reading(OURS, "`record`")
