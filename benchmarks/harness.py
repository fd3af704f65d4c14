"""What every benchmark shares.

A benchmark is a module with a function `run()` that yields rows. The first line of its docstring
is the title of its section on the benchmarks page, and the rest is its method.
"""

import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class Row(NamedTuple):
    """One figure, and that of its strongest simple rival where it has one."""

    case: str
    measured: str
    rival: str = ""


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several timings, which is the one least disturbed by other programs."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        timings.append(time.perf_counter() - start)
    return min(timings)


def peak_gigabytes() -> float:
    """The most memory that this process has held, as Linux reports it."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e9


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a process of its own, where `peak_gigabytes` counts it alone."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
