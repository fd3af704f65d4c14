"""Which files a path or a dataset id stands for."""

import os
import re
from pathlib import Path

from decoders.support.files import with_home

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
FORMATS = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".npy", ".npz", ".h5", ".hdf5"], "arrays"),
    **dict.fromkeys([".txt", ".dat"], "text"),
}
PARQUET_CODEC = re.compile(r"(?<=\.parquet)\.(gzip|snappy|zstd|brotli|br)$")
DATASET_ID = re.compile(r"[-\w/]+-v\d+")
MINARI_HDF5 = "main_data.hdf5"
MINARI_NAMESPACE = "namespace_metadata.json"


def suffixes(name: str) -> tuple[str, str | None]:
    """The suffix that names a file's format, and its compression."""
    path = Path(PARQUET_CODEC.sub("", name.lower()))
    compression = COMPRESSIONS.get(path.suffix)
    return Path(path.stem).suffix if compression else path.suffix, compression


def format_of(path: Path) -> str | None:
    return FORMATS.get(suffixes(path.name)[0])


def locate(source: str | os.PathLike[str]) -> Path:
    text = os.fspath(source)
    path = with_home(text)
    if text and path.exists():
        return path
    if not DATASET_ID.fullmatch(text):
        raise FileNotFoundError(f"there is no file, folder or Minari dataset {text!r}")
    store = Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))
    if not (store / text).is_dir():
        raise FileNotFoundError(f"there is no Minari dataset {text} in {store}")
    return store / text


def data_folder(path: Path) -> Path | None:
    """Where a dataset's files are, if the path is a dataset, its data folder or its HDF5 file."""
    if path.name == MINARI_HDF5:
        return path.parent
    for folder in (path / "data", path):
        has_episodes = (folder / MINARI_HDF5).is_file() or (folder / "0").is_dir()
        if (folder / "metadata.json").is_file() and (has_episodes or folder.name == "data"):
            return folder
    return None


def input_paths(source: str) -> list[Path]:
    """The files that reading a path or dataset id would open, or the folder that holds them."""
    path = locate(source)
    if path.is_dir() and data_folder(path) is None:
        return members(path)[0]
    return [data_folder(path) or path]


def members(folder: Path) -> tuple[list[Path], list[Path]]:
    """What is read under a folder, with part-2 before part-10, and what is skipped.

    Beside tables or datasets, arrays are more likely to be results, and plain text to be notes.
    """
    datasets, files, skipped = _walk(folder)
    found = datasets + [file for file in files if format_of(file) in ("csv", "json", "parquet")]
    for kind in ("arrays", "text"):
        found = found or [file for file in files if format_of(file) == kind]
    if not found:
        raise ValueError(f"the folder {folder} holds no table and no Minari dataset")
    found.sort(key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))
    return found, sorted([*skipped, *(set(files) - set(found))])


def _walk(folder: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """Datasets, other files, and what is hidden or is reached a second time through a link."""
    datasets, files, skipped = [], [], []
    seen: set[Path] = set()
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        if path != folder and (path.name[0] in "._" or path.name == MINARI_NAMESPACE):
            if path.is_dir() or format_of(path):  # others are markers, such as _SUCCESS
                skipped.append(path)
        elif not path.is_dir():
            files.append(path)
        elif (real := path.resolve()) in seen:
            skipped.append(path)
        else:
            seen.add(real)
            if data_folder(path):
                datasets.append(path)
            else:
                waiting += sorted(path.iterdir(), key=lambda p: (p.is_symlink(), p), reverse=True)
    return datasets, files, skipped
