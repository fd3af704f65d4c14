"""Run one function over many items, on this machine's cores or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10


def map_in_order(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    scheduler: str | None = None,
    jobs: int | None = None,
    threads: bool = False,
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, as the results arrive.

    Args:
        scheduler: The address of a Dask scheduler. Without one the work runs on local cores.
        jobs: The most local cores to use; by default all.
        threads: Use local threads instead of processes, for work that releases the GIL.
    """
    if jobs is not None and jobs < 1:
        raise ValueError(f"the number of jobs must be at least 1, got {jobs}")
    if scheduler is not None:
        return _on_cluster(function, items, scheduler)

    import joblib

    jobs = min(jobs or joblib.cpu_count(), joblib.cpu_count())
    if threads:
        return _on_threads(function, items, jobs)
    parallel = joblib.Parallel(jobs, return_as="generator")
    return parallel(joblib.delayed(function)(item) for item in items)


def _on_threads(function: Callable[..., Result], items: Iterable, jobs: int) -> Iterator[Result]:
    with ThreadPoolExecutor(jobs) as pool:
        yield from _results(lambda item: pool.submit(function, item), items, lambda: 2 * jobs)


def _on_cluster(function: Callable[..., Result], items: Iterable, address: str) -> Iterator[Result]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError(
            'a scheduler needs Dask: run pip install ".[dask]" in your clone of bmdp-gym'
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"cannot reach the Dask scheduler at {address}: {error}") from None

    def submit(item: Any) -> Any:
        # In a closure, Dask cannot mistake a tuple or a string in the item for a task of its own.
        return client.submit(lambda: function(item), pure=False)

    with client:
        try:
            yield from _results(submit, items, lambda: 4 * sum(client.nthreads().values()))
        except KilledWorker as error:
            raise OSError("a task killed several Dask workers; give them more memory") from error


def _results(submit: Callable[..., Any], items: Iterable, ahead: Callable[[], int]) -> Iterator:
    """Stay only `ahead()` items in front of the caller, so that results cannot pile up."""
    running: deque = deque()
    room = ahead()
    try:
        for item in items:
            running.append(submit(item))
            if len(running) > room:
                yield running.popleft().result()
                room = ahead()  # workers come and go
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
