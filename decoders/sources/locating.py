"""Work out what a source is: a dataset, a table, a folder of them, or data in memory."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.sources.logs import InMemory, Log
from decoders.sources.minari.log import MinariLog, data_folder
from decoders.sources.options import USUAL_NAMES, Options
from decoders.sources.tables.files import TableFile, is_table, open_table
from decoders.sources.tables.log import TableLog

DATASET_ID = re.compile(r"[-\w/]+-v\d+")


def open_logs(source: Any, given: dict[str, Any]) -> list[Log]:
    options = Options.of(given)
    sources = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise ValueError("the list of sources is empty")
    logs: list[Log] = []
    to_join: list[TableFile] = []
    for found in (found for source in sources for found in _open(source, options)):
        if isinstance(found, Log):
            logs.append(found)
        elif options.joined:
            to_join += found
        elif options.joined is None and "time" in found[0].layout:
            logs.append(TableLog(found, options))
        else:
            logs += [TableLog([file], options) for file in found]
    if to_join:
        logs.append(TableLog(to_join, options))
    _check_together(logs, options)
    return logs


def input_paths(source: str) -> list[Path]:
    """The files that reading a path or dataset id would open, or the folder that holds them."""
    path = _locate(source)
    if path.is_dir() and data_folder(path) is None:
        return list(_members(path))
    return [data_folder(path) or path]


def _open(source: Any, options: Options) -> Iterator[Log | list[TableFile]]:
    """Logs, and groups of table files whose episodes may run from one into the next."""
    if isinstance(source, Episodes | Counts):
        yield InMemory(source, options)
    elif "minari" in sys.modules and isinstance(source, sys.modules["minari"].MinariDataset):
        yield MinariLog.of_dataset(source, options)
    elif isinstance(source, str | os.PathLike):
        path = _locate(source)
        is_folder = path.is_dir() and data_folder(path) is None
        tables = []
        for member in _members(path) if is_folder else [path]:
            if folder := data_folder(member):
                yield MinariLog(folder, str(member if is_folder else source), options)
            else:
                tables.append(open_table(member, options))
        if tables:
            yield tables
    else:
        yield [open_table(source, options)]


def _locate(source: str | os.PathLike[str]) -> Path:
    text = os.fspath(source)
    path = Path(text).expanduser() if text.startswith("~/") else Path(text)
    if text and path.exists():
        return path
    if not DATASET_ID.fullmatch(text):
        raise FileNotFoundError(f"there is no file, folder or Minari dataset {text!r}")
    store = Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))
    if not (store / text).is_dir():
        raise FileNotFoundError(f"there is no Minari dataset {text} in {store}")
    return store / text


def _members(folder: Path) -> list[Path]:
    """The tables and datasets under a folder, with part-2 before part-10."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        if data_folder(Path(parent)):
            found.append(Path(parent))
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] not in "._"]
        found += [Path(parent, name) for name in files if name[0] not in "._" and is_table(name)]
    if not found:
        raise ValueError(f"the folder {folder} holds no table and no Minari dataset")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _check_together(logs: Sequence[Log], options: Options) -> None:
    for what in ("actions", "rewards"):
        names = {getattr(log, f"has_{what}"): log.name for log in logs}
        if True in names and False in names:
            raise ValueError(f"{names[True]} has {what} and {names[False]} has none")
    if not any(isinstance(log, TableLog) for log in logs):
        for role in USUAL_NAMES:
            if getattr(options, role) is not None:
                raise ValueError(f"a {role} column was named, but {logs[0].name} is not a table")
