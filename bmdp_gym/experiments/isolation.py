"""Workers for code that may hang or crash, which must cost one run and not the experiment."""

import faulthandler
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import contextmanager
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from bmdp_gym.experiments.runner import ignoring_interrupts

# One thread each makes times and results the same for any number of workers. A dumb terminal
# keeps their progress bars off the caller's.
ENVIRONMENT = {"TERM": "dumb"} | {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")
}
IDLE_SECONDS = 10  # after which a worker leaves, as it must if its caller was killed

TimeLimit = Callable[[float], Any]


class Stopped(Enum):
    TIMED_OUT = "it ran past the time limit"
    CRASHED = "its process died, perhaps for lack of memory"


def isolated(
    work: Callable[[Any, TimeLimit], Any], items: Sequence[Any], jobs: int | None
) -> Iterator[tuple[Any, Any]]:
    """Each item with `work(item, time_limit)`, or why that `Stopped`, in the order of finishing.

    Within `with time_limit(seconds)`, work that takes longer ends its worker.
    """
    waiting = deque(enumerate(items))
    running: dict[Any, tuple[Any, Any, Path]] = {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        # A worker that has grown is replaced between two items, which loses nothing.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")

        def start(worker: Any) -> None:
            index, item = waiting.popleft()
            note = Path(folder, str(index))
            with ignoring_interrupts():
                running[worker.submit(work, item, partial(_time_limit, note))] = worker, item, note

        try:
            for _ in range(min(jobs or cpu_count(), cpu_count(), len(waiting))):
                start(_new_worker())
            while running:
                future = wait(running, return_when=FIRST_COMPLETED).done.pop()
                worker, item, note = running[future]
                if died := isinstance(future.exception(), BrokenExecutor):
                    late = note.exists() and note.stat().st_size
                    yield item, Stopped.TIMED_OUT if late else Stopped.CRASHED
                else:
                    yield item, future.result()
                del running[future]
                if died or not waiting:
                    worker.shutdown(kill_workers=True)
                if waiting:
                    start(_new_worker() if died else worker)
        finally:
            for worker, _, _ in running.values():
                worker.shutdown(kill_workers=True)


def _new_worker() -> Any:
    return ProcessPoolExecutor(1, timeout=IDLE_SECONDS, env=ENVIRONMENT)


@contextmanager
def _time_limit(note: Path, seconds: float) -> Iterator[None]:
    """This watchdog needs no GIL, so it also stops compiled code. It first writes to `note`."""
    with note.open("w") as file:
        faulthandler.dump_traceback_later(seconds, exit=True, file=file)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
