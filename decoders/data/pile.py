"""Join batches as they come, on disk once they are too many to hold."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.raw_rows import RawRows, Scratch
from decoders.data.stored import Stored


class Pile:
    """`batches.concatenate` for a stream of batches.

    Args:
        room: How many bytes of vectors and images it holds. Beyond that it moves them all to
            temporary files. By default, as many as a log that is not large.
        folder: Where those files are; by default in the system's temporary folder.
    """

    def __init__(self, room: float | None = None, folder: Path | None = None) -> None:
        self._room = streaming.HELD_BYTES if room is None else room
        self._folder, self._held = folder, list[Batch]()
        self._columns: Batch = None

    def add(self, batch: Batch) -> None:
        self._held.append(batch)
        self._room -= sum(part.nbytes for part in batches.leaves(batch) if _can_move(part))
        while self._room < 0 and self._held:
            batch = self._held.pop(0)
            if self._columns is None:
                self._columns = batches.apply(lambda _: _Column(self._folder), batch)
            batches.apply(_Column.add, self._columns, batch)

    def joined(self) -> Batch:
        """All the rows, in order."""
        if self._columns is None:
            return batches.concatenate(self._held)
        return batches.apply(_Column.joined, self._columns)


class _Column:
    """The parts of one array of the batches. Those that follow one another in the file are one."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.parts = folder, list[Any]()
        self.scratch: Scratch | None = None

    def add(self, part: Any) -> None:
        if _can_move(part):
            self.scratch = self.scratch or Scratch(self.folder)
            part, last = self.scratch.append(part), self.parts[-1] if self.parts else None
            if isinstance(last, RawRows) and (last.dtype, last.shape[1:]) == _form(part):
                n_rows = self.parts.pop().shape[0] + part.shape[0]
                part = replace(last, shape=(n_rows, *last.shape[1:]))
        self.parts.append(part)

    def joined(self) -> Any:
        parts = [Stored.of([p]) if isinstance(p, RawRows) else p for p in self.parts]
        return batches.concatenate(parts)


def _form(part: Any) -> tuple[np.dtype, tuple[int, ...]]:
    return part.dtype, part.shape[1:]


def _can_move(part: Any) -> bool:
    return isinstance(part, np.ndarray) and streaming.is_wide(part) and part.size > 0
