"""A log in one table, or in several files that its episodes run through."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any
from warnings import warn

import numpy as np
import pyarrow as pa

from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes, encode_actions, require_discrete
from decoders.data.vocabulary import Vocabulary
from decoders.sources.logs import Log, Mapper, TooLong, blaming, merge_counts
from decoders.sources.options import Options
from decoders.sources.tables import autoresets, cells, ends, survey
from decoders.sources.tables.actions import are_continuous, as_quantities
from decoders.sources.tables.arranging import (
    BadRow,
    arrange,
    column_of,
    naming_rows,
    stack,
    without_empty_rows,
)
from decoders.sources.tables.files import TableFile
from decoders.sources.tables.habits import Habits
from decoders.sources.tables.parts import Hear, Part, with_copies
from decoders.sources.tables.remarks import Remark, Remarks
from decoders.sources.tables.roles import STEP_NAMES, plain_name
from decoders.sources.tables.rows import Rows
from decoders.sources.tables.stitching import (
    Interleaved,
    Piece,
    Shuffled,
    ids_ascend,
    stitch,
    whole_episodes,
)
from decoders.support.checks import require_room

CHUNK_ROWS = 1 << 21
SAMPLE_ROWS = 1 << 12
OPENING_ROWS, OPENING_BYTES = 1 << 16, 1 << 26
USUAL_ROW_BYTES = 200  # with longer text than this, fewer rows are too many to hold
ROW_BITS = 44  # the column "row" holds a file's number above a row's number


class TableLog(Log):
    def __init__(self, files: Sequence[TableFile], options: Options) -> None:
        self.files, self.options = [copy(file) for file in files], options
        names = [file.name for file in files]
        self.name = names[0] if len(files) == 1 else f"{names[0]} (first of {len(files)})"
        for file in files:
            for role in file.layout.keys() ^ files[0].layout.keys():
                raise ValueError(f"only one of {names[0]} and {file.name} has a {role} column")
        self.ids_ascend, self.habits = True, Habits()
        self.notes: list[str] = []
        with self._naming_errors():
            self._inspect()
            self._settle_done()
            self._survey()
        layout = self.files[0].layout
        self.has_actions, self.has_rewards = "action" in layout, "reward" in layout
        self.known_rows = sum(file.known_rows for file in files)
        self.n_parts = 1 if self.habits.has_resets else len(self._parts(CHUNK_ROWS))

    def _inspect(self) -> None:
        """See what the observations are, and drop the optional columns that are wholly empty."""
        empty = self.files[0].layout.keys() - {"observation"}
        n_rows = 0
        for chunk in self._samples(SAMPLE_ROWS):
            n_rows += len(chunk)
            self.has_measurements |= _is_measurement(chunk["observation"])
            empty = {r for r in empty if not cells.is_filled(chunk[r].combine_chunks()).any()}
            if not empty and len(chunk):
                break
        for file in self.files if n_rows > 1 else ():  # an empty shard says nothing
            file.layout = {role: at for role, at in file.layout.items() if role not in empty}

    def _settle_done(self) -> None:
        """A `done` that is not set at time limits means termination, as many loops call it."""
        file = self.files[0]
        if set(filter(ends.is_flag, file.layout)) != {"done", "truncated"}:
            return
        opening = self._opening(Part.raw_chunks)
        names = {role: file.name_of(role) for role in ("done", "truncated")}
        with naming_rows(opening["row"]):
            done, cut = (cells.flags(column_of(opening, role), names[role]) for role in names)
            if "timeout" in names["truncated"] and (cut & done).any():  # Stable-Baselines3
                cells.refuse(
                    cut & ~done, opening["done"], ends.CONTRADICTION.format(*names.values())
                )
        for file in self.files if (cut & ~done).any() else ():
            file.layout = {{"done": "terminated"}.get(r, r): at for r, at in file.layout.items()}

    def _survey(self) -> None:
        roles, options = self.files[0].layout.keys(), self.options
        if not roles & {"episode", "next_observation"} and not self._has_steps:
            return
        if len(opening := without_empty_rows(self._opening())) < 2:
            return
        habits = Habits()
        if self._has_steps:
            if len(opening) >= OPENING_ROWS and not np.array_equal(
                *survey.sorted_times(opening)[::2]
            ):
                opening = without_empty_rows(
                    self._opening(n_rows=64 * OPENING_ROWS)
                )  # to see whole episodes
            habits = survey.of_steps(opening)
        if "next_observation" in roles:
            habits = autoresets.surveyed(opening, habits, options.autoreset)
            if "time" not in roles and options.sequences is None:
                is_shuffled = survey.is_shuffled(with_copies(opening, habits.copies))
                habits = replace(habits, is_shuffled=is_shuffled)
        if "episode" in roles:
            self.ids_ascend = ids_ascend(opening[:SAMPLE_ROWS])
            is_told = options.joined or options.gap or options.interleaved is not None
            is_timed = self._has_steps or ("time" in roles and options.episode)
            if not (is_told or is_timed or habits.is_shuffled or options.sequences is not None):
                habits = survey.of_episodes(opening, habits)
                values, half = opening.drop_columns("row"), len(opening) // 2
                if half > 1 and values[:half].equals(values[half:]) and not habits.in_blocks:
                    self.notes.append(
                        f"{self.name}: its halves are equal, as if it was pasted twice"
                    )
        self.habits = habits

    @property
    def _has_steps(self) -> bool:
        return self._time_name in STEP_NAMES and self.options.time_format is None

    @property
    def _time_name(self) -> str | None:
        file = self.files[0]
        return plain_name(file.name_of("time")) if "time" in file.layout else None

    def _opening(self, chunks: Any = Part.marked_chunks, n_rows: int = OPENING_ROWS) -> pa.Table:
        """The first rows, whatever the size of a chunk."""
        held, n_bytes = [], 0
        for chunk in (c for part in self._parts(SAMPLE_ROWS) for c in chunks(part, lambda _: None)):
            held.append(chunk)
            n_rows, n_bytes = n_rows - len(chunk), n_bytes + chunk.nbytes
            if n_rows <= 0 or n_bytes >= OPENING_BYTES:
                break
        return stack(held)

    def needs_episodes(self, most_rows: int) -> bool:
        with self._naming_errors():
            is_continuous = self._continuous_actions() is not None
        return is_continuous or super().needs_episodes(most_rows)

    def _continuous_actions(self) -> Batch | None:
        """Some of the actions, if the first rows already show that they cannot be counted."""
        if not self.has_actions:
            return None
        sample = next(self._parts(SAMPLE_ROWS)[0].marked_chunks(lambda _: None))
        with naming_rows(sample["row"]):
            ids = cells.ids(column_of(sample, "action"), "action")
        if not ids.present.any():
            return None
        distinct = ids.encode(ids.present)[0].values
        return as_quantities(distinct) if are_continuous(distinct, np.inf) else None

    def first_observations(self) -> Batch:
        with self._naming_errors():
            rows = Rows(*arrange(next(self._chunks(lambda _: None)))[:2], self.habits)
            return rows.observations.take(rows.shown)

    def read(self, most_rows: int) -> Episodes:
        heard: list[Remarks] = []
        with self._naming_errors():
            held, n_bytes, most_bytes = [], 0, most_rows * USUAL_ROW_BYTES
            for chunk in self._chunks(heard.append):
                held.append(chunk)
                most_rows, n_bytes = most_rows - len(chunk), n_bytes + chunk.nbytes
                if most_rows < 0 or n_bytes > most_bytes:
                    raise TooLong
                require_room(2 * n_bytes)
            table, succession, sorting = arrange(stack(held))
            held.clear()
            rows = Rows(table, succession, self.habits)
            episodes, remarks = rows.episodes()
            actions = None if rows.actions is None else rows.actions.used_names(rows.steps)
            if actions is not None and are_continuous(actions, episodes.n_steps):
                episodes, actions = replace(episodes, actions=as_quantities(episodes.actions)), None
        observations = rows.observations.used_names(rows.shown)
        for warning in self._warnings(sum(heard, sorting + remarks), observations, actions):
            warn(warning, stacklevel=2)
        return episodes

    def count(self, mapper: Mapper) -> tuple[Counts, list[str]]:
        with self._naming_errors():
            if (sample := self._continuous_actions()) is not None:
                require_discrete(sample)
            counts, remarks = self._count_as_written(mapper)
            if are_continuous(counts.actions.values, counts.n_transitions):
                require_discrete(as_quantities(counts.actions.values))
            warnings = self._warnings(remarks, counts.contexts.values, counts.actions.values)
            return _with_integers(counts), warnings

    def _count_as_written(self, mapper: Mapper) -> tuple[Counts, Remarks]:
        """Try the cheapest way first. A wrong guess usually shows by the second chunk."""
        parts = self._parts(self._chunk_rows)
        for ascending in (True, False) if self.ids_ascend else (False,):
            try:
                count = partial(_count_chunks, habits=self.habits, ascending=ascending)
                if self.habits.has_resets:  # a row then depends on those before it
                    return count(self._chunks).finished(self.habits)
                pieces = mapper(count, [part.chunks for part in parts])
                return stitch(pieces, self.habits).finished(self.habits)
            except Interleaved:
                continue
            except Shuffled:
                break
        heard: list[Remarks] = []

        def count_table(table: pa.Table) -> Counts:
            piece = Piece.of(table, self.habits, is_whole=True)
            heard.append(piece.remarks)
            return piece.counts

        tables = whole_episodes(self._chunks(heard.append), self._chunk_rows)
        return merge_counts(map(count_table, tables)), sum(heard, Remarks())

    @property
    def _chunk_rows(self) -> int:
        return min(CHUNK_ROWS, 16 * SAMPLE_ROWS) if self.has_measurements else CHUNK_ROWS

    def _parts(self, n_rows: int) -> list[Part]:
        settings = self.options, n_rows, self.habits
        return [
            Part(file, (number << ROW_BITS) + file.first_row + before, part, *settings)
            for number, file in enumerate(self.files)
            for before, part in file.parts(n_rows)
        ]

    def _samples(self, n_rows: int) -> Iterator[pa.Table]:
        return (chunk for part in self._parts(n_rows) for chunk in part.raw_chunks(lambda _: None))

    def _chunks(self, hear: Hear) -> Iterator[pa.Table]:
        chunks = (chunk for part in self._parts(self._chunk_rows) for chunk in part.chunks(hear))
        if self.habits.has_resets:
            return autoresets.without_resets(chunks, self.habits.copies, hear)
        return chunks

    def _place(self, origin: int) -> str:
        return f"{self.files[origin >> ROW_BITS].name}, row {origin % (1 << ROW_BITS):,}"

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            with blaming(self.name, pa.ArrowException):
                yield
        except BadRow as error:
            raise ValueError(f"{self._place(error.args[0])}: {error.args[1]}") from None

    def _worth_telling(self, remarks: Remarks) -> dict[Remark, tuple[int, int]]:
        """Times that go back are usual, and so are ties. Only the two together do harm."""
        rows = dict(remarks.rows)
        if not rows.keys() & {Remark.UNSORTED, Remark.DURATIONS}:
            rows.pop(Remark.TIE, None)
        rows.pop(Remark.UNSORTED, None)
        back, is_doubtful = rows.pop(Remark.DURATIONS, None), self._time_name == "time"
        if (
            back
            and is_doubtful
            and not self.options.time
            and not survey.is_clock(without_empty_rows(self._opening()))
        ):
            raise BadRow(back[1], Remark.DURATIONS.value)
        if self._has_steps and rows.get(Remark.TIE, (0,))[0] > rows.get(Remark.DUPLICATE, (0,))[0]:
            advice = "interleaved=False (--no-interleaved) if the episode ids start again"
            if len(self.files) > 1:
                advice = "joined=False (--separate) if each file numbers its own episodes"
            raise BadRow(
                rows[Remark.TIE][1], f"its step occurs twice in one episode; pass {advice}"
            )
        return rows

    def _warnings(self, remarks: Remarks, observations: Any, actions: Any) -> list[str]:
        with self._naming_errors():
            found, rows = [*self.notes, *sorted(remarks.texts)], self._worth_telling(remarks)
        for remark in (remark for remark in Remark if remark in rows):
            count, first = rows[remark]
            others = f" ({count:,} such rows in all)" if count > 1 else ""
            found.append(f"{self._place(first)}: {remark.value}{others}")
            if remark is Remark.TIE and len(self.files) > 1:
                found[-1] += (
                    "; if each file numbers its own episodes, pass joined=False (--separate)"
                )
        for what, names in {"observations": observations, "actions": actions}.items():
            if pair := cells.look_alikes(names, loosely=what == "actions"):
                found.append(f"{self.name}: {pair[0]!a} and {pair[1]!a} count as two {what}")
        return found


def _count_chunks(
    chunks: Callable[[Hear], Iterator[pa.Table]], habits: Habits, ascending: bool
) -> Piece:
    heard: list[Remarks] = []
    piece = stitch((Piece.of(c, habits, ascending=ascending) for c in chunks(heard.append)), habits)
    return replace(piece, remarks=sum(heard, piece.remarks))


def _is_measurement(column: pa.ChunkedArray) -> bool:
    if pa.types.is_struct(column.type):
        return any(map(_is_measurement, column.flatten()))
    if pa.types.is_floating(column.type):
        return bool(np.any(column.to_numpy() % 1 > 0))
    return pa.types.is_nested(column.type)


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
