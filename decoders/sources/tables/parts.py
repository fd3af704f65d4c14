"""Read a stretch of a table, with one column for each role whatever the file's format."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from decoders.sources.logs import blaming
from decoders.sources.tables import cells, columns, ends, times
from decoders.sources.tables.arranging import column_of, naming_rows, without_empty_rows
from decoders.sources.tables.files import Columns, TableFile
from decoders.sources.tables.habits import Habits
from decoders.sources.tables.remarks import Remarks
from decoders.sources.tables.roles import OBSERVATIONS, VECTORS, plain_name
from decoders.sources.tables.sequences import unrolled

NO_UNIT = "the times are taken for seconds; if they are not, give the gap as a number in their unit"
RETURNS = (
    "the episode {} comes again, after others; pass interleaved=False (--no-interleaved) if the "
    "ids start again, or interleaved=True (--interleaved) if the episode goes on"
)


@dataclass(frozen=True)
class Part:
    """A stretch of a file that one worker reads. `origin` is the "row" of its first row."""

    file: TableFile
    origin: int
    selection: Any
    n_rows: int

    def chunks(self, habits: Habits, remarks: Remarks) -> Iterator[pa.Table]:
        """The `raw_chunks` as the log's habits have them, with their times read."""
        options = self.file.options
        for raw in self.raw_chunks(remarks):
            raw = with_copies(raw, habits.copies)
            chunk = {role: column_of(raw, role) for role in raw.column_names}
            with naming_rows(raw["row"]):
                if habits.finished is not None:
                    _refuse_return(chunk, *habits.finished)
                if habits.hides_ends:
                    _empty(chunk, ["next_observation"], ends.read_flags(raw)[1])
                if "time" in chunk:
                    time = times.parse(chunk.pop("time"), options.time_format)
                    keeps_order = habits.restarts or options.interleaved is False
                    chunk["clock" if keeps_order else "time"] = time
            if options.gap is not None and "time" in raw.column_names:
                chunk["expiry"] = times.expiry(time, options.gap)
                if isinstance(options.gap, timedelta) and times.lack_a_unit(time):
                    remarks.texts.add(f"{self.file.name}: {NO_UNIT}")
            if options.interleaved is False and "episode" in chunk:
                chunk["block"] = chunk.pop("episode")
            yield pa.table(chunk)

    def raw_chunks(self, remarks: Remarks) -> Iterator[pa.Table]:
        """Tables with a column for each role. There is at least one, if only an empty one."""
        file, origin = self.file, self.origin

        def warn(text: str) -> None:
            remarks.texts.add(f"{file.name}: {text}")

        with blaming(file.name, *file.damage):
            for stored in file.read(self.selection, self.n_rows, warn):
                size = len(next(iter(stored.values())))
                stored |= {at: pa.repeat(value, size) for at, value in file.partition.items()}
                rows = pa.array(np.arange(origin, origin := origin + size))
                with naming_rows(rows):
                    chunk = self._by_role(stored) | {"row": rows}
                    if file.options.sequences is not None:
                        chunk = unrolled(chunk, file.options.sequences)
                yield self._marked(chunk)
        if origin == self.origin:
            roles = [*file.layout, *["episode"] * (file.options.sequences is not None)]
            yield self._marked(dict.fromkeys(roles, pa.nulls(0)) | {"row": pa.nulls(0, "int64")})

    def _by_role(self, stored: Columns) -> dict[str, pa.Array]:
        file, chunk = self.file, {}
        for role, at in file.layout.items():
            if not isinstance(at, list):
                chunk[role] = columns.plain(stored[at], keep_codes=role in OBSERVATIONS)
            elif file.options.sequences is not None:
                chunk[role] = columns.as_sequences([columns.plain(stored[one]) for one in at])
            else:
                parts = [(file.names[one], columns.plain(stored[one])) for one in at]
                chunk[role] = columns.as_vectors(parts, file.words, file.options.missing)
            if role in OBSERVATIONS and file.options.keys is not None:
                chunk[role] = columns.with_keys(chunk[role], file.options.choose_keys)
        return chunk

    def _marked(self, chunk: dict[str, pa.Array]) -> pa.Table:
        """The chunk with its flags `combined`, and with nothing in cells that mean nothing."""
        names = {role: self.file.name_of(role) for role in self.file.layout}
        with naming_rows(chunk["row"]):
            chunk = ends.combined(chunk, names)
        # RLDS flags a row that holds the final observation alone.
        if "islast" in map(plain_name, names.values()) and "next_observation" not in chunk:
            _empty(chunk, ["action", "reward"], ends.read_flags(pa.table(chunk))[1])
        if (marker := self.file.options.missing) is not None:
            chunk |= {role: columns.without(marker, chunk[role]) for role in names.keys() & VECTORS}
            if "reward" in chunk:  # a step may well pay -1, so only other rows lose theirs
                is_step = cells.is_filled(chunk.get("action", chunk["observation"]))
                is_paid = cells.is_filled(columns.without(marker, chunk["reward"]))
                _empty(chunk, ["reward"], ~is_step & ~is_paid)
        return pa.table(chunk)


def with_copies(chunk: pa.Table, copies: int) -> pa.Table:
    """The chunk with the number of each row's environment as its episode id, if it has none."""
    if copies == 1 or "episode" in chunk.column_names:
        return chunk
    chunk = without_empty_rows(chunk)
    return chunk.append_column("episode", pa.array(chunk["row"].to_numpy() % copies))


def _refuse_return(chunk: dict[str, pa.Array], name: pa.Scalar, last_row: int) -> None:
    ids = chunk["episode"]
    with suppress(pa.ArrowException):  # ids of another type are other ids
        if (is_same := pc.equal(ids, name.cast(ids.type)).fill_null(False)).true_count:
            cells.refuse(np.array(is_same) & (chunk["row"].to_numpy() > last_row), ids, RETURNS)


def _empty(chunk: dict[str, pa.Array], roles: list[str], rows: np.ndarray) -> None:
    chunk |= {role: columns.emptied(chunk[role], rows) for role in chunk.keys() & roles}
