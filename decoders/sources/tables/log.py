"""A log in one table, or in several files that its episodes run through."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from warnings import warn

import numpy as np
import pyarrow as pa

from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import SMALL_ACTION, Episodes, encode_actions
from decoders.data.vocabulary import Vocabulary
from decoders.sources.logs import Log, Mapper, TooLong, blaming, merge_counts
from decoders.sources.options import OBSERVATIONS, Options, listed, positions, spelled
from decoders.sources.tables import cells
from decoders.sources.tables.arranging import BadRow, arrange, naming_rows, stack
from decoders.sources.tables.files import DAMAGE, TableFile
from decoders.sources.tables.remarks import Remark, Remarks
from decoders.sources.tables.rows import Rows
from decoders.sources.tables.stitching import (
    Interleaved,
    Piece,
    Shuffled,
    stitch,
    whole_episodes,
)
from decoders.support.checks import require_room

CHUNK_ROWS = 1 << 21
SAMPLE_ROWS = 1 << 12
USUAL_ROW_BYTES = 200  # with longer text than this, fewer rows are too many to hold
ROW_BITS = 44  # the column "row" holds a file's number above a row's number


@dataclass(frozen=True)
class Part:
    """A stretch of a file that one worker reads."""

    file: TableFile
    origin: int
    selection: Any
    options: Options
    n_rows: int

    def chunks(self) -> Iterator[pa.Table]:
        """Tables with a column for each role. There is at least one, if only an empty one."""
        origin = self.origin
        with blaming(self.file.name, *DAMAGE):
            for columns in self.file.read(self.selection, self.n_rows):
                chunk = self._by_role(columns, origin)
                origin += len(chunk)
                yield chunk
        if origin == self.origin:
            empty = {role: pa.nulls(0) for role in self.file.layout}
            yield pa.table(empty | {"row": pa.array([], pa.int64())})

    def _by_role(self, columns: dict[int, pa.ChunkedArray], origin: int) -> pa.Table:
        observed = [self.file.layout.get(role) for role in OBSERVATIONS]
        columns = {at: _plain(column, at in observed) for at, column in columns.items()}
        rows = pa.array(np.arange(origin, origin + len(next(iter(columns.values())))))
        table = {}
        for role, at in self.file.layout.items():
            with naming_rows(rows):
                column = self._vectors(columns, at) if isinstance(at, list) else columns[at]
            if role in OBSERVATIONS and self.options.keys is not None:
                column = self._chosen_keys(column.combine_chunks())
            table[role] = column
        return pa.table(table | {"row": rows})

    def _vectors(self, columns: dict[int, pa.ChunkedArray], chosen: list[int]) -> pa.ChunkedArray:
        parts = {self.file.names[at].strip(): columns[at].combine_chunks() for at in chosen}
        values = np.column_stack([cells.numbers(part, name) for name, part in parts.items()])
        is_bad = ~np.isfinite(values)
        is_empty = is_bad.all(axis=1)
        if is_bad.any():
            for part in parts.values():
                is_empty[is_empty] = ~cells.is_filled(part.filter(is_empty))
            for (name, part), bad in zip(parts.items(), is_bad.T, strict=True):
                cells.refuse(bad & ~is_empty, part, f"{name} is {{}}, not a finite number")
        flat, mask = pa.array(values.ravel()), pa.array(is_empty)
        return pa.chunked_array([pa.FixedSizeListArray.from_arrays(flat, len(parts), mask=mask)])

    def _chosen_keys(self, column: pa.Array) -> pa.Array:
        if pa.types.is_null(column.type):
            return column
        is_dict = pa.types.is_struct(column.type)
        keys = self.options.choose_keys([field.name for field in column.type] if is_dict else None)
        parts = [column.field(key) for key in keys]
        return pa.StructArray.from_arrays(parts, keys, mask=column.is_null())


def _plain(column: pa.ChunkedArray, keep_codes: bool) -> pa.ChunkedArray:
    """The column without Arrow's special encodings, and with room for over 2 GB of text."""
    if isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array([c.storage for c in column.chunks], column.type.storage_type)
    if pa.types.is_dictionary(column.type):
        if keep_codes and cells.is_text(column):
            return column.cast(pa.dictionary(pa.int32(), pa.large_string()))
        column = column.cast(column.type.value_type)
    if pa.types.is_string(column.type) or pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column


class TableLog(Log):
    def __init__(self, files: Sequence[TableFile], options: Options) -> None:
        self.files, self.options = [copy(file) for file in files], options
        names = [file.name for file in files]
        self.name = names[0] if len(files) == 1 else f"{names[0]} (first of {len(files)})"
        for file in files:
            for role in file.layout.keys() ^ files[0].layout.keys():
                raise ValueError(f"only one of {names[0]} and {file.name} has a {role} column")
        with self._naming_errors():
            self._inspect()
        layout = self.files[0].layout
        self.has_actions, self.has_rewards = "action" in layout, "reward" in layout
        self.known_rows = sum(file.known_rows for file in files)
        self.n_parts = len(self._parts(CHUNK_ROWS))

    def _inspect(self) -> None:
        """See what the observations are, and drop the optional columns that are wholly empty."""
        empty = self.files[0].layout.keys() - {"observation"}
        n_rows = 0
        for chunk in self._chunks(SAMPLE_ROWS):
            n_rows += len(chunk)
            self.has_measurements |= _is_measurement(chunk["observation"])
            empty = {r for r in empty if not cells.is_filled(chunk[r].combine_chunks()).any()}
            if not empty and len(chunk):
                break
        for file in self.files if n_rows > 1 else ():  # an empty shard says nothing
            file.layout = {role: at for role, at in file.layout.items() if role not in empty}

    def first_observations(self) -> Batch:
        with self._naming_errors():
            return Rows(*arrange(next(self._chunks(self._chunk_rows)))).episodes().observations

    def read(self, most_rows: int) -> Episodes:
        with self._naming_errors():
            held, n_bytes, most_bytes = [], 0, most_rows * USUAL_ROW_BYTES
            for chunk in self._chunks(self._chunk_rows):
                held.append(chunk)
                most_rows, n_bytes = most_rows - len(chunk), n_bytes + chunk.nbytes
                if most_rows < 0 or n_bytes > most_bytes:
                    raise TooLong
                require_room(2 * n_bytes)
            rows = Rows(*arrange(stack(held)))
            held.clear()
            episodes = rows.episodes()
            actions = None if rows.actions is None else rows.actions.used_names(rows.steps)
            _check_discrete(actions, episodes.n_steps)
        observations = rows.observations.used_names(rows.shown)
        for warning in self._warnings(rows.remarks, observations, actions):
            warn(warning, stacklevel=2)
        return episodes

    def count(self, mapper: Mapper) -> tuple[Counts, list[str]]:
        with self._naming_errors():
            counts, remarks = self._count_as_written(mapper)
            _check_discrete(counts.actions.values, counts.n_transitions)
            warnings = self._warnings(remarks, counts.contexts.values, counts.actions.values)
            return _with_integers(counts), warnings

    def _count_as_written(self, mapper: Mapper) -> tuple[Counts, Remarks]:
        """Try the cheapest way first. A wrong guess usually shows by the second chunk."""
        parts = self._parts(self._chunk_rows)
        for ascending in (True, False):
            try:
                return stitch(mapper(partial(_count_part, ascending=ascending), parts)).finished()
            except Interleaved:
                continue
            except Shuffled:
                break
        remarks = []

        def count_table(table: pa.Table) -> Counts:
            rows = Rows(*arrange(table))
            remarks.append(rows.remarks)
            return rows.counts()

        tables = whole_episodes(self._chunks(self._chunk_rows), self._chunk_rows)
        return merge_counts(map(count_table, tables)), sum(remarks, Remarks())

    @property
    def _chunk_rows(self) -> int:
        return min(CHUNK_ROWS, 16 * SAMPLE_ROWS) if self.has_measurements else CHUNK_ROWS

    def _parts(self, n_rows: int) -> list[Part]:
        return [
            Part(file, (number << ROW_BITS) + file.first_row + before, part, self.options, n_rows)
            for number, file in enumerate(self.files)
            for before, part in file.parts(n_rows)
        ]

    def _chunks(self, n_rows: int) -> Iterator[pa.Table]:
        return (chunk for part in self._parts(n_rows) for chunk in part.chunks())

    def _place(self, origin: int) -> str:
        return f"{self.files[origin >> ROW_BITS].name}, row {origin % (1 << ROW_BITS):,}"

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            with blaming(self.name, pa.ArrowException):
                yield
        except BadRow as error:
            raise ValueError(f"{self._place(error.args[0])}: {error.args[1]}") from None

    def _warnings(self, remarks: Remarks, observations: Any, actions: Any) -> list[str]:
        found = [
            f"{self._place(first)}: {remark.value} ({count:,} such rows in all)"
            for remark in Remark
            for count, first in [remarks.rows.get(remark, (0, 0))]
            if count
        ]
        file = self.files[0]
        used = set(positions(file.layout))
        unused = [name for at, name in enumerate(file.names) if at not in used and name.strip()]
        marks_ends = file.layout.keys() & {"episode", "terminated", "next_observation"}
        if unused and not marks_ends and self.options.episode is None:
            found.append(
                f"{self.name} is read as one episode; if one of {listed(unused)} tells episodes "
                f"apart, name it with {spelled('episode')}"
            )
        for what, names in {"observations": observations, "actions": actions}.items():
            if pair := cells.look_alikes(names, loosely=what == "actions"):
                found.append(f"{self.name}: {pair[0]!a} and {pair[1]!a} count as two {what}")
        return found


def _count_part(part: Part, ascending: bool) -> Piece:
    return stitch(Piece.of(chunk, ascending=ascending) for chunk in part.chunks())


def _is_measurement(column: pa.ChunkedArray) -> bool:
    if pa.types.is_struct(column.type):
        return any(map(_is_measurement, column.flatten()))
    if pa.types.is_floating(column.type):
        return bool(np.any(column.to_numpy() % 1 > 0))
    return pa.types.is_nested(column.type)


def _check_discrete(actions: Any, n_steps: int) -> None:
    """A few fractions that recur, such as doses, are names. Many are a continuous quantity."""
    if not isinstance(actions, np.ndarray) or actions.dtype != object:
        return
    fractions = [name for name in actions if re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*(e.\d+)?", name)]
    if 2 * len(fractions) > len(actions) and len(actions) > min(SMALL_ACTION, n_steps / 4):
        raise ValueError(
            f"the actions are continuous, such as {fractions[0]}; they must be discrete"
        )


def _with_integers(counts: Counts) -> Counts:
    """The counts with the ids and the actions that `read` gives, known only once all are seen."""
    contexts, actions = (cells.as_integers(v.values) for v in (counts.contexts, counts.actions))
    listing = encode_actions(actions)[0]
    if (
        contexts is counts.contexts.values
        and actions is counts.actions.values
        and len(listing) == counts.n_actions
    ):
        return counts
    renamed = replace(counts, contexts=Vocabulary(contexts), actions=Vocabulary(actions))
    return Counts.merge([renamed], actions=listing)
