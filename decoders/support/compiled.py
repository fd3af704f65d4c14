"""Compile kernels with Numba, and run them on all cores.

Work is cut into pieces by its size alone, and the pieces' results are combined in order, so the
result does not depend on the number of cores.
"""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numba.core import event

# Starting threads costs more than a loop over fewer edges than this.
EDGES_PER_PIECE = 100_000
MAX_PIECES = 32

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, keep the result on disk, and let threads run it side by side."""
    try:
        return numba.njit(function, cache=True, **_OPTIONS, **options)
    except RuntimeError:  # neither the install nor the home folder can be written to
        return numba.njit(function, **_OPTIONS, **options)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no arrays. It counts no references, and compiles in half the time."""
    return kernel(function, _nrt=False, no_rewrites=True)


def n_cores() -> int:
    """All of them, unless NUMBA_NUM_THREADS says fewer, as it does in joblib's workers."""
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def in_threads(function: Callable[..., Any], tasks: Sequence[tuple], n_edges: int) -> list[Any]:
    """The results of `function(*task)` for each task, in order."""
    n_threads = min(n_cores(), len(tasks))
    if n_threads == 1 or n_edges < EDGES_PER_PIECE:
        return [function(*task) for task in tasks]
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(lambda task: function(*task), tasks))


def over_contexts(function: Callable[..., Any], offsets: np.ndarray, *arguments: Any) -> list[Any]:
    """Call `function(begin, end, *arguments)` on ranges of contexts with equally many edges."""
    n_contexts, n_edges = len(offsets) - 1, int(offsets[-1])
    n_pieces = min(n_edges // EDGES_PER_PIECE, MAX_PIECES)
    if n_pieces < 2:
        return [function(0, n_contexts, *arguments)]
    cuts = np.searchsorted(offsets, np.arange(n_pieces) * n_edges // n_pieces).tolist()
    tasks = [(begin, end, *arguments) for begin, end in pairwise([*cuts, n_contexts])]
    return in_threads(function, tasks, n_edges)


class _Announcer(event.Listener):
    """Explain the pause, the first time that a kernel is not in the cache."""

    announced = False

    def on_start(self, compilation: event.Event) -> None:
        is_ours = compilation.data["dispatcher"].py_func.__module__.startswith(
            ("decoders.", "bmdp_gym.")
        )
        if is_ours and not self.announced:
            self.announced = True
            print("Compiling numerical kernels. This takes some seconds, once.", file=sys.stderr)

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
