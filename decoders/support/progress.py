"""Progress bars for long work, drawn on standard error when that is a terminal."""

import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_DRAWING = threading.Lock()


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Yield the items, with a bar that disappears when they run out. Work within it gets none."""
    return _with_bar(items, description, total) if sys.stderr.isatty() else items


def _with_bar(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    from rich import console, progress

    if not _DRAWING.acquire(blocking=False):
        yield from items
        return
    try:
        stderr = console.Console(stderr=True)
        yield from progress.track(items, description, total=total, console=stderr, transient=True)
    finally:
        _DRAWING.release()
