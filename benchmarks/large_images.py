"""Logs of images that exceed memory.

MiniGrid's `Empty-6x6`, 62 states, in noisy 48 × 48 colour frames under the uniform policy. `decode`
is not told S. Errors are those on 50 new episodes, beside `pca-kmeans`, told S. Each job has a
process of its own; times are processor time. The cluster has two worker processes on this machine,
one of which is killed while it labels.
"""

import os
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np

import bmdp_gym
import decoders
from benchmarks.harness import Row, in_new_process, peak_gigabytes
from bmdp_gym import agents
from decoders.encoders.labelling import Labels

EPISODES = {"small-v0": 100, "one-v0": 780, "ten-v0": 7_800}
FRAME_BYTES = 48 * 48 * 3


def make():
    task = "MiniGrid-Empty-6x6-v0"
    return gym.make("bmdp_gym/MiniGrid-v0", task=task, distractor="noise", tile_size=8)


def measured(job, *arguments):
    start = time.process_time()
    return job(*arguments), time.process_time() - start, peak_gigabytes()


def record(name):
    dataset = bmdp_gym.record(make(), name, episodes=EPISODES[name])
    return dataset.total_steps + dataset.total_episodes


def decode(name, path):
    decoders.decode(name).save(path)


def plan(name, path):
    agents.plan(name, path, horizon=20)


def error_of(found):
    fresh = bmdp_gym.simulate(make(), 50, seed=1)
    return decoders.misclassification(fresh.latent_states, found.predict(fresh.observations))


def rival_error(name):
    with warnings.catch_warnings(action="ignore"):  # that it is shown a sample
        return error_of(decoders.decode(name, 62, method="pca-kmeans", verdict=False))


def label_twice(name, path):
    """Frames a second here, whether a cluster's labels are equal, and whether a worker died."""
    from distributed import LocalCluster

    encoder, marker = decoders.load(path).encoder, Path(path).with_name("killed")
    local, seconds, _ = measured(Labels.of, encoder, decoders.stream(name).observations)

    def dying(observations):
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        return encoder.novelty(observations)

    doomed = SimpleNamespace(
        n_states=encoder.n_states, predict_proba=encoder.predict_proba, novelty=dying
    )
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        frames = decoders.stream(name, scheduler=cluster.scheduler_address).observations
        shared = Labels.of(doomed, frames)
    return len(frames) / seconds, all(map(np.array_equal, local, shared)), marker.exists()


def run():
    folder = Path(os.environ["MINARI_DATASETS_PATH"])  # a temporary one
    for name in EPISODES:
        n_frames, *recording = in_new_process(measured, record, name)
        size = f"{n_frames * FRAME_BYTES / 1e9:.1f} GB, {n_frames:,} frames"
        costs = {"`record`": recording}
        for job in decode, plan:
            costs[f"`{job.__name__}`"] = in_new_process(measured, job, name, folder / "found")[1:]
        texts = (f"{job} {seconds:.0f} s, {peak:.2f} GB" for job, (seconds, peak) in costs.items())
        yield Row(size, "; ".join(texts))
        found = decoders.load(folder / "found")
        rival = f"{in_new_process(rival_error, name):.3f}" if name == "one-v0" else ""
        yield Row("Its error", f"{error_of(found):.4f}, with {found.n_states} states", rival)
        if name == "one-v0":
            rate, is_equal, was_killed = in_new_process(label_twice, name, folder / "found")
            yield Row("Its labelling pass", f"{rate:,.0f} frames a second")
            result = "equal" if is_equal else "DIFFERENT"
            yield Row("Its labels on Dask", result + ("" if was_killed else ", but no worker died"))
