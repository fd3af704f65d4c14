"""Read episodes and counts from Minari datasets, tables and arrays.

The readers are imported on first use, since they load PyArrow and h5py.
"""

from typing import Any

from decoders.data.counts import Counts
from decoders.data.episodes import Episodes

# With more rows than this, `gather` counts in chunks instead of holding every step.
MODEST_ROWS = 10_000_000


def read(source: Any, **options: Any) -> Episodes:
    """The episodes of a source, in the order in which they first appear.

    Args:
        source: `Episodes`; a Minari dataset, its id or its path; the path of a table or of a
            folder of tables; a pandas or Arrow table; or a list of these.
        observation, next_observation, action, reward, episode, time, terminated, truncated:
            A table's column for each, or False to ignore the one that has the usual name.
            A list of columns or a pattern such as "x*" makes the observation a vector.
        keys: The keys of dict observations that count; by default all.
        joined: Whether episodes continue from one table file into the next. By default they do
            only within a folder whose tables have a time column.
        encoding: The encoding of CSV files; by default UTF-8.
    """
    from decoders.sources import locating, logs

    return logs.read_all(locating.open_logs(source, options))


def count(source: Any, *, scheduler: str | None = None, **options: Any) -> Counts:
    """Count a source's transitions in chunks, so that its rows need not fit in memory.

    The work runs on local cores, or on the Dask cluster at the address `scheduler`.
    The source and the options are those of `read`.
    """
    from decoders.sources import locating, logs

    return logs.count_all(locating.open_logs(source, options), scheduler)


def gather(source: Any, *, scheduler: str | None = None, **options: Any) -> Episodes | Counts:
    """Episodes if the source is of modest size or cannot be counted, and otherwise counts.

    The choice depends on the data alone, so a scheduler never changes a result.
    """
    if isinstance(source, Episodes | Counts) and not options:
        return source
    from decoders.sources import locating, logs

    found = locating.open_logs(source, options)
    try:
        if any(log.needs_episodes(MODEST_ROWS) for log in found):
            return logs.read_all(found)
        return logs.read_all(found, MODEST_ROWS)
    except logs.TooLong:
        pass  # count outside the handler, whose traceback holds the rows read so far
    return logs.count_all(found, scheduler)
