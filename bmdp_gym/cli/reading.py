"""The options that say how to read a source, for every command that reads one."""

import functools
import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import decoders
from decoders import Counts, Episodes
from decoders.support.files import check_writable
from decoders.support.inputs import input_paths


def _column(what: str) -> Any:
    return typer.Option(metavar="COLUMN", help=f"The column of {what}")


def reading_options(
    *,
    observation: Annotated[
        str | None, _column("observations; several, as x,y or 'x*', form a vector.")
    ] = None,
    next_observation: Annotated[
        str | None, _column("next observations, if each row is a transition.")
    ] = None,
    action: Annotated[str | None, _column("actions. Here and below, '' means none.")] = None,
    reward: Annotated[str | None, _column("rewards.")] = None,
    episode: Annotated[str | None, _column("episode ids.")] = None,
    time: Annotated[str | None, _column("times, which order each episode's rows.")] = None,
    terminated: Annotated[str | None, _column("flags for true terminations.")] = None,
    truncated: Annotated[str | None, _column("flags for time limits.")] = None,
    done: Annotated[str | None, _column("flags for an end of either kind.")] = None,
    propensity: Annotated[str | None, _column("the chances of the logged actions.")] = None,
    keys: Annotated[
        str | None,
        typer.Option(metavar="KEY,...", help="The keys of dict observations that count."),
    ] = None,
    joined: Annotated[
        bool | None,
        typer.Option("--joined/--separate", help="Whether episodes run on from file to file."),
    ] = None,
    interleaved: Annotated[
        bool | None,
        typer.Option(help="Whether an episode id that comes again is the same episode."),
    ] = None,
    missing: Annotated[
        str | None, typer.Option(metavar="VALUE", help="A value that stands for none, such as -1.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="The encoding of text files.")] = "utf-8",
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Without one, columns go by position, from 0."),
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="The decimal mark of CSV files: . or ,")
    ] = None,
    sequences: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Read one episode a row, split at this text if need be."),
    ] = None,
    time_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="How times are written, as in %d/%m/%Y.")
    ] = None,
    gap: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="A longer pause, such as 30min, begins a new episode."),
    ] = None,
    autoreset: Annotated[
        bool | None, typer.Option(help="Whether to drop the resets of a vector environment.")
    ] = None,
    lag: Annotated[int, typer.Option(min=1, help="Take this many steps of a chain at once.")] = 1,
    min_visits: Annotated[
        int, typer.Option(min=1, help="Observations that are seen less often count as one.")
    ] = 1,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Count or label large logs on this Dask cluster."),
    ] = None,
) -> dict[str, Any]:
    """The flags as the options of `decoders.gather`."""
    return {
        "scheduler": scheduler,
        "observation": _columns(observation),
        "next_observation": _columns(next_observation),
        "action": _columns(action),
        "reward": _name(reward),
        "episode": _name(episode),
        "time": _name(time),
        "terminated": _name(terminated),
        "truncated": _name(truncated),
        "done": _name(done),
        "propensity": _name(propensity),
        "keys": None if keys is None else _split(keys),
        "joined": joined,
        "interleaved": interleaved,
        "missing": missing,
        "encoding": encoding,
        "header": header,
        "decimal": decimal,
        "sequences": "\t" if sequences == r"\t" else sequences,
        "time_format": time_format,
        "gap": gap,
        "autoreset": autoreset,
        "lag": lag,
        "min_visits": min_visits,
    }


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags above. It gets them as its parameter `reading`."""
    flags = inspect.signature(reading_options).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        reading = reading_options(**{name: given.pop(name) for name in flags})
        with _printing_columns():
            command(**given, reading=reading)

    with_flags.__signature__ = inspect.Signature([*own, *flags.values()])  # type: ignore[attr-defined]
    with_flags.__annotations__ = {p.name: p.annotation for p in [*own, *flags.values()]}
    return with_flags


@contextmanager
def _printing_columns() -> Iterator[None]:
    """The readers log which column took which role."""
    logger, handler = logging.getLogger("decoders.sources"), logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def read_sources(
    sources: list[str], reading: dict[str, Any], *, as_episodes: bool = False
) -> Episodes | Counts:
    """Episodes, or counts of a large log unless the caller needs it `as_episodes`."""
    return (decoders.stream if as_episodes else decoders.gather)(sources, **reading)


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def _name(column: str | None) -> str | bool | None:
    return False if column == "" else column


def _columns(names: str | None) -> Any:
    return _split(names) if names and "," in names else _name(names)


def check_outputs(outputs: list[Path], sources: list[str]) -> None:
    """Fail before the long work, and never write over what is being read."""
    inputs = [path.resolve() for source in sources for path in input_paths(source)]
    resolved = [check_writable(path).resolve() for path in outputs]
    for output, path in zip(outputs, resolved, strict=True):
        if resolved.count(path) > 1:
            raise ValueError(f"{output} is named for two outputs")
        if any(
            path.is_relative_to(read) or (path.exists() and path.samefile(read)) for read in inputs
        ):
            raise ValueError(f"{output} is part of the input; choose another name")
