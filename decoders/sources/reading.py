"""From a source and its options to episodes or counts."""

from dataclasses import replace
from typing import Any
from warnings import warn

import pyarrow as pa

from decoders.data import streaming
from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import FEWEST_ENDS, Episodes
from decoders.sources.coarsening import lagged, pooled, pooled_counts
from decoders.sources.locating import open_logs
from decoders.sources.logs import TooLong, count_all, read_all
from decoders.sources.options import Options


def read(source: Any, options: Options) -> Episodes:
    episodes = _coarsened(read_all(open_logs(source, options), lazy=False), options)
    return _with(episodes, streaming.loaded(episodes.observations))


def stream(source: Any, options: Options, scheduler: str | None) -> Episodes:
    return _streamed(read_all(open_logs(source, options)), options, scheduler)


def count(source: Any, options: Options, scheduler: str | None) -> Counts:
    if options.lag > 1:  # longer steps cannot be had from counts
        return Counts.from_episodes(stream(source, options, scheduler))
    return pooled_counts(count_all(open_logs(source, options), scheduler), options.min_visits)


def gather(
    source: Any, options: Options, scheduler: str | None, most_rows: int
) -> Episodes | Counts:
    logs = open_logs(source, options)
    if options.lag > 1:
        return _streamed(read_all(logs), options, scheduler)
    try:
        if any(log.needs_episodes(most_rows) for log in logs):
            return _streamed(read_all(logs), options, scheduler)
        return _streamed(read_all(logs, most_rows), options, scheduler)
    except TooLong:
        pass  # count outside the handler, whose traceback holds the rows read so far
    counts = pooled_counts(count_all(logs, scheduler), options.min_visits)
    if any(log.has_rewards and not log.has_terminations for log in logs) and _may_end(counts):
        warn(
            "the log is so large that it is only counted, and it has no end flags, so all its ends "
            "are taken for time limits. If episodes end by themselves, add a `terminated` column, "
            "or give decoders.read(source) as the source",
            stacklevel=3,
        )
    return counts


def _may_end(counts: Counts) -> bool:
    """Whether there are enough episodes to infer their ends, and surely not all of one length."""
    n_episodes = int(counts.starts.sum())
    return n_episodes >= FEWEST_ENDS and counts.n_transitions % n_episodes > 0


def _coarsened(episodes: Episodes, options: Options) -> Episodes:
    return pooled(lagged(episodes, options.lag), options.min_visits)


def _streamed(episodes: Episodes, options: Options, scheduler: str | None) -> Episodes:
    if streaming.is_stored(episodes.observations):  # Arrow would keep what it read them with
        pa.default_memory_pool().release_unused()
    observations = streaming.on_cluster(streaming.held(episodes.observations), scheduler)
    return _coarsened(_with(episodes, observations), options)


def _with(episodes: Episodes, observations: Batch) -> Episodes:
    is_same = observations is episodes.observations
    return episodes if is_same else replace(episodes, observations=observations)
