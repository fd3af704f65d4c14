"""A connection to a Dask scheduler, which says plainly when it is idle, lost or failing."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 2.0  # of waiting for a result, before asking whether there are any workers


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
        with self._connected():
            return self.client.submit(lambda: function(item), pure=False)

    def result(self, future: Any) -> Any:
        """Wait for as long as it takes, since a cluster may start workers once it has work."""
        from distributed import KilledWorker

        has_warned = False
        while not self._is_done(future):
            if not has_warned and (has_warned := not self.n_threads()):
                warnings.warn(
                    f"the Dask scheduler at {self.address} has no workers, so this waits until one "
                    f"joins: start one with `dask worker {self.address}`",
                    stacklevel=2,
                )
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

    def _is_done(self, future: Any) -> bool:
        with self._connected():
            try:
                future.exception(timeout=PATIENCE_SECONDS)
            except TimeoutError:
                return False
        return True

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
