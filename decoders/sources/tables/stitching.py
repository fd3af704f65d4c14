"""Count a table chunk by chunk, then add the steps that cross from one chunk into another."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

import numpy as np
import pyarrow as pa

from decoders.data.counts import Counts
from decoders.sources.logs import fold
from decoders.sources.tables import cells
from decoders.sources.tables.arranging import column_of, link, stack, without_empty_rows
from decoders.sources.tables.habits import Habits
from decoders.sources.tables.remarks import Remarks
from decoders.sources.tables.rows import Rows

BUCKETS = 128
DUTIES = ["entering", "leaving"]


class Interleaved(Exception):
    """Episode ids do not ascend from chunk to chunk, so any episode may continue later."""


class Shuffled(Exception):
    """Time runs backwards from one chunk to a later one."""


@dataclass(frozen=True)
class Piece:
    """The counts of a stretch of rows, with the loose ends of its episodes.

    Attributes:
        loose: The outer rows of each episode that may go on elsewhere. Their columns "entering"
            and "leaving" say what is still to be counted, as for `Rows.counts`.
        span: The least and greatest episode id, if the ids between them are taken to be complete.
    """

    counts: Counts
    loose: pa.Table
    remarks: Remarks
    span: tuple[int, int] | None = None

    @classmethod
    def of(cls, chunk: pa.Table, habits: Habits, remarks: Remarks, open_ids: str) -> "Piece":
        """Count all that no row outside the chunk could change.

        `open_ids` says which episodes may go on elsewhere: "all", "none", or the "outer" two.
        """
        table, succession = link(chunk, remarks)
        rows = Rows(table, succession, habits)
        entering = leaving = np.ones(len(table), bool)
        if "entering" in table.column_names:
            if remarks.rows:  # which so far are only about sorting
                raise Shuffled
            entering, leaving = (table[name].to_numpy() for name in DUTIES)
            table = table.drop_columns(DUTIES)
        outer, span = np.full(len(succession.firsts), open_ids != "none"), None
        if open_ids == "outer" and "episode" in table.column_names and len(table):
            ids = _integers(table["episode"].take(succession.firsts).combine_chunks())
            if ids is not None:
                span = int(ids.min()), int(ids.max())
                outer = np.isin(ids, span)
        heads, tails = succession.firsts[outer], succession.lasts[outer]

        # What a row without an action means depends on the rows on both sides of it.
        odd_heads, odd_tails = heads[~rows.acts[heads]], tails[~rows.acts[tails]]
        seconds = _beside(odd_heads[~succession.closes[odd_heads]], succession.after, len(table))
        penults = _beside(odd_tails[~succession.opens[odd_tails]], succession.before, len(table))
        is_kept, *settled = np.zeros(len(table), bool), entering.copy(), leaving.copy()
        is_kept[np.concatenate([heads, tails, seconds, penults])] = True
        settled[0][np.append(heads, seconds)] = False
        settled[1][np.concatenate([tails, odd_heads, penults[rows.acts[penults]]])] = False
        loose = table.take(kept := np.flatnonzero(is_kept))
        for name, due, done in zip(DUTIES, (entering, leaving), settled, strict=True):
            loose = loose.append_column(name, pa.array(due[kept] & ~done[kept]))
        rows.check(remarks, *settled)
        return cls(rows.counts(*settled), loose, remarks, span)

    def finished(self, habits: Habits) -> tuple[Counts, Remarks]:
        """The counts of a whole log, whose loose ends are now known to be its true ones."""
        rest = Piece.of(self.loose, habits, Remarks(), "none")
        rest.remarks.update(self.remarks)
        return Counts.merge([self.counts, rest.counts]), rest.remarks


def _beside(rows: np.ndarray, shift: Callable, n_rows: int) -> np.ndarray:
    return shift(np.arange(n_rows))[rows] if len(rows) else rows


def ids_ascend(chunk: pa.Table) -> bool:
    """Whether it is worth trying to keep only the outer episodes open, in a log that begins so."""
    if "episode" not in chunk.column_names:
        return True
    ids = _integers(column_of(chunk, "episode").drop_null())
    return ids is not None and not np.any(ids[1:] < ids[:-1])


def _integers(names: pa.Array) -> np.ndarray | None:
    try:
        return names.cast(pa.int64()).to_numpy()
    except pa.ArrowException:
        return None


def count(habits: Habits, open_ids: str, chunks: Callable[[Remarks], Iterable]) -> Piece:
    """One piece for the chunks of a part."""
    remarks = Remarks()
    pieces = (Piece.of(chunk, habits, Remarks(), open_ids) for chunk in chunks(remarks))
    (piece := stitch(pieces, habits)).remarks.update(remarks)
    return piece


def stitch(pieces: Iterable[Piece], habits: Habits) -> Piece:
    """One piece for consecutive pieces."""

    def size(piece: Piece) -> int:
        return len(piece.counts.count) + piece.counts.n_contexts + 2 * len(piece.loose)

    return fold(pieces, partial(_join, habits), size)


def _join(habits: Habits, pieces: list[Piece]) -> Piece:
    span = _joint_span([piece for piece in pieces if len(piece.loose)])
    seams = Piece.of(stack([piece.loose for piece in pieces]), habits, Remarks(), "all")
    counts = Counts.merge([piece.counts for piece in (*pieces, seams)])
    for piece in pieces:
        seams.remarks.update(piece.remarks)
    return Piece(counts, seams.loose, seams.remarks, span)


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
            kinds = (
                f.with_type(pa.large_string()) if cells.is_text(f) else f for f in chunk.schema
            )
            plain = pa.schema(kinds)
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
