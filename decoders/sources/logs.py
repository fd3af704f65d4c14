"""What every kind of source offers, and how several are read or counted together."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from warnings import warn

import numpy as np

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.pile import Pile
from decoders.data.raw_rows import NoScratchRoom
from decoders.data.vocabulary import Vocabulary
from decoders.sources.options import Options
from decoders.support.parallel import map_in_order
from decoders.support.progress import track

Part = TypeVar("Part")
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# Each thread holds a chunk, and one thread merges for them all, so more would only cost memory.
LOCAL_THREADS = 3
# From this many logs on, handing each to one worker keeps a cluster busier than splitting them.
MANY_LOGS = 32


class SourceError(ValueError):
    """Bad input, with a message that already says which source it is in."""


class TooLong(ValueError):
    """A log has more rows than the caller is willing to hold."""


class Log(ABC):
    """One dataset or table. No episode continues from one log into another."""

    name: str
    has_actions: bool | None  # None if the log cannot tell
    has_rewards: bool | None
    has_terminations = True  # whether it says which episodes ended by themselves
    has_measurements = False  # vectors or images, which may never repeat
    known_rows = 0  # as far as is known without reading them
    n_parts = 1  # how many workers can share the counting

    def needs_episodes(self, most_rows: int) -> bool:
        """Whether counting might lose what a decoder needs: observations that never repeat."""
        if not self.has_measurements or self.known_rows <= most_rows:
            return self.has_measurements
        vocabulary, codes = Vocabulary.encode(
            batches.apply(np.nan_to_num, self.first_observations())
        )
        return 2 * len(vocabulary) > len(codes)

    def first_observations(self) -> Batch:
        """A sample. Only logs that know their number of rows are asked."""
        raise NotImplementedError

    @abstractmethod
    def read(self, most_rows: int, lazy: bool) -> Episodes:
        """All the episodes. Raises TooLong on finding more rows than `most_rows`.

        If it is `lazy`, vectors or images that are too many to hold are `Stored`.
        """

    @abstractmethod
    def count(self, mapper: Mapper) -> tuple[Counts, list[str]]:
        """The counts, and warnings for the user. `mapper` runs a function over the parts."""


class InMemory(Log):
    """Episodes or counts that the caller already holds."""

    def __init__(self, data: Episodes | Counts, options: Options) -> None:
        self.name = type(data).__name__
        if isinstance(data, Counts):
            if options.keys is not None:
                raise ValueError("keys cannot be chosen after counting; give them to `count`")
            self.has_actions = self.has_rewards = None
        else:
            self.has_actions, self.has_rewards = data.actions is not None, data.rewards is not None
            self.has_measurements = True  # they fit in memory, so counting would gain nothing
            if options.keys is not None:
                whole = data.observations
                keys = options.choose_keys(list(whole) if isinstance(whole, dict) else None)
                data = replace(data, observations={key: whole[key] for key in keys})
        self.data = data

    def read(self, most_rows: int, lazy: bool) -> Episodes:
        if isinstance(self.data, Counts):
            raise TooLong("counts cannot be turned back into episodes")
        return self.data

    def count(self, mapper: Mapper) -> tuple[Counts, list[str]]:
        return self.data if isinstance(self.data, Counts) else Counts.from_episodes(self.data), []


def read_all(logs: Sequence[Log], most_rows: int = sys.maxsize, lazy: bool = True) -> Episodes:
    if sum(log.known_rows for log in logs) > most_rows:
        raise TooLong
    if len(logs) == 1:
        part = logs[0].read(most_rows, lazy)
        _require_steps(logs, part.n_steps if part.is_logged.any() else 0)
        return part
    parts, pile = [], Pile(None if lazy else np.inf)
    for log in track(logs, "Reading"):
        if (part := log.read(most_rows, lazy)).n_episodes:  # an empty shard's columns have no type
            pile.add(part.observations)
        parts.append(replace(part, observations=np.zeros(part.is_logged.sum(), bool)))
        most_rows -= part.n_steps
    _require_steps(logs, sum(part.n_steps for part in parts if part.is_logged.any()))
    folder = _shared_folder(logs)  # is left out, since reports quote names and are passed around
    names = [
        f"{log.name.removeprefix(folder)}:{name}"
        for log, part in zip(logs, parts, strict=True)
        for name in part.episode_names
    ]
    whole = Episodes.concatenate([part for part in parts if part.n_episodes])
    return replace(whole, observations=pile.joined(), names=np.array(names, dtype=object))


def _shared_folder(logs: Sequence[Log]) -> str:
    """The folders with which all the names that are absolute paths begin."""
    parents = [set(path.parents) for log in logs if (path := Path(log.name)).is_absolute()]
    shared = set.intersection(*parents) if parents else ()
    return f"{max(shared)}{os.sep}" if shared else ""


def count_all(logs: Sequence[Log], scheduler: str | None) -> Counts:
    def mapper(function: Callable[[Any], Any], parts: Sequence[Any]) -> Iterable[Any]:
        spread = partial(map_in_order, scheduler=scheduler, jobs=LOCAL_THREADS, threads=True)
        return track(spread(function, parts), "Counting", len(parts)) if parts else ()

    def results() -> Iterator[tuple[Counts, list[str]]]:
        whole = [log for log in logs if log.n_parts == 1 or len(logs) >= MANY_LOGS]
        yield from mapper(_count_alone, whole)
        yield from (log.count(mapper) for log in logs if log not in whole)

    def counts() -> Iterator[Counts]:
        for counted, warnings in results():
            for warning in warnings:
                warn(warning, stacklevel=2)
            yield counted

    total = merge_counts(counts())
    _require_steps(logs, total.n_transitions * total.n_contexts)
    return total


def _count_alone(log: Log) -> tuple[Counts, list[str]]:
    return log.count(map)


def merge_counts(parts: Iterable[Counts]) -> Counts:
    return fold(parts, Counts.merge, lambda counts: len(counts.count) + counts.n_contexts)


def fold(
    parts: Iterable[Part], merge: Callable[[list[Part]], Part], size: Callable[[Part], int]
) -> Part:
    """Merge a stream of parts whenever the new ones outweigh the total so far twice over.

    Memory then stays within a few totals, and time is linear in the sizes of the parts.
    """
    held: list[Part] = []
    waiting = 0
    for part in parts:
        waiting += size(part) if held else 0
        held.append(part)
        if len(held) > 1 and waiting >= 2 * size(held[0]):
            held, waiting = [merge(held)], 0
    return held[0] if len(held) == 1 else merge(held)


@contextmanager
def blaming(name: str, *damage: type[Exception]) -> Iterator[None]:
    """Put the source's name on errors. `damage` is what a library raises for a broken file."""
    try:
        yield
    except (TooLong, SourceError, NoScratchRoom):
        raise
    except (FileNotFoundError, PermissionError, ConnectionError):
        raise
    except MemoryError:
        raise SourceError(f"{name}: reading it needs more memory than there is") from None
    except Exception as error:
        if not isinstance(error, (ValueError, *damage)):
            raise
        cause = "".join(c if c.isprintable() else " " for c in str(error)[:500]).strip()
        if isinstance(error, NotImplementedError):
            cause = f"it holds something unsupported ({cause})"
        elif not isinstance(error, ValueError) or isinstance(error, damage):
            cause = f"the file is damaged or cut short ({cause})"
        raise SourceError(f"{name}: {cause}") from error


def _require_steps(logs: Sequence[Log], n_steps: int) -> None:
    if not n_steps:
        names = logs[0].name if len(logs) == 1 else f"the {len(logs)} sources"
        raise ValueError(f"no transitions in {names}: no episode has an observation and a step")
