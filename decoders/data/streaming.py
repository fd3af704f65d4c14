"""Work through batches that may be too large to hold.

The vectors and images of a large batch may be `Stored`. Whether a batch is large depends on its
size alone, so nothing that is computed from it depends on where it lies.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from decoders.data import batches, stored
from decoders.data.batches import Batch
from decoders.data.stored import Stored, given, row_bytes
from decoders.support.chunking import chunks
from decoders.support.parallel import map_in_order
from decoders.support.progress import track
from decoders.support.threads import one_thread

Result = TypeVar("Result")

# A batch is held whole up to these bytes, or up to the rows that a classifier needs.
HELD_BYTES, HELD_ROWS = 1 << 28, 20_000
# The chunks of one task on a cluster: if it reads them itself, and if they are sent to it.
READ_CHUNKS, SENT_CHUNKS = 16, 2
MOST_TASKS = 4_096  # that read their chunks, since each is sent the function anew


def is_wide(part: Any) -> bool:
    """Whether an array holds vectors or images of numbers. Only such arrays are ever `Stored`."""
    return len(part.shape) > 1 and part.dtype != object


def most_rows(batch: Batch) -> float:
    """How many rows of this form are held at once."""
    size = _width(batch)
    return max(HELD_BYTES // size, HELD_ROWS) if size else np.inf


def is_large(batch: Batch) -> bool:
    return (n_rows := batches.length(batch)) > HELD_ROWS and n_rows > most_rows(batch)


def is_stored(batch: Batch) -> bool:
    return not isinstance(batch, np.ndarray) and bool(_stored_parts(batch))


def view(batch: Batch, index: Any) -> Batch:
    """As `batches.take`, but what is stored stays unread."""
    return batches.apply(lambda p: p.view(index) if isinstance(p, Stored) else p[index], batch)


def loaded(batch: Batch) -> Batch:
    return batches.apply(np.asarray, batch) if is_stored(batch) else batch


def held(batch: Batch) -> Batch:
    """The batch in memory, unless it is large."""
    return batch if is_large(batch) else loaded(batch)


def on_cluster(batch: Batch, scheduler: str | None) -> Batch:
    """The batch, such that a `walk` over it runs on a Dask cluster if it is large."""
    if scheduler is None or not is_large(batch):
        return batch
    return batches.apply(
        lambda p: replace(Stored.of([p]), scheduler=scheduler) if is_wide(p) else p, batch
    )


def slices(batch: Batch, width: int = 1) -> list[slice]:
    """Chunks of rows that are small enough to hold, also with `width` floats for each row."""
    found = list(chunks(n_rows := batches.length(batch), width))
    if not (found and (is_stored(batch) or (n_rows > HELD_ROWS and is_large(batch)))):
        return found
    size = min(max(stored.CHUNK_BYTES // _width(batch), 1), found[0].stop)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def each(batch: Batch, index: np.ndarray) -> Iterator[Any]:
    """The observations at some positions one by one, as an environment gives them."""
    size = max(stored.CHUNK_BYTES // (_width(batch) or 64), 1)
    for start in range(0, len(index), size):
        yield from batches.rows(batches.take(batch, index[start : start + size]), keep_arrays=True)


def walk(
    function: Callable[[Batch], Result], batch: Batch, width: int = 1, doing: str = "Labelling"
) -> Iterable[tuple[slice, Result]]:
    """Each of the `slices` of a batch, with what a function makes of those rows.

    A large batch shows its progress as `doing`. The slices are the same on a cluster.
    """
    rows = slices(batch, width)
    results: Iterable[Result] = (function(batches.take(batch, some)) for some in rows)
    if len(rows) < 2 or not is_large(batch):
        return zip(rows, results, strict=True)
    if (parts := _stored_parts(batch)) and (scheduler := parts[0].scheduler) is not None:
        is_shared = all(part.is_shared for part in parts)
        size = max(READ_CHUNKS, len(rows) // MOST_TASKS) if is_shared else SENT_CHUNKS
        tasks = (
            [batches.apply(partial(_fetch, some), batch) for some in rows[start : start + size]]
            for start in range(0, len(rows), size)
        )
        done = map_in_order(partial(_work, function), tasks, scheduler=scheduler)
        results = chain.from_iterable(done)
    return track(zip(rows, results, strict=True), doing, len(rows))


def mapped(
    function: Callable[[Batch], np.ndarray], batch: Batch, width: int = 1, doing: str = "Labelling"
) -> np.ndarray:
    """`function(batch)`, for one that gives a row for each row. A large batch takes a `walk`."""
    if not is_large(batch):
        return function(loaded(batch))
    result = np.empty(0)
    for rows, found in walk(function, batch, width, doing):
        if not rows.start:
            result = np.empty((batches.length(batch), *found.shape[1:]), found.dtype)
        result[rows] = found
    return result


def _fetch(rows: slice, part: Any) -> stored.Fetch:
    return part.fetch(rows) if isinstance(part, Stored) else given(part[rows])


def _work(function: Callable[[Batch], Result], task: list[Batch]) -> list[Result]:
    with one_thread():
        return [function(batches.apply(lambda fetch: fetch(), chunk)) for chunk in task]


def _width(batch: Batch) -> int:
    return sum(row_bytes(part) for part in batches.leaves(batch) if is_wide(part))


def _stored_parts(batch: Batch) -> list[Stored]:
    return [part for part in batches.leaves(batch) if isinstance(part, Stored)]
