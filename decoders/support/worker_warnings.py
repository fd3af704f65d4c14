"""Carry the warnings of work in another process back to the caller, with its result."""

import inspect
import os
import threading
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

Caught = tuple[str, type[Warning], str, int]  # text, category, file and line

_INTERPRETER = uuid.uuid4()


class KeepingWarnings:
    """A function of one item that gives its result along with the warnings that it raised."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function, self.caller = function, _this_process()

    def __call__(self, item: Any) -> tuple[Any, list[Caught]]:
        if self.caller == _this_process():  # where warnings reach the caller by themselves
            return self.function(item), []
        with _CATCHER.catching() as caught:
            return self.function(item), list(caught)


def warning_again(
    outcomes: Generator[tuple[Any, list[Caught]], None, None],
) -> Generator[Any, None, None]:
    """The results of `KeepingWarnings`, with its warnings raised under the caller's filters."""
    shown: dict[Any, Any] = {}  # so that by default a repeated warning is shown once
    with closing(outcomes):
        for result, caught in outcomes:
            for text, category, file, line in caught:
                warnings.warn_explicit(text, category, file, line, registry=shown)
            yield result


def _this_process() -> tuple[uuid.UUID, int]:
    return _INTERPRETER, os.getpid()  # a fork shares the first, and another machine may the second


class _Catcher:
    """`warnings.catch_warnings` for tasks on the threads of one worker.

    That call changes the whole process, so the first task enters it and the last one leaves.
    """

    def __init__(self) -> None:
        self.lock, self.changes = threading.Lock(), ExitStack()
        self.of_thread: dict[int, dict[Caught, None]] = {}

    @contextmanager
    def catching(self) -> Iterator[dict[Caught, None]]:
        thread = threading.get_ident()
        with self.lock:
            if not self.of_thread:
                self.changes.enter_context(warnings.catch_warnings(action="always"))
                self.show_here, warnings.showwarning = warnings.showwarning, self._show
            self.of_thread[thread] = {}
        try:
            yield self.of_thread[thread]
        finally:
            with self.lock:
                del self.of_thread[thread]
                if not self.of_thread:
                    self.changes.close()

    def _show(
        self,
        message: Any,
        category: Any,
        filename: str,
        lineno: int,
        file: Any = None,
        line: Any = None,
    ) -> None:
        if (caught := self.of_thread.get(threading.get_ident())) is None:
            self.show_here(message, category, filename, lineno, file, line)
            return
        # A category with a constructor of its own could not be made again from the text.
        plain = next(kind for kind in category.__mro__ if _takes_text(kind))
        caught[str(message), plain, filename, lineno] = None


def _takes_text(category: Any) -> bool:
    return issubclass(category, Warning) and not inspect.isfunction(category.__init__)


_CATCHER = _Catcher()
