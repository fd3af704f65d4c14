"""Work out what a source is: a dataset, a table, a folder of them, or data in memory."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from warnings import warn

import numpy as np

from decoders.data.batches import concatenate
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.sources.arrays import Arrays
from decoders.sources.logs import InMemory, Log, blaming
from decoders.sources.minari.log import MinariLog
from decoders.sources.options import ROLES, TABLE_OPTIONS, Options, listed
from decoders.sources.tables import roles
from decoders.sources.tables.csv_table import CsvTable
from decoders.sources.tables.files import TableFile
from decoders.sources.tables.json_table import JsonTable
from decoders.sources.tables.log import TableLog
from decoders.sources.tables.memory_table import MemoryTable
from decoders.sources.tables.parquet_table import ParquetTable
from decoders.sources.tables.sequences import Lines
from decoders.support.inputs import data_folder, format_of, locate, members, suffixes

UNSUPPORTED = {".xlsx", ".xls", ".ods", ".zip", ".pkl", ".pickle", ".feather"}
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"

logger = logging.getLogger("decoders.sources")


def open_logs(source: Any, options: Options) -> list[Log]:
    sources = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise ValueError("the list of sources is empty")
    if all(isinstance(one, np.ndarray | list) or hasattr(one, "to_frame") for one in sources):
        sources = [_trajectories(source, options)]
    logs: list[Log] = []
    to_join: list[TableFile] = []
    for found in (found for source in sources for found in _open(source, options)):
        if isinstance(found, Log):
            logs.append(found)
        elif options.joined:
            to_join += found
        elif options.joined is None and _are_one_log(found):
            logs.append(TableLog(found))
        else:
            logs += [TableLog([file]) for file in found]
    if to_join:
        logs.append(TableLog(to_join))
    _check_together(logs, options)
    _tell_of_columns([log for log in logs if isinstance(log, TableLog)], options)
    return logs


def _trajectories(source: Any, options: Options) -> Any:
    """An array or a Series of one trajectory, or a list of them, as columns."""
    if isinstance(source, list | tuple):
        episode = np.repeat(np.arange(len(source)), list(map(len, source)))
        return {"observations": concatenate(list(map(np.asarray, source))), "episode": episode}
    if len(source.shape) > 1 and options.sequences is None:
        advice = "pass sequences=True for episodes, or put the array in a list"
        raise ValueError(f"the rows of an array may be episodes or vectors: {advice}")
    return {"observations": source} if isinstance(source, np.ndarray) else source


def _open(source: Any, options: Options) -> Iterator[Log | list[TableFile]]:
    """Logs, and groups of table files whose episodes may run from one into the next."""
    if isinstance(source, Episodes | Counts):
        yield InMemory(source, options)
    elif "minari" in sys.modules and isinstance(source, sys.modules["minari"].MinariDataset):
        yield MinariLog.of_dataset(source, options)
    elif isinstance(source, str | os.PathLike):
        path = locate(source)
        is_folder = path.is_dir() and data_folder(path) is None
        found, skipped = members(path) if is_folder else ([path], [])
        if skipped:
            names = [str(member.relative_to(path)) for member in skipped]
            warn(f"{path}: skipped {listed(names)}; name a file itself to read it", stacklevel=2)
        tables = []
        for member in found:
            if folder := data_folder(member):
                yield MinariLog(folder, str(member if is_folder else source), options)
            else:
                with blaming(str(member), *Arrays.damage):
                    partition = _partition(member.relative_to(path))
                    tables.append(_open_file(member, options).with_roles(options, partition))
        if tables:
            yield tables
    else:
        table = _open_in_memory(source, options)
        with blaming(table.name, *table.damage):
            table.with_roles(options, {})
        yield [table]


def _open_file(path: Path, options: Options) -> TableFile:
    (suffix, compression), kind = suffixes(path.name), format_of(path)
    if suffix in UNSUPPORTED or (kind == "arrays" and compression):
        ending = "".join(path.suffixes[-2 if compression else -1 :])
        raise ValueError(f"{ending} files are unsupported; use CSV, Parquet or JSON Lines")
    if not path.is_file():
        raise ValueError("it is read more than once, so it must be a regular file")
    if kind == "parquet":
        return ParquetTable(path)
    if kind == "arrays":
        return Arrays(path, options)
    if kind == "json" or suffix == ".json":
        return JsonTable(path)
    if options.sequences is not None and not any(map(options.columns, ROLES)):
        return Lines(path, options)
    return CsvTable(path, options)


def _open_in_memory(source: Any, options: Options) -> TableFile:
    if isinstance(source, Mapping):
        return Arrays(source, options)
    if "polars" in sys.modules and isinstance(source, sys.modules["polars"].LazyFrame):
        source = source.collect()
    if hasattr(source, "__arrow_c_stream__") or hasattr(source, "iloc"):
        with blaming(MemoryTable.name, *MemoryTable.damage):
            return MemoryTable(source)
    advice = "a dataset, a table or a path, or wrap arrays with Episodes.from_arrays"
    if hasattr(type(source), "episodes"):
        advice = "its .episodes"
    raise ValueError(f"cannot read a source of type {type(source).__name__}: give {advice}")


def _partition(path: Path) -> dict[str, str]:
    """The columns that a file's folders stand for, as in episode=3/part-0.parquet."""
    pairs = [folder.split("=", 1) for folder in path.parts[:-1] if "=" in folder]
    return {unquote(key): "" if value == NO_PARTITION else unquote(value) for key, value in pairs}


def _are_one_log(files: Sequence[TableFile]) -> bool:
    """Whether times order the rows of all the files, or each file is one named episode."""
    episodes = {file.partition.get(file.layout.get("episode")) for file in files}  # type: ignore[arg-type]
    return "time" in files[0].layout or len(episodes - {None}) == len(files)


def _check_together(logs: Sequence[Log], options: Options) -> None:
    for what in ("actions", "rewards"):
        names = {getattr(log, f"has_{what}"): log.name for log in logs}
        if True in names and False in names:
            raise ValueError(f"{names[True]} has {what} and {names[False]} has none")
    if not any(isinstance(log, TableLog) for log in logs):
        for option in TABLE_OPTIONS:
            if getattr(options, option) is not None:
                what = f"the {option} column" if option in ROLES else option
                raise ValueError(f"{what} was given, but {logs[0].name} is not a table")


def _tell_of_columns(logs: Sequence[TableLog], options: Options) -> None:
    """Say once, for all the files that are alike, how their columns are read."""
    alike: dict[str, list[TableFile]] = {}
    for file in (file for log in logs for file in log.files):
        alike.setdefault(roles.describe(file.layout, file.names), []).append(file)
    for description, (file, *others) in alike.items():
        name = f"{file.name} and {len(others):,} more" if others else file.name
        logger.info("Columns of %s: %s", name, description)
        for warning in roles.overlooked(file.layout, file.names, options):
            warn(f"{name}: {warning}", stacklevel=2)
