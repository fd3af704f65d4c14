"""Read episodes and counts from Minari datasets, tables and arrays.

The readers are imported on first use, since they load PyArrow and h5py.
"""

from typing import Any

from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.sources.options import Options

# With more rows than this, `gather` counts in chunks instead of holding every step.
MODEST_ROWS = 10_000_000


def read(source: Any, **options: Any) -> Episodes:
    """The episodes of a source, in the order in which they first appear.

    The `options` are the arguments after `source`.

    Args:
        source: `Episodes`; a Minari dataset, its id or its path; the path of a table or of a
            folder of tables; a pandas, Polars or Arrow table; flat arrays in a dict, an HDF5 file
            or a NumPy file; an array or a Series of one trajectory; or a list of these.
        observation, next_observation, action, reward, episode, time, terminated, truncated,
        done, propensity: The name or position of a table's column for each, or False to ignore the
            one that has the usual name.
            A list of columns or a pattern such as "x*" makes an observation or an action a vector.
            `terminated` flags true terminations, `truncated` time limits, and `done` any end.
        missing: A value that stands for none among observations and actions, such as -1.
        interleaved: True if episodes may take turns in the rows. False keeps the order of the
            rows, and begins an episode wherever the id changes or the time goes back.
        keys: The keys of dict observations that count; by default all.
        joined: Whether episodes continue from one table file into the next. By default they do
            only within a folder whose tables have a time column.
        encoding: The encoding of text files; by default UTF-8.
        header: Whether a CSV file has one. Without it, columns go by position, from 0.
        decimal: The decimal mark of a CSV file, "." or ",". The other may mark thousands.
        sequences: The text between the observations of an episode that fills a line, or a cell
            if `observation` names a column. True for one episode a row, in lists or in columns.
        time_format: How times are written, as for `datetime.strptime`.
        gap: A longer pause than this, such as "30min", begins a new episode.
        autoreset: Whether to drop the rows after ends that look like the resets of a vector
            environment. By default they are dropped if the log proves that they are resets.
        lag: Take this many steps of a chain at once, from every offset.
        min_visits: Observations that are seen less often count as one.
    """
    import decoders.sources.reading as reading

    return reading.read(source, Options.of(options))


def stream(source: Any, *, scheduler: str | None = None, **options: Any) -> Episodes:
    """As `read` of the `source` and its `options`, but a large log's frames stay on disk.

    Its vectors or images are then read-only arrays, whose rows are read when they are indexed.
    They are labelled on the Dask cluster at the address `scheduler`, if one is given.
    """
    if isinstance(source, Episodes) and scheduler is None and not options:
        return source
    import decoders.sources.reading as reading

    return reading.stream(source, Options.of(options), scheduler)


def count(source: Any, *, scheduler: str | None = None, **options: Any) -> Counts:
    """Count a source's transitions in chunks, so that its rows need not fit in memory.

    The work runs on local cores, or on the Dask cluster at the address `scheduler`.
    The source and the options are those of `read`.
    """
    import decoders.sources.reading as reading

    return reading.count(source, Options.of(options), scheduler)


def gather(source: Any, *, scheduler: str | None = None, **options: Any) -> Episodes | Counts:
    """Episodes if the source is of modest size or cannot be counted, and otherwise counts.

    The choice depends on the data alone, so a `scheduler` never changes a result. The `options`
    are those of `read`, and the episodes those of `stream`.
    """
    if isinstance(source, Episodes | Counts) and scheduler is None and not options:
        return source
    import decoders.sources.reading as reading

    return reading.gather(source, Options.of(options), scheduler, MODEST_ROWS)
