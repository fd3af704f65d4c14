"""Speed and memory of the counting decoder.

Processor time, on all cores together, from arrays to an abstraction with its verdict. A build is
SciPy making one CSR matrix of the same transitions. Memory is a new process's peak, with 0.5 GB of
input. The large problem is `Random` with S = 4 given, A = 3 and rewards. The ratings are simulated.
The first command has an empty Numba cache.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy.sparse import csr_array

import bmdp_gym
import decoders
from benchmarks.harness import Row, in_new_process, peak_gigabytes
from bmdp_gym.envs import BlockEnv
from bmdp_gym.theory.contexts import without_rewards

HORIZON, N_STATES = 100, 4


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = work(*arguments, **keywords)
    return time.process_time() - start, result


def draw(folder: Path, n_contexts: int) -> None:
    env = BlockEnv("Random", HORIZON, n_contexts=n_contexts, n_states=N_STATES, n_actions=3)
    episodes = bmdp_gym.simulate(env, 20 * n_contexts // HORIZON).episodes
    names = "observations", "actions", "rewards"
    arrays = {name: getattr(episodes, name).reshape(episodes.n_episodes, -1) for name in names}
    np.savez(folder / "arrays.npz", **arrays)
    np.save(folder / "truth.npy", env.model.decoding)


def decode(folder: Path, method: str) -> str:
    arrays, truth = dict(np.load(folder / "arrays.npz")), np.load(folder / "truth.npy")

    def work(arrays: dict[str, np.ndarray]) -> decoders.Abstraction:
        episodes = decoders.Episodes.from_arrays(**arrays)
        return decoders.decode(episodes, N_STATES, method=method, verdict=method == "auto")

    work({name: array[:3_000] % 10_000 for name, array in arrays.items()})  # loads the kernels
    (seconds, found), gigabytes = timed(work, arrays), peak_gigabytes()
    error = decoders.misclassification(truth, found.predict(np.arange(len(truth))))
    ends = arrays["observations"][:, :-1].ravel(), arrays["observations"][:, 1:].ravel()
    builds = seconds / timed(csr_array, (np.ones(len(ends[0])), ends))[0]
    return f"{builds:.1f} builds ({seconds:.1f} s), {gigabytes:.2f} GB, error {error:.4f}"


def measure(n_contexts: int, *methods: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(draw, Path(folder), n_contexts)
        return [in_new_process(decode, Path(folder), method) for method in methods]


def ratings(n_items: int = 1_700, n_users: int = 943) -> decoders.Episodes:
    """Each user rates items that are popular and suit their taste, and none twice."""
    rng = np.random.default_rng(0)
    genres, quality = rng.normal(size=(n_items, 6)), rng.normal(3.5, 0.5, n_items)
    items, stars = [], []
    for length in np.clip(rng.lognormal(4.3, 0.95, n_users), 20, 700).astype(int):
        taste, appeal, seen = rng.normal(size=6), -np.log(np.arange(n_items) + 30), []
        for _ in range(length):
            taste = 0.9 * taste + 0.44 * rng.normal(size=6)
            seen.append((appeal + 0.9 * genres @ taste + rng.gumbel(size=n_items)).argmax())
            appeal[seen[-1]] = -np.inf
        items.append(np.array(seen))
        stars.append(rng.normal(quality[seen[:-1]] + rng.normal(0, 0.4), 0.9).round().clip(1, 5))
    return decoders.Episodes.from_arrays(items, rewards=stars)


def first_command() -> Row:
    """The better of two first runs of `bmdp decode`, against the better of the runs after them."""
    episodes = bmdp_gym.simulate(BlockEnv("Random", HORIZON), 50).episodes
    table = {
        "episode": np.repeat(np.arange(episodes.n_episodes), HORIZON),
        "observation": episodes.before_and_after(episodes.observations)[0],
        "action": episodes.actions,
        "reward": episodes.rewards,
    }

    def seconds(path: Path, cache: Path) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "bmdp_gym", "decode", path]
        settings = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        subprocess.run(command, env=settings, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    with tempfile.TemporaryDirectory() as folder:
        csv.write_csv(pa.table(table), path := Path(folder, "log.csv"))
        runs = [[seconds(path, Path(folder, cache)) for _ in range(2)] for cache in "ab"]
    first, later = np.min(runs, axis=0)
    measured = f"{first:.1f} s, {first / later:.1f} times"
    return Row("The first `bmdp decode` of a CSV of 5,000 rows", measured, f"later: {later:.1f} s")


def run() -> Iterator[Row]:
    ours, rival = measure(10**6, "auto", "svd-kmeans")
    yield Row("n = 10⁶, 2 × 10⁷ transitions", ours, f"`svd-kmeans`, unchecked: {rival}")

    envs = (BlockEnv("TwoState", HORIZON, n_contexts=2_000, epsilon=e) for e in (0, 0.3))
    noise, structure = (without_rewards(bmdp_gym.simulate(env, 500)) for env in envs)
    for n_states, how in (None, "chosen"), (2, "given"):
        slow, quick = (
            min(timed(decoders.decode, data, n_states)[0] for _ in range(2))
            for data in (noise, structure)
        )
        case = f"n = 2,000, 50,000 transitions of noise, S {how}"
        yield Row(case, f"{slow:.2f} s, {slow / quick:.1f} times", f"with structure: {quick:.2f} s")

    seconds, found = timed(decoders.decode, data := ratings())
    case = f"{data.n_steps:,} ratings of 1,700 items, S chosen"
    yield Row(case, f"{seconds:.1f} s, {found.n_states} states")
    yield first_command()
