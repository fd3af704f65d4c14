"""A log in one table, or in several files that its episodes run through."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from warnings import warn

import numpy as np
import pyarrow as pa

from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes, encode_actions, require_discrete
from decoders.data.vocabulary import Vocabulary
from decoders.sources.logs import Log, Mapper, SourceError, TooLong, blaming, merge_counts
from decoders.sources.tables import arranging, autoresets, cells, ends, stitching, survey
from decoders.sources.tables.actions import are_continuous, as_quantities
from decoders.sources.tables.arranging import BadRow, column_of, naming_rows
from decoders.sources.tables.files import TableFile
from decoders.sources.tables.frames import Frames
from decoders.sources.tables.parts import Part
from decoders.sources.tables.remarks import Remark, Remarks
from decoders.sources.tables.roles import STEP_NAMES, plain_name
from decoders.sources.tables.rows import Rows
from decoders.support.checks import require_room

CHUNK_ROWS = 1 << 21
SAMPLE_ROWS = 1 << 12
OPENING_BYTES = 1 << 26
USUAL_ROW_BYTES = 200  # with longer text than this, fewer rows are too many to hold
ROW_BITS = 44  # the column "row" holds a file's number above a row's number


class TableLog(Log):
    def __init__(self, files: Sequence[TableFile]) -> None:
        self.files, first = [copy(file) for file in files], files[0]
        self.name = first.name + f" (first of {len(files)})" * (len(files) > 1)
        self.options = options = first.options
        self.known_rows = sum(file.known_rows for file in files)
        for file in files:
            for role in file.layout.keys() ^ first.layout.keys():
                raise ValueError(f"only one of {first.name} and {file.name} has a {role} column")
        with self._naming_errors():
            self._inspect()
            self._settle_done()
            roles = self.files[0].layout
            self.time_name = plain_name(first.name_of("time")) if "time" in roles else None
            self.has_steps = self.time_name in STEP_NAMES and not (
                options.time_format or options.gap
            )
            self.habits = survey.habits_of(self._opening, roles, self.has_steps, options)
        self.has_actions, self.has_rewards = "action" in roles, "reward" in roles
        self.has_terminations = "terminated" in roles or "done" in roles
        self.n_parts = 1 if self.habits.has_resets else len(self._parts(CHUNK_ROWS))

    def _inspect(self) -> None:
        """See what the observations are, and drop the optional columns that are wholly empty."""
        empty = {r for r in self.files[0].layout if r != "observation" and not ends.is_flag(r)}
        n_rows = 0
        for chunk in self._samples():
            self.sample, n_rows = chunk, n_rows + len(chunk)
            self.has_measurements |= _is_measurement(chunk["observation"])
            empty = {r for r in empty if not cells.is_filled(column_of(chunk, r)).any()}
            if not empty and len(chunk):
                break
        self._rename(dict.fromkeys(empty if n_rows > 1 else ()))  # an empty shard says nothing

    def _settle_done(self) -> None:
        """A `done` that is not set at time limits means termination, as many loops call it."""
        if set(filter(ends.is_flag, self.files[0].layout)) != {"done", "truncated"}:
            return
        names = [self.files[0].name_of(role) for role in ("done", "truncated")]
        self._rename({"done": "terminated"})
        opening = self._opening(survey.OPENING_ROWS)
        done, cut = (opening[role].to_numpy() for role in ("terminated", "truncated"))
        if not (cut & ~done).any():
            self._rename({"terminated": "done"})
        elif "timeout" in names[1] and (cut & done).any():  # which no writer mixes
            row = opening["row"].filter(cut & ~done)[0].as_py()
            raise BadRow(row, ends.CONTRADICTION.format(*names))

    def _rename(self, roles: dict[str, Any]) -> None:
        """Give some columns another role, or None."""
        for file in self.files:
            file.layout = {roles.get(r, r): at for r, at in file.layout.items() if roles.get(r, r)}

    def _opening(self, n_rows: int) -> pa.Table:
        """The first rows, whatever the size of a chunk."""
        held, n_bytes = [], 0
        for chunk in self._samples():
            held.append(chunk)
            n_rows, n_bytes = n_rows - len(chunk), n_bytes + chunk.nbytes
            if n_rows <= 0 or n_bytes >= OPENING_BYTES:
                break
        return arranging.without_empty_rows(arranging.stack(held))

    def needs_episodes(self, most_rows: int) -> bool:
        return self._continuous_actions is not None or super().needs_episodes(most_rows)

    @cached_property
    def _continuous_actions(self) -> Batch | None:
        """Some of the actions, if the first rows already show that they cannot be counted."""
        if not self.has_actions:
            return None
        with self._naming_errors(), naming_rows(self.sample["row"]):
            ids = cells.ids(column_of(self.sample, "action"), "action")
            distinct = ids.encode(ids.present)[0].values
            return as_quantities(distinct) if are_continuous(distinct, np.inf) else None

    def first_observations(self) -> Batch:
        with self._naming_errors():
            rows = Rows(*arranging.arrange(next(self._chunks(Remarks())), Remarks()), self.habits)
            return rows.observations.take(rows.shown)

    def read(self, most_rows: int, lazy: bool) -> Episodes:
        held, remarks, n_bytes, most_bytes = [], Remarks(), 0, most_rows * USUAL_ROW_BYTES
        frames, chunks = Frames(self.files, ROW_BITS), self._chunks(remarks)
        with self._naming_errors():
            for chunk in frames.set_aside(chunks) if lazy and self.has_measurements else chunks:
                held.append(chunk)
                most_rows, n_bytes = most_rows - len(chunk), n_bytes + chunk.nbytes
                if most_rows < 0 or n_bytes > most_bytes:
                    raise TooLong
                require_room(2 * n_bytes)
            rows = Rows(*arranging.arrange(arranging.stack(held), remarks), self.habits)
            held.clear()
            episodes = rows.episodes(remarks)
            actions = None if rows.actions is None else rows.actions.used_names(rows.steps)
            if actions is not None and are_continuous(actions, episodes.n_steps):
                episodes, actions = replace(episodes, actions=as_quantities(episodes.actions)), None
            for text in self._warnings(remarks, rows.observations.used_names(rows.shown), actions):
                warn(text, stacklevel=2)
            return frames.put_back(episodes)

    def count(self, mapper: Mapper) -> tuple[Counts, list[str]]:
        with self._naming_errors():
            if self._continuous_actions is not None:
                require_discrete(self._continuous_actions)
            counts, remarks = self._count_as_written(mapper)
            if are_continuous(counts.actions.values, counts.n_transitions):
                require_discrete(as_quantities(counts.actions.values))
            warnings = self._warnings(remarks, counts.contexts.values, counts.actions.values)
            return _with_integers(counts), list(warnings)

    def _count_as_written(self, mapper: Mapper) -> tuple[Counts, Remarks]:
        """Try the cheapest way first. A wrong guess usually shows by the second chunk."""
        parts: list[Callable] = [partial(p.chunks, self.habits) for p in self._parts(self._size)]
        if self.habits.has_resets:  # a row then depends on those before it
            parts, mapper = [self._chunks], map
        with suppress(stitching.Shuffled):
            for open_ids in ["outer"] * stitching.ids_ascend(self.sample) + ["all"]:
                with suppress(stitching.Interleaved):
                    pieces = mapper(partial(stitching.count, self.habits, open_ids), parts)
                    return stitching.stitch(pieces, self.habits).finished(self.habits)
        remarks = Remarks()
        tables = stitching.whole_episodes(self._chunks(remarks), self._size)
        pieces = (stitching.Piece.of(table, self.habits, remarks, "none") for table in tables)
        return merge_counts(piece.counts for piece in pieces), remarks

    @property
    def _size(self) -> int:
        """How many rows a chunk has."""
        return min(CHUNK_ROWS, 16 * SAMPLE_ROWS) if self.has_measurements else CHUNK_ROWS

    def _parts(self, n_rows: int) -> list[Part]:
        return [
            Part(file, (number << ROW_BITS) + file.first_row + before, part, n_rows)
            for number, file in enumerate(self.files)
            for before, part in file.parts(n_rows)
        ]

    def _samples(self) -> Iterator[pa.Table]:
        return (chunk for part in self._parts(SAMPLE_ROWS) for chunk in part.raw_chunks(Remarks()))

    def _chunks(self, remarks: Remarks) -> Iterator[pa.Table]:
        chunks = (c for part in self._parts(self._size) for c in part.chunks(self.habits, remarks))
        if self.habits.has_resets:
            return autoresets.without_resets(chunks, self.habits.copies, remarks)
        return chunks

    def _place(self, origin: int) -> str:
        return f"{self.files[origin >> ROW_BITS].name}, row {origin % (1 << ROW_BITS):,}"

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            with blaming(self.name, pa.ArrowException):
                yield
        except BadRow as error:
            raise SourceError(f"{self._place(error.args[0])}: {error.args[1]}") from None

    def _warnings(self, remarks: Remarks, observations: Any, actions: Any) -> Iterator[str]:
        """What to tell the user, once all rows are seen. Raises if their order is in doubt."""
        rows, opening = dict(remarks.rows), partial(self._opening, survey.OPENING_ROWS)
        durations, unsorted = rows.pop(Remark.DURATIONS, None), rows.pop(Remark.UNSORTED, None)
        is_unasked = self.time_name == "time" and not self.options.time
        if durations and is_unasked and not survey.is_clock(opening()):
            advice = "pass time=False (--time '') if so, or name them with time= to sort by them"
            raise BadRow(durations[1], f"{Remark.DURATIONS.value}; {advice}")
        if not (durations or unsorted):  # ties are usual, and do harm only in sorting
            rows.pop(Remark.TIE, None)
        if self.has_steps and rows.get(Remark.TIE, (0,))[0] > rows.get(Remark.DUPLICATE, (0,))[0]:
            advice = "interleaved=False (--no-interleaved) if the episode ids start again"
            if len(self.files) > 1:
                advice = "joined=False (--separate) if each file numbers its own episodes"
            raise BadRow(rows[Remark.TIE][1], f"its step occurs twice in an episode; pass {advice}")
        yield from sorted(remarks.texts)
        if self.habits.is_pasted:
            yield f"{self.name}: its two halves are equal, as if it was pasted twice"
        for remark in (remark for remark in Remark if remark in rows):
            count, first = rows[remark]
            others = f" ({count:,} such rows in all)" if count > 1 else ""
            yield f"{self._place(first)}: {remark.value}{others}"
        for what, names in {"observations": observations, "actions": actions}.items():
            if pair := cells.look_alikes(names, loosely=what == "actions"):
                yield f"{self.name}: {pair[0]!a} and {pair[1]!a} count as two {what}"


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
    are_same = contexts is counts.contexts.values and actions is counts.actions.values
    if are_same and len(listing) == counts.n_actions:
        return counts
    renamed = replace(counts, contexts=Vocabulary(contexts), actions=Vocabulary(actions))
    return Counts.merge([renamed], actions=listing)
