"""Count a table chunk by chunk, then add the steps that cross from one chunk into another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

import numpy as np
import pyarrow as pa

from decoders.data.counts import Counts
from decoders.sources.logs import fold
from decoders.sources.tables import cells, times
from decoders.sources.tables.arranging import (
    column_of,
    group_by_episode,
    link,
    naming_rows,
    stack,
    without_empty_rows,
)
from decoders.sources.tables.remarks import Remarks
from decoders.sources.tables.rows import Rows, are_transitions
from decoders.sources.tables.succession import Succession

BUCKETS = 128


class Interleaved(Exception):
    """Episode ids do not ascend from chunk to chunk, so any episode may continue later."""


class Shuffled(Exception):
    """Time runs backwards from one chunk to a later one."""


@dataclass(frozen=True)
class Piece:
    """The counts of a stretch of rows, with the loose ends of its episodes.

    Attributes:
        heads, tails: The first and the last row of each episode that may go on elsewhere.
        span: The least and greatest episode id, if the ids between them are taken to be complete.
    """

    counts: Counts
    heads: pa.Table
    tails: pa.Table
    remarks: Remarks
    span: tuple[int, int] | None = None

    @classmethod
    def of(cls, chunk: pa.Table, *, ascending: bool) -> "Piece":
        table, succession, remarks = link(chunk)
        firsts, lasts = succession.firsts, succession.lasts
        span = None
        if ascending and "episode" in chunk.column_names and len(firsts):
            names = table["episode"].take(firsts).combine_chunks()
            if (ids := _integers(names)) is not None:
                span = int(ids.min()), int(ids.max())
                is_outer = np.isin(ids, span)
                firsts, lasts = firsts[is_outer], lasts[is_outer]
        rows = Rows(table, succession, remarks, None if are_transitions(table) else lasts)
        return cls(rows.counts(), table.take(firsts), table.take(lasts), rows.remarks, span)

    def finished(self) -> tuple[Counts, Remarks]:
        """The counts of a whole log, whose tails are now known to be last."""
        if are_transitions(self.tails):
            return self.counts, self.remarks
        last = Rows(self.tails, Succession.end_to_end(np.ones(len(self.tails), bool)))
        counts = (
            Counts.merge([self.counts, last.corrections()]) if last.steps.any() else self.counts
        )
        return counts, self.remarks + last.remarks


def ids_ascend(chunk: pa.Table) -> bool:
    """Whether `Piece.of(..., ascending=True)` is worth trying on a log that begins like this."""
    ids = _integers(column_of(chunk, "episode").drop_null())
    return ids is not None and not np.any(ids[1:] < ids[:-1])


def _integers(names: pa.Array) -> np.ndarray | None:
    try:
        return names.cast(pa.int64()).to_numpy()
    except pa.ArrowException:
        return None


def stitch(pieces: Iterable[Piece]) -> Piece:
    """One piece for consecutive pieces."""

    def size(piece: Piece) -> int:
        return len(piece.counts.count) + piece.counts.n_contexts + 4 * len(piece.heads)

    return fold(pieces, _join, size)


def _join(pieces: list[Piece]) -> Piece:
    span = _joint_span([piece for piece in pieces if len(piece.heads)])
    ends = stack([piece.heads for piece in pieces] + [piece.tails for piece in pieces])
    n_heads = len(ends) // 2
    order, opens = group_by_episode(ends[:n_heads])
    heads = np.arange(n_heads) if order is None else order
    tails = heads + n_heads

    # Each meeting of a tail and the next head is read as an episode of two rows.
    later = np.flatnonzero(~opens)
    pairs = ends.take(np.column_stack([tails[later - 1], heads[later]]).ravel())
    if "time" in pairs.column_names:
        with naming_rows(pairs["row"]):
            time = times.sortable(column_of(pairs, "time"))
        if np.any(time[1::2] < time[::2]):
            raise Shuffled
    is_tail = np.arange(len(pairs)) % 2 == 0
    meetings = Rows(
        pairs,
        Succession.end_to_end(is_tail),
        pending=np.flatnonzero(~is_tail | are_transitions(pairs)),
    )

    counts = Counts.merge([*(piece.counts for piece in pieces), meetings.corrections()])
    remarks = sum((piece.remarks for piece in pieces), meetings.remarks)
    return Piece(
        counts, ends.take(heads[opens]), ends.take(tails[np.roll(opens, -1)]), remarks, span
    )


def _joint_span(pieces: list[Piece]) -> tuple[int, int] | None:
    bounds = [bound for piece in pieces for bound in piece.span or ()]
    if bounds and (len(bounds) < 2 * len(pieces) or bounds != sorted(bounds)):
        raise Interleaved
    return (bounds[0], bounds[-1]) if bounds else None


def whole_episodes(chunks: Iterable[pa.Table], n_rows: int) -> Iterator[pa.Table]:
    """Regroup rows through temporary files, into tables that each hold their episodes whole."""
    with TemporaryDirectory(prefix="bmdp-") as folder:
        paths = [Path(folder, str(bucket)) for bucket in range(BUCKETS)]
        for chunk in map(without_empty_rows, chunks):
            buckets = _buckets(chunk)
            chunk = chunk.take(np.argsort(buckets, kind="stable"))
            sizes = np.bincount(buckets, minlength=BUCKETS)
            # Each bucket would otherwise store the whole dictionary of a coded column.
            plain = pa.schema(
                f.with_type(pa.large_string()) if cells.is_text(f) else f for f in chunk.schema
            )
            for path, end, size in zip(paths, np.cumsum(sizes), sizes, strict=True):
                with path.open("ab") as file, pa.ipc.new_stream(file, plain) as writer:
                    writer.write_table(chunk.slice(end - size, size).cast(plain))
        held: list[pa.Table] = []
        for path in paths:
            with pa.OSFile(str(path)) as file:
                while file.tell() < file.size():
                    held.append(pa.ipc.open_stream(file).read_all())
            if sum(map(len, held)) >= n_rows or path == paths[-1]:
                yield stack(held)
                held = []


def _buckets(chunk: pa.Table) -> np.ndarray:
    """A bucket for each row that depends on its episode alone, be that written 7 or "7"."""
    if "episode" not in chunk.column_names:
        return np.zeros(len(chunk), np.uint8)
    names, codes = cells.distinct_text(column_of(chunk, "episode"), trim=True)
    hashes = map(crc32, names.cast(pa.large_binary()).to_pylist())
    return (np.fromiter(hashes, np.uint32, len(names)) % BUCKETS).astype(np.uint8)[codes]
