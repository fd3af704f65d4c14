"""Read a table whose vectors or images are too many to hold.

Arranging rows only asks whether two observations are equal, so a hash stands in for each. The
values stay where they are if the file holds a plain array, and else go to a temporary file.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.episodes import Episodes
from decoders.data.hashing import hashes
from decoders.data.pile import Pile
from decoders.data.stored import Stored
from decoders.sources.tables.arranging import naming_rows
from decoders.sources.tables.files import TableFile
from decoders.sources.tables.roles import OBSERVATIONS
from decoders.sources.tables.rows import read_observations
from decoders.support.progress import track


class Frames:
    """The observations of some files. The column "row" has a file's number above `row_bits`."""

    def __init__(self, files: Sequence[TableFile], row_bits: int) -> None:
        self.files, self.row_bits = files, row_bits
        self.pile, self.hashes = Pile(room=0), list[np.ndarray]()
        self._array = cache(self._open)

    def set_aside(self, chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """The chunks as they are if their observations can be held, and else with hashes."""
        first, size = [], 0
        for chunk in chunks:
            first.append(chunk)
            size += sum(chunk[r].nbytes for r in _roles(chunk) if pa.types.is_nested(chunk[r].type))
            if size > streaming.HELD_BYTES:
                break
        opening = (first.pop(0) for _ in range(len(first)))
        if size <= streaming.HELD_BYTES:
            return opening
        total = sum(file.known_rows for file in self.files) // max(len(first[-1]), 1)
        return map(self._hashed, track(chain(opening, chunks), "Reading", total or None))

    def put_back(self, episodes: Episodes) -> Episodes:
        """The episodes of such chunks, with observations in place of hashes."""
        if not self.hashes:
            return episodes
        known = np.concatenate(self.hashes)
        order = np.argsort(known, kind="stable")
        rows = order[np.searchsorted(known[order], episodes.observations)]
        return replace(episodes, observations=streaming.view(self.pile.joined(), rows))

    def _hashed(self, chunk: pa.Table) -> pa.Table:
        with naming_rows(chunk["row"]):
            seen = read_observations(chunk)
        found = np.zeros(len(seen.present), np.int64)
        if seen.present.any():
            found = hashes(seen.values).view(np.int64)
        # Most next observations are another row's observation, and are kept once.
        is_kept = np.zeros(len(found), bool)
        is_kept[np.flatnonzero(seen.present)[np.unique(found[seen.present], True)[1]]] = True
        for number, role in enumerate(_roles(chunk)):
            own = slice(number * len(chunk), (number + 1) * len(chunk))
            if len(kept := np.flatnonzero(is_kept[own])):
                values = batches.take(seen.values, kept + own.start)
                self.pile.add(self._in_place(values, role, chunk["row"].to_numpy()[kept]))
                self.hashes.append(found[own][kept])
            column = pa.array(found[own], mask=~seen.present[own])
            chunk = chunk.set_column(chunk.column_names.index(role), role, column)
        return chunk

    def _in_place(self, values: Batch, role: str, origins: np.ndarray) -> Batch:
        """The rows of their file, if those hold just these values. Otherwise the values."""
        number, rows = np.divmod(origins, 1 << self.row_bits)
        array = self._array(int(number[0]), role)
        if array is None or not isinstance(values, np.ndarray):
            return values
        there = array.view(rows - self.files[number[0]].first_row)
        is_alike = (there.shape, there.dtype) == (values.shape, values.dtype)
        return there if is_alike and there[:].tobytes() == values.tobytes() else values

    def _open(self, number: int, role: str) -> Any:
        file = self.files[number]
        piece = file.in_place(at) if isinstance(at := file.layout[role], int) else None
        return None if piece is None else Stored.of([piece])


def _roles(chunk: pa.Table) -> list[str]:
    return [role for role in OBSERVATIONS if role in chunk.column_names]
