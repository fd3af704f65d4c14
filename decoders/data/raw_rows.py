"""Rows that lie one after another in a file: in a user's own, or in a temporary one."""

import tempfile
import threading
import weakref
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from decoders.data.stored import Fetch, given, row_bytes, spans
from decoders.support.files import Unchanged


class Scratch:
    """A temporary file without a name, so that nothing is left however the process ends."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self.size, self.lock = folder or tempfile.gettempdir(), 0, threading.Lock()
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def append(self, values: np.ndarray) -> "RawRows":
        offset = self.size
        try:
            with self.lock:
                self.file.seek(offset)
                self.size += self.file.write(np.ascontiguousarray(values).view(np.uint8).data)
                self.file.flush()
        except OSError as error:
            raise NoScratchRoom(
                f"cannot set observations aside in {self.folder} after {offset / 1e9:,.1f} GB "
                f"({error.strerror}): make room, or name another temporary folder with TMPDIR"
            ) from None
        return RawRows(self, offset, values.shape, values.dtype)


class NoScratchRoom(OSError):
    """A temporary file cannot grow, which is no fault of the source that is being read."""


@dataclass(frozen=True, eq=False)
class RawRows:
    """An array in C order, from the byte `offset` of a file on. It is a `Piece`."""

    file: Unchanged | Scratch
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def is_shared(self) -> bool:
        return isinstance(self.file, Unchanged)

    def fetch(self, rows: np.ndarray) -> Fetch:
        read = partial(self._read, spans(rows))
        if isinstance(self.file, Scratch):
            return given(read())
        self.file.check()  # here, since a worker may have a copy of another date
        return read

    def _read(self, ranges: list[tuple[int, int]]) -> np.ndarray:
        if isinstance(self.file, Scratch):
            with self.file.lock:
                return self._read_from(self.file.file, ranges)
        with self.file.path.open("rb") as file:
            return self._read_from(file, ranges)

    def _read_from(self, file: Any, ranges: list[tuple[int, int]]) -> np.ndarray:
        # A memory map would count every page that it touched as the process's own memory.
        n_rows, size = sum(stop - start for start, stop in ranges), row_bytes(self)
        values = np.empty((n_rows, *self.shape[1:]), self.dtype)
        free = values.reshape(-1).view(np.uint8).data
        for start, stop in ranges:
            file.seek(self.offset + start * size)
            if (found := file.readinto(free[: (stop - start) * size])) < (stop - start) * size:
                raise ValueError(f"{file.name} is cut short")
            free = free[found:]
        return values
