"""Counting a large log.

Parquet files of 10⁸ rows of `episode`, `observation` and `action`: 10⁴ contexts, 4 actions, and
episodes of 100 rows, of which 10,000 run at once if interleaved. Times are ratios to
`pyarrow.parquet.read_table`, each the best of three runs in a process of its own. The cluster has
two local workers, one of which is killed while it counts.
"""

import hashlib
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import decoders
from benchmarks.harness import Row, in_new_process, peak_gigabytes

CONTEXTS, ACTIONS, SUCCESSORS = 10_000, 4, 250
BLOCKS, EPISODES, LENGTH = 100, 10_000, 100  # a block of episodes is one row group


def write_log(path, interleaved):
    rng = np.random.default_rng(0)
    first_successor = rng.integers(CONTEXTS, size=(CONTEXTS, ACTIONS))
    schema = pa.schema(dict.fromkeys(["episode", "observation", "action"], pa.int64()))
    with pq.ParquetWriter(path, schema) as writer:
        for block in range(BLOCKS):
            action = rng.integers(ACTIONS, size=(LENGTH, EPISODES))
            observation = rng.integers(CONTEXTS, size=action.shape)
            for step in range(1, LENGTH):
                first = first_successor[observation[step - 1], action[step - 1]]
                observation[step] = (first + 37 * (observation[step] % SUCCESSORS)) % CONTEXTS
            episode = np.broadcast_to(block * EPISODES + np.arange(EPISODES), action.shape)
            if interleaved:  # with ids in no order, as a server hands them out
                episode = episode * 2_654_435_761 % 2**32
            columns = [c.ravel("C" if interleaved else "F") for c in (episode, observation, action)]
            writer.write_table(pa.table(columns, schema=schema))


def fingerprint(counts):
    arrays = counts.offsets, counts.action, counts.target, counts.count, counts.starts
    return hashlib.sha256(np.concatenate(arrays)).hexdigest()


def least_seconds(work):
    """By the clock and in processor time."""
    timings = []
    for _ in range(3):
        start = np.array([time.perf_counter(), time.process_time()])
        work()
        timings.append([time.perf_counter(), time.process_time()] - start)
    return np.min(timings, axis=0)


def time_bare_read(path):
    return least_seconds(lambda: pq.read_table(path))


def time_count(path):
    found = []
    seconds = least_seconds(lambda: (found.clear(), found.append(decoders.count(path))))
    peak, counts = peak_gigabytes(), found[0]
    assert counts.n_transitions == BLOCKS * EPISODES * LENGTH
    return seconds, peak, len(counts.count), fingerprint(counts)


def count_on_cluster(path):
    """The fingerprint, and whether a worker that was counting was killed."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as cluster:
        killed, finished = threading.Event(), threading.Event()

        def kill_one():
            while cluster.scheduler.n_tasks < 20:
                if finished.wait(0.05):
                    return
            cluster.workers[0].process.process._process.kill()
            killed.set()

        threading.Thread(target=kill_one).start()
        try:
            counts = decoders.count(path, scheduler=cluster.scheduler_address)
            return fingerprint(counts), killed.is_set()
        finally:
            finished.set()


def run():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.parquet")
        prints = []
        for case in ("episode after episode", "interleaved"):
            write_log(path, case == "interleaved")
            bare = in_new_process(time_bare_read, path)
            seconds, peak, distinct, counted = in_new_process(time_count, path)
            prints.append(counted)
            for kind, ours, theirs in zip(("Clock", "Processor"), seconds, bare, strict=True):
                ratio = f"{ours / theirs:.1f} times ({ours:.1f} s, {theirs:.2f} s)"
                yield Row(f"{kind} time, {case}", ratio)
            memory = f"{peak:.2f} GB for {distinct:,} distinct transitions"
            yield Row(f"Memory, {case}", memory)
        counted, killed = count_on_cluster(path)
        result = "equal" if counted == prints[-1] else "DIFFERENT"
        result += "" if killed else ", but no worker was killed in time"
        yield Row("Dask against local counts, one worker killed", result)
