"""Speed and memory of the decoders.

`Random` with S = 4 and A = 3, from arrays to a finished abstraction, verdict and episode
reliability included. A pass is SciPy's `N @ Z` plus `N.T @ Z` for the pooled CSR counts and a dense
n × S array, timed in the same process. Memory is the peak of a new process, input arrays included.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bmdp_gym
import decoders
from benchmarks.harness import Row, best_seconds, in_new_process, peak_gigabytes
from bmdp_gym.envs import BlockEnv

HORIZON, N_STATES = 100, 4


def draw(folder: Path, n_contexts: int, n_transitions: int, with_rewards: bool) -> None:
    env = BlockEnv("Random", HORIZON, n_contexts=n_contexts, n_states=N_STATES, n_actions=3)
    episodes = bmdp_gym.simulate(env, n_transitions // HORIZON).episodes
    arrays = {"observations": episodes.observations, "actions": episodes.actions}
    arrays |= {"rewards": episodes.rewards} if with_rewards else {}
    shaped = {name: array.reshape(episodes.n_episodes, -1) for name, array in arrays.items()}
    np.savez(folder / "arrays.npz", **shaped)
    np.save(folder / "truth.npy", env.model.decoding)


def decode(folder: Path, method: str, repeats: int) -> dict[str, float]:
    arrays, truth, results = dict(np.load(folder / "arrays.npz")), np.load(folder / "truth.npy"), []

    def work() -> None:
        episodes = decoders.Episodes.from_arrays(**arrays)
        results[:] = [decoders.decode(episodes, N_STATES, method=method)]

    warm_up = {name: array[:30] % 100 for name, array in arrays.items()}
    decoders.decode(decoders.Episodes.from_arrays(**warm_up), 2, method=method)
    seconds, gigabytes = best_seconds(work, repeats), peak_gigabytes()
    error = decoders.misclassification(truth, results[0].predict(np.arange(len(truth))))
    matrix = decoders.Counts.from_episodes(decoders.Episodes.from_arrays(**arrays)).matrix()
    dense = np.random.default_rng(0).random((matrix.shape[0], N_STATES))
    passes = seconds / best_seconds(lambda: (matrix @ dense, matrix.T @ dense), 5)
    return {"seconds": seconds, "gigabytes": gigabytes, "passes": passes, "error": error}


def measure(
    n_contexts: int,
    n_transitions: int,
    method: str = "auto",
    rewards: bool = False,
    repeats: int = 2,
) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(draw, Path(folder), n_contexts, n_transitions, rewards)
        return in_new_process(decode, Path(folder), method, repeats)


def compilation_seconds() -> float:
    """`bmdp demo` with an empty cache of kernels, less the same with a full one."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "bmdp_gym", "demo"]
        settings = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": folder}}
        cold, warm = (
            best_seconds(
                lambda: subprocess.run(command, capture_output=True, check=True, **settings), 1
            )
            for _ in range(2)
        )
    return cold - warm


def run() -> Iterator[Row]:
    seconds = compilation_seconds()
    yield Row("First-use compilation", f"{seconds:.0f} s")
    for rewards, note in (False, ""), (True, ", with rewards"):
        seconds = measure(1_000, 30_000, rewards=rewards, repeats=7)["seconds"]
        case = f"n = 1,000, 30,000 transitions, warm{note}"
        yield Row(case, f"{seconds:.3f} s")

    def summary(result: dict[str, float]) -> str:
        return (
            "{passes:.1f} passes ({seconds:.1f} s), {gigabytes:.2f} GB, error {error:.4f}".format(
                **result
            )
        )

    small, large = measure(10**5, 2 * 10**6), measure(10**6, 2 * 10**7)
    yield Row("n = 10⁵, 2 × 10⁶ transitions", summary(small))
    for result, note in (large, ""), (measure(10**6, 2 * 10**7, rewards=True), ", with rewards"):
        result["passes"] <= 30 and result["gigabytes"] <= 1.5
        yield Row(f"n = 10⁶, 2 × 10⁷ transitions{note}", summary(result))
    passes, memory = (large[key] / small[key] for key in ("passes", "gigabytes"))
    measured = f"{passes:.2f} times the passes, {memory:.1f} times the memory"
    yield Row("From n = 10⁵ to 10⁶", measured)

    result = measure(20_000, 2 * 10**6, "two-phase", repeats=1)
    case = "Two-phase, n = 20,000, 2 × 10⁶ transitions"
    yield Row(case, summary(result))
