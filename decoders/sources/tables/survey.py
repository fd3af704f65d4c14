"""Learn the `Habits` of a log from its first rows."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from decoders.sources.options import Options
from decoders.sources.tables import autoresets, cells, ends, times
from decoders.sources.tables.arranging import arrange, column_of, naming_rows
from decoders.sources.tables.habits import Habits
from decoders.sources.tables.parts import with_copies
from decoders.sources.tables.remarks import Remarks
from decoders.sources.tables.rows import Rows

OPENING_ROWS = 1 << 16
LONG_ABSENCE = 50  # times the usual distance between two rows of an interleaved episode


def habits_of(
    first_rows: Callable[[int], pa.Table], roles: Collection[str], has_steps: bool, options: Options
) -> Habits:
    """`first_rows(n)` gives about so many rows. `has_steps` says that times number the steps."""
    habits, is_telling = Habits(), has_steps or "episode" in roles or "next_observation" in roles
    if not is_telling or len(opening := first_rows(OPENING_ROWS)) < 2:
        return habits
    if has_steps:
        in_order, _, as_written = _times(opening)
        is_enough = len(opening) < OPENING_ROWS or np.array_equal(in_order, as_written)
        habits = _of_steps(opening if is_enough else first_rows(64 * OPENING_ROWS))
    if options.sequences is not None:
        return habits
    if "next_observation" in roles:
        habits = autoresets.surveyed(opening, habits, options.autoreset)
        if "time" not in roles and _is_shuffled(with_copies(opening, habits.copies)):
            return replace(habits, is_shuffled=True)
    # Users return after others, so times with ids that the caller named are taken at their word.
    is_timed = has_steps or options.gap or ("time" in roles and options.episode)
    is_told = options.joined or options.interleaved is not None
    return (
        habits if "episode" not in roles or is_timed or is_told else _of_episodes(opening, habits)
    )


def _times(opening: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Episode by episode: the sorted times, which rows come first, and the times as written."""
    with naming_rows(opening["row"]):
        time = times.sortable(times.parse(column_of(opening, "time"), None))
    table = opening.drop_columns("time").append_column("clock", pa.array(time))
    table, succession = arrange(table, Remarks())
    time = table["clock"].to_numpy()
    return time[np.lexsort((time, np.cumsum(succession.opens)))], succession.opens, time


def _of_steps(opening: pa.Table) -> Habits:
    """Whether a step column counts by ones, and whether it does so anew in each episode."""
    step, opens, as_written = _times(opening)
    origin, rise = step.min().item(), np.diff(as_written, prepend=0)
    if restarts := bool(any(rise[~opens] < 0) and all(as_written[(rise <= 0) | opens] == origin)):
        step, opens = as_written, as_written == origin
    strides = np.diff(step)[~opens[1:]]
    by_ones = np.mean(strides == 1) if len(strides) else 0.0
    anew = np.sum(step[opens] == origin) > max(by_ones * opens.sum() / 2, 1)
    # In a sample of the rows most numbers are skipped, but the same small ones recur.
    is_sample = origin in (0, 1) and origin + 1 in step and 2 * len(np.unique(step)) < len(step)
    counts_steps = bool(not np.any(step % 1) and (by_ones >= 0.5 or is_sample))
    return Habits(
        counts_steps=counts_steps, origin=origin if anew or restarts else None, restarts=restarts
    )


def is_clock(opening: pa.Table) -> bool:
    """Whether the times of an episode are evenly spaced, as durations would not be."""
    time, opens, _ = _times(opening)
    strides = np.diff(time)[~opens[1:]]
    tick = np.median(strides) if len(strides) >= 10 else 1
    return bool(len(strides) and strides.min() > 0 and np.isclose(strides, tick).mean() >= 0.9)


def _is_shuffled(opening: pa.Table) -> bool:
    """Whether transitions begin where the row before them ended hardly more than by chance."""

    def breaks(order: np.ndarray, excused: int = 0) -> float:
        rows = Rows(*arrange(opening.take(order), Remarks()), Habits())
        goes_on = ~rows.succession.opens & ~rows.succession.before(rows.stops)
        return (np.sum(rows.breaks & goes_on) - excused) / max(goes_on.sum(), 1)

    if (found := breaks(order := np.arange(len(opening)), excused=1)) <= 0:
        return False
    rng = np.random.default_rng(0)
    by_chance = [breaks(rng.permutation(order)) for _ in range(1 + 100 // len(order))]
    # Rows that are sorted by their observations link as well backwards as forwards.
    return bool(found > 0.7 * min(float(np.mean(by_chance)), max(breaks(order[::-1]), 0.1)))


def _of_episodes(opening: pa.Table, habits: Habits) -> Habits:
    """Whether the first episode is over, so that its id could only return for another run."""
    column = column_of(opening, "episode")
    if pa.types.is_nested(column.type):
        return habits
    names, codes = cells.distinct_text(column, trim=True)
    lasts = np.flatnonzero(np.diff(codes, append=-1))
    in_blocks = len(lasts) > 1 and np.mean(np.diff(lasts, prepend=-1)[:-1] == 1) < 0.1
    own = np.flatnonzero(codes == codes[0])
    absence = np.diff(own, append=len(codes))
    is_over = absence > (1 if in_blocks else LONG_ABSENCE * np.median(absence))
    last = own[is_over.argmax()]
    is_marked = ends.read_flags(opening)[1]
    is_marked = is_marked | np.roll(is_marked, 1)  # a final observation may follow the flag
    if in_blocks and "action" in opening.column_names:
        is_marked |= ~cells.is_filled(column_of(opening, "action"))
    spellings = [(len(name), name) for name in names.to_pylist() if name]
    are_numbered = spellings == sorted(spellings)
    if are_numbered and is_over.any() and not is_marked[lasts[:-1] if in_blocks else last].all():
        habits = replace(habits, finished=(column[0], opening["row"][last].as_py()))
    values, half = opening.drop_columns("row"), len(opening) // 2
    is_pasted = half > 1 and values[:half].equals(values[half:])
    return replace(habits, in_blocks=bool(in_blocks), is_pasted=is_pasted)
