"""Speed on observations that never repeat.

The whole of `decode`, S not given, on 50,000 steps of `Random` among loud distractors. The rival is
scikit-learn's whitened PCA and k-means, told S, with 10 starts. MinAtar (Young
and Tian) is played at random where it is installed. Times are processor seconds.
"""

import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import decoders
from benchmarks.harness import Row
from benchmarks.rich import log_of, make


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def breakout(n_steps):
    from minatar import Environment

    game, rng, episodes = Environment("breakout"), np.random.default_rng(0), []
    game.seed(0)
    while n_steps > 0:
        game.reset()
        frames, actions, rewards, ended = [game.state()], [], [], False
        while not ended:
            actions.append(rng.choice(game.minimal_action_set()))
            reward, ended = game.act(actions[-1])
            frames, rewards = [*frames, game.state()], [*rewards, reward]
        episodes.append((np.array(frames), actions, rewards, True))
        n_steps -= len(actions)
    return decoders.Episodes.from_arrays(*map(list, zip(*episodes, strict=True)))


def reading_seconds(n_columns):
    names = ",".join(f"obs_{column}" for column in range(n_columns))
    values = np.random.default_rng(0).random((1_000, n_columns))
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "log.csv"), values, "%.4f", ",", header=names, comments="")
        return seconds(partial(decoders.read, path))


def run():
    rival = make_pipeline(PCA(whiten=True), KMeans(5, n_init=10, random_state=0))
    for width in 200, 2_000:
        env = make("Random", 0, emission="gaussian", distractors=width - 5, distractor_kind="loud")
        log = log_of(env, 500, 0)
        ours, theirs = map(
            seconds, (partial(decoders.decode, log), partial(rival.fit, log.observations))
        )
        yield Row(f"{width:,} dimensions", f"{ours:.1f} s", f"{theirs:.1f} s")

    if find_spec("minatar"):
        short, long = (seconds(partial(decoders.decode, breakout(n))) for n in (10_000, 20_000))
        yield Row("Breakout, 20,000 steps", f"{long:.0f} s", f"{short:.0f} s for 10,000")

    narrow, wide = reading_seconds(1_000), reading_seconds(10_000)
    yield Row("Reading 1,000 CSV rows of 1,000 and 10,000 columns", f"{narrow:.2f} s, {wide:.2f} s")
