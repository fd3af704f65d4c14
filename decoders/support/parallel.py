"""Run one function over many items, on this machine's cores or on a Dask cluster."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from decoders.support.dask_cluster import DaskCluster, is_cancelled
from decoders.support.worker_warnings import KeepingWarnings, warning_again

Item = TypeVar("Item")
Result = TypeVar("Result")

WATCH_SECONDS = 0.5  # between a local worker's looks at its parent

_THREAD = threading.local()


def map_in_order(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    scheduler: str | None = None,
    jobs: int | None = None,
    threads: bool = False,
    by_finishing: bool = False,
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item, in order, as the results arrive.

    Warnings reach the caller wherever the work runs, and local workers end with the caller.

    Args:
        scheduler: The address of a Dask scheduler. Without one the work runs on local cores.
        jobs: The most local cores to use; by default all.
        threads: Use local threads instead of processes, for work that releases the GIL.
        by_finishing: Take the order of finishing instead, so that a slow item holds up no other.
    """
    if jobs is not None and jobs < 1:
        raise ValueError(f"the number of jobs must be at least 1, got {jobs}")
    if scheduler is not None:
        return warning_again(_on_cluster(KeepingWarnings(function), items, scheduler, by_finishing))

    import joblib

    jobs = min(jobs or joblib.cpu_count(), joblib.cpu_count())
    if threads:
        return _on_threads(function, items, jobs, by_finishing)
    parallel = joblib.Parallel(
        jobs,
        return_as="generator_unordered" if by_finishing else "generator",
        initializer=_end_with_parent,
        initargs=(os.getpid(),),
    )
    return warning_again(parallel(map(joblib.delayed(KeepingWarnings(function)), items)))


def is_abandoned() -> bool:
    """Whether the caller no longer wants the result that this thread works on.

    Neither a thread nor a Dask task can be stopped from outside, so long work has to ask.
    """
    return _THREAD.abandoned.is_set() if hasattr(_THREAD, "abandoned") else is_cancelled()


def _end_with_parent(parent: int) -> None:
    """A process that is killed cannot stop its workers, so each watches for being orphaned."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps the id of its parent
        threading.Thread(target=watch, daemon=True).start()


def _on_threads(
    function: Callable[..., Result], items: Iterable, jobs: int, by_finishing: bool
) -> Generator[Result, None, None]:
    def first_done(futures: list[Future]) -> Future:
        return wait(futures, return_when=FIRST_COMPLETED).done.pop()

    abandoned = threading.Event()
    pool = ThreadPoolExecutor(jobs, initializer=setattr, initargs=(_THREAD, "abandoned", abandoned))
    try:
        submit = partial(pool.submit, function)
        done = _finished(submit, first_done, items, lambda: 2 * jobs, by_finishing)
        yield from map(Future.result, done)
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _on_cluster(
    function: Callable[..., Result], items: Iterable, address: str, by_finishing: bool
) -> Generator[Result, None, None]:
    with closing(DaskCluster(address)) as cluster:
        submit, ahead = partial(cluster.submit, function), lambda: 4 * cluster.n_threads()
        done = _finished(submit, cluster.first_done, items, ahead, by_finishing)
        yield from map(cluster.result, done)


def _finished(
    submit: Callable[[Any], Any],
    first_done: Callable[[list], Any],
    items: Iterable,
    ahead: Callable[[], int],
    by_finishing: bool,
) -> Iterator:
    """Finished futures. Only `ahead()` run in front of the caller, lest results pile up."""
    running: list = []

    def take() -> Any:
        return running.pop(running.index(first_done(running if by_finishing else running[:1])))

    room = ahead()
    for item in items:
        running.append(submit(item))
        if len(running) > room:
            yield take()
            room = ahead()  # workers come and go
    while running:
        yield take()
