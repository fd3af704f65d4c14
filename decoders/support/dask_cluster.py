"""A connection to a Dask scheduler, which says plainly when it is idle, lost or failing."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 2.0  # of waiting for a result, before asking whether there are any workers
GLANCE_SECONDS = 0.1  # of waiting for the oldest task, before looking at the others


class DaskCluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise ValueError(
                'a scheduler needs Dask: run pip install ".[dask]" in your clone of bmdp-gym'
            ) from None
        try:
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ConnectionError(
                f"cannot reach the Dask scheduler at {address}: {error}"
            ) from None
        self.address = address

    def n_threads(self) -> int:
        with self._connected():
            return sum(self.client.nthreads().values())

    def submit(self, function: Callable[[Any], Any], item: Any) -> Any:
        # In a closure, Dask cannot mistake a tuple or a string in the item for a task of its own.
        # It may hold a whole classifier, and Dask's advice on large tasks is of no use to a user.
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(lambda: function(item), pure=False)

    def first_done(self, futures: list[Any]) -> Any:
        """Wait for as long as it takes, since a cluster may start workers once it has work."""
        has_warned, since = False, time.monotonic()
        while not (done := [future for future in futures if future.done()]):
            with self._connected(), suppress(TimeoutError):
                futures[0].exception(timeout=GLANCE_SECONDS)
            if has_warned or time.monotonic() < since + PATIENCE_SECONDS:
                continue
            has_warned, since = not self.n_threads(), time.monotonic()
            if has_warned:
                warnings.warn(
                    f"the Dask scheduler at {self.address} has no workers, so this waits until one "
                    f"joins: start one with `dask worker {self.address}`",
                    stacklevel=2,
                )
        return done[0]

    def result(self, future: Any) -> Any:
        from distributed import KilledWorker

        with self._connected():
            if (error := future.exception()) is None:
                return future.result()
        if isinstance(error, KilledWorker):
            raise OSError("a task killed several Dask workers; give them more memory") from error
        raise error.with_traceback(future.traceback())

    def close(self) -> None:
        """The scheduler then drops the work that is left."""
        # A client that is closed while it tries to reconnect logs a long traceback.
        logger = logging.getLogger("distributed.client")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            self.client.close()
        finally:
            logger.disabled = was_disabled

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Around calls to the scheduler, whose loss Dask reports in many ways."""
        from distributed import CancelledError

        try:
            yield
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise ConnectionError(
                f"lost the Dask scheduler at {self.address}: it stopped, or cancelled the work"
            ) from error


def is_cancelled() -> bool:
    """Whether this thread runs a Dask task that its client has dropped, or died without."""
    if "distributed" not in sys.modules:
        return False
    try:
        worker = sys.modules["distributed"].get_worker()
        return bool(worker.state.tasks[worker.get_current_task()].state == "cancelled")
    except (ValueError, KeyError):  # this is no worker, or no task
        return False
