"""Run one function over many items, on this machine's cores or on a Dask cluster."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from decoders.support.dask_cluster import DaskCluster
from decoders.support.worker_warnings import KeepingWarnings, warning_again

Item = TypeVar("Item")
Result = TypeVar("Result")

WATCH_SECONDS = 0.5  # between a local worker's looks at its parent


def map_in_order(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    scheduler: str | None = None,
    jobs: int | None = None,
    threads: bool = False,
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, as the results arrive.

    Warnings reach the caller wherever the work runs, and local workers end with the caller.

    Args:
        scheduler: The address of a Dask scheduler. Without one the work runs on local cores.
        jobs: The most local cores to use; by default all.
        threads: Use local threads instead of processes, for work that releases the GIL.
    """
    if jobs is not None and jobs < 1:
        raise ValueError(f"the number of jobs must be at least 1, got {jobs}")
    if scheduler is not None:
        return warning_again(_on_cluster(KeepingWarnings(function), items, scheduler))

    import joblib

    jobs = min(jobs or joblib.cpu_count(), joblib.cpu_count())
    if threads:
        return _on_threads(function, items, jobs)
    parallel = joblib.Parallel(
        jobs, return_as="generator", initializer=_end_with_parent, initargs=(os.getpid(),)
    )
    return warning_again(parallel(map(joblib.delayed(KeepingWarnings(function)), items)))


def _end_with_parent(parent: int) -> None:
    """A process that is killed cannot stop its workers, so each watches for being orphaned."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps the id of its parent
        threading.Thread(target=watch, daemon=True).start()


def _on_threads(function: Callable[..., Result], items: Iterable, jobs: int) -> Iterator[Result]:
    pool = ThreadPoolExecutor(jobs)
    try:
        yield from _results(partial(pool.submit, function), Future.result, items, lambda: 2 * jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def _on_cluster(
    function: Callable[..., Result], items: Iterable, address: str
) -> Generator[Result, None, None]:
    with closing(DaskCluster(address)) as cluster:
        submit = partial(cluster.submit, function)
        yield from _results(submit, cluster.result, items, lambda: 4 * cluster.n_threads())


def _results(
    submit: Callable[..., Any],
    result: Callable[..., Any],
    items: Iterable,
    ahead: Callable[[], int],
) -> Iterator:
    """Stay only `ahead()` items in front of the caller, so that results cannot pile up."""
    running: deque = deque()
    room = ahead()
    for item in items:
        running.append(submit(item))
        if len(running) > room:
            yield result(running.popleft())
            room = ahead()  # workers come and go
    while running:
        yield result(running.popleft())
