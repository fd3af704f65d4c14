import os
import socket
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import decoders
from decoders.sources import logs
from decoders.sources.tables import log as table_log
from decoders.support import dask_cluster as cluster
from decoders.support.parallel import is_abandoned, map_in_order
from decoders.support.worker_warnings import KeepingWarnings
from tests.decoders.plain import everything


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as local:
        yield local.scheduler_address


@pytest.fixture
def shards(tmp_path, monkeypatch):
    """Interleaved episodes in two Parquet files of five parts each, and in a CSV file."""
    monkeypatch.setattr(table_log, "CHUNK_ROWS", 100)
    monkeypatch.chdir(tmp_path)  # the workers have another folder
    rng = np.random.default_rng(0)
    for name in ("a.parquet", "b.parquet", "c.csv"):
        sizes = {"episode": 9, "observation": 12, "action": 2}
        columns = {column: rng.integers(size, size=500) for column, size in sizes.items()}
        table = pa.table(columns | {"reward": rng.random(500)})
        if name.endswith("csv"):
            table.to_pandas().to_csv(name, index=False)
        else:
            pq.write_table(table, name, row_group_size=100)
    return "."


@pytest.mark.parametrize("threads", [True, False])
def test_results_come_in_order(threads):
    def slow_for_the_first(number):
        time.sleep(0.05 * (number == 0))
        return number**2

    assert list(map_in_order(slow_for_the_first, range(5), threads=threads)) == [0, 1, 4, 9, 16]


def test_threads_stay_only_a_little_ahead():
    begun = []
    results = map_in_order(begun.append, range(100), jobs=2, threads=True)
    next(results)
    results.close()
    assert len(begun) <= 5  # the one that was taken, and two for each thread


@pytest.mark.parametrize("where", ["threads", "cluster"])
@pytest.mark.skipif(os.cpu_count() < 2, reason="it needs two workers")
def test_a_slow_item_holds_up_no_other_and_learns_that_it_is_abandoned(request, where, tmp_path):
    def work(number):
        (tmp_path / str(number)).touch()
        while not (is_abandoned() if number == 0 else (tmp_path / "0").exists()):
            time.sleep(0.01)
        (tmp_path / f"{number} ended").touch()
        return number

    scheduler = request.getfixturevalue("scheduler") if where == "cluster" else None
    results = map_in_order(work, range(2), threads=True, scheduler=scheduler, by_finishing=True)
    assert next(results) == 1 and not (tmp_path / "0 ended").exists()
    results.close()
    deadline = time.monotonic() + 60
    while not (tmp_path / "0 ended").exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=address):
            list(map_in_order(abs, [1], scheduler=address))


def test_work_runs_on_the_cluster_and_errors_come_back(scheduler, shards, tmp_path):
    items = [(len, "not a task"), 2]
    results = list(map_in_order(lambda item: (item, os.getpid()), items, scheduler=scheduler))
    assert [item for item, _ in results] == items
    assert os.getpid() not in {process for _, process in results}

    (tmp_path / "bad.csv").write_text("episode,observation,reward\n0,1,1\n0,2,x\n0,1,\n")
    with pytest.raises(ValueError, match=r"bad\.csv, row 3: the reward 'x'"):
        decoders.count("bad.csv", scheduler=scheduler)


def test_counts_are_the_local_ones_although_a_worker_is_killed(
    scheduler, shards, tmp_path, monkeypatch
):
    expected = everything(decoders.count(shards))
    assert everything(decoders.count(shards, scheduler=scheduler)) == expected
    marker = tmp_path / "killed"

    def with_one_death(function, parts, **settings):
        def work(numbered):
            number, part = numbered
            if number == 3 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), 9)
            return function(part)

        return (
            map_in_order(work, list(enumerate(parts)), **settings) if settings["scheduler"] else ()
        )

    monkeypatch.setattr(logs, "map_in_order", with_one_death)
    assert everything(decoders.count(shards, scheduler=scheduler)) == expected
    assert marker.exists()


@pytest.mark.parametrize("name", ["read by the workers.h5", "sent to them.npz"])
def test_labels_are_the_local_ones_although_a_worker_is_killed(
    scheduler, name, tmp_path, little_memory
):
    little_memory(500, chunk_bytes=2_000)
    states = np.random.default_rng(0).integers(2, size=3_000).cumsum() % 3
    frames = np.random.default_rng(1).normal(np.eye(3)[states], 0.4)
    path, marker, caller = tmp_path / name, tmp_path / "killed", os.getpid()
    if is_read := name.endswith("h5"):
        with h5py.File(path, "w") as file:
            file["observations"] = frames
    else:
        np.savez(path, observations=frames)

    class Nearest:
        n_states = 3

        def predict(self, batch):
            if os.getpid() != caller and frames[1_500, 0] in batch and not marker.exists():
                marker.touch()
                if is_read:
                    os.kill(os.getpid(), 9)
            return batch.argmax(axis=1)

    local, shared = (decoders.assess(path, Nearest(), scheduler=s) for s in (None, scheduler))
    assert np.array_equal(local.transition, shared.transition) and local.verdict == shared.verdict
    assert marker.exists()


def test_without_dask_the_advice_installs_from_a_path(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match=r'pip install "\.\[dask\]"'):
        list(map_in_order(abs, [1], scheduler="unused"))


@pytest.mark.parametrize("where", ["here", "threads", "processes", "cluster"])
def test_warnings_reach_the_caller_every_time(request, where):
    class ParticularWarning(RuntimeWarning):
        def __init__(self, *, number):
            super().__init__(f"about {number}")

    def work(number):
        warnings.warn(ParticularWarning(number=number), stacklevel=1)
        return number

    settings = {"jobs": 1 if where == "here" else 2, "threads": where == "threads"}
    if where == "cluster":
        settings["scheduler"] = request.getfixturevalue("scheduler")
    for _ in range(2):  # a worker lives on, and must not think that it has warned already
        with pytest.warns(RuntimeWarning) as caught:
            assert list(map_in_order(work, range(3), **settings)) == [0, 1, 2]
        assert sorted(str(one.message) for one in caught) == ["about 0", "about 1", "about 2"]


def test_tasks_on_the_threads_of_a_worker_keep_their_own_warnings():
    together, before = threading.Barrier(3), (warnings.showwarning, list(warnings.filters))

    def work(number):
        together.wait(10)
        time.sleep(0.01 * number)  # the others have finished by the time that the last one warns
        for text in ("all", "all", str(number)):
            warnings.warn(text, stacklevel=1)

    task = KeepingWarnings(work)
    task.caller = "another process"
    with ThreadPoolExecutor(3) as pool:
        texts = [[one[0] for one in caught] for _, caught in pool.map(task, range(3))]
    assert texts == [["all", "0"], ["all", "1"], ["all", "2"]]
    assert (warnings.showwarning, warnings.filters) == before


@pytest.fixture
def empty_cluster(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, processes=False, silence_logs=50, **settings
    ) as local:
        yield local


def test_a_cluster_without_workers_says_so_and_waits_for_one(empty_cluster):
    said = []
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda text, *_: (said.append(str(text)), empty_cluster.scale(1))
        assert list(map_in_order(abs, [-1], scheduler=empty_cluster.scheduler_address)) == [1]
    assert sum("has no workers" in text for text in said) == 1


def test_a_scheduler_that_is_lost_is_named(empty_cluster):
    address = empty_cluster.scheduler_address
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("always", ".*has no workers")
        warnings.showwarning = lambda *_: empty_cluster.close()
        with pytest.raises(ConnectionError, match=f"lost the Dask scheduler at {address}"):
            list(map_in_order(abs, [-1], scheduler=address))


@pytest.mark.skipif(os.name != "posix" or os.cpu_count() < 2, reason="it needs workers to watch")
def test_workers_end_with_a_caller_that_is_killed():
    code = """
import time
from decoders.support.parallel import is_abandoned, map_in_order
list(map_in_order(lambda _: (print("begun", flush=True), time.sleep(60)), [0], jobs=2))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as caller:
        assert caller.stdout.readline() == b"begun\n"
        caller.kill()
        caller.communicate(timeout=30)  # the pipe is open while a worker lives, busy or idle
