"""Flat arrays with one row a step, as D4RL keeps them: in a dict, or an HDF5 or NumPy file."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa

from decoders.data.batches import apply, leaves, length
from decoders.data.raw_rows import RawRows
from decoders.data.stored import Piece
from decoders.sources.minari.hdf5 import require_sound
from decoders.sources.options import Options
from decoders.sources.tables import columns
from decoders.sources.tables.files import CHUNK_NUMBERS, Columns, TableFile, Warn
from decoders.sources.tables.roles import OBSERVATIONS, positions
from decoders.support.checks import require_room
from decoders.support.files import Unchanged

DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, TokenError, SyntaxError),  # from NumPy
    *(KeyError, RuntimeError, TypeError, AttributeError, OverflowError),  # from h5py
)
DEEPEST = 32
MOST_UNWRITTEN = 1 << 28
BUFFER_KEYS = {"observations", "next_observations", "actions", "rewards", "dones", "timeouts"}


class Arrays(TableFile):
    """Each array is a column. A dict or an HDF5 group of arrays is a column of dicts."""

    first_row = 0
    damage = (*TableFile.damage, *DAMAGE)

    def __init__(self, source: Mapping[Any, Any] | Path, options: Options) -> None:
        self.source = source.absolute() if isinstance(source, Path) else source
        self.name = str(source) if isinstance(source, Path) else "the arrays"
        with self._open() as arrays:
            self.keys = list(arrays)
            if options.sequences is None and (flat := _replay_buffer(arrays)):
                self.source, self.keys = flat, list(flat)
        self.names = [str(key) for key in self.keys]

    def inspect(self) -> None:
        with self._open() as arrays:
            lengths = {self.names[at]: length(_entry(arrays, self.keys[at])) for at in self.stored}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"its arrays need one row a step, but their lengths are {lengths}")
        self.known_rows = max(lengths.values())

    def read(self, part: Any, n_rows: int, warn: Warn) -> Iterator[Columns]:
        observed = positions({r: at for r, at in self.layout.items() if r in OBSERVATIONS})
        with self._open() as arrays:
            entries = {at: _entry(arrays, self.keys[at]) for at in self.stored}
            seen = leaves({at: entries[at] for at in entries if at in observed})
            width = sum(np.size(part[0]) for part in seen if len(part))
            n_rows = min(n_rows, CHUNK_NUMBERS // max(width, 1) + 1)
            for start in range(0, self.known_rows, n_rows):
                if self._suffix == ".npy":  # a map keeps each page that it has read in memory
                    entries = dict.fromkeys(entries, np.asarray(self._mapped()))
                rows = slice(start, start + n_rows)
                yield {
                    at: _column(entries[at], rows, is_observation=at in observed) for at in entries
                }

    def in_place(self, at: int) -> Piece | np.ndarray | None:
        if self._suffix == ".npz":
            return None
        with self._open() as arrays:
            entry = arrays[self.keys[at]]
            if not isinstance(self.source, Path):
                return entry if isinstance(entry, np.ndarray) else None
            if isinstance(entry, Mapping):
                return None
            offset = entry.offset if isinstance(entry, np.memmap) else entry.id.get_offset()
            file = Unchanged(self.source)
            return None if offset is None else RawRows(file, offset, entry.shape, entry.dtype)

    @property
    def _suffix(self) -> str | None:
        return self.source.suffix.lower() if isinstance(self.source, Path) else None

    def _mapped(self) -> np.ndarray:
        assert isinstance(self.source, Path)
        return np.lib.format.open_memmap(self.source, "r")

    @contextmanager
    def _open(self) -> Iterator[Mapping[Any, Any]]:
        if not isinstance(self.source, Path):
            yield self.source
        elif self._suffix == ".npy":
            yield {"observations": self._mapped()}
        elif self._suffix == ".npz":
            with zipfile.ZipFile(self.source) as archive:
                require_room(sum(member.file_size for member in archive.infolist()))
            with np.load(self.source, allow_pickle=False) as arrays:
                yield arrays
        else:
            import h5py

            with h5py.File(self.source, "r") as file:
                yield file


def _replay_buffer(arrays: Mapping[Any, Any]) -> dict[str, Any] | None:
    """Stable-Baselines3's arrays of (steps, environments, ...), with a row for each step."""
    if "dones" not in arrays or not {"next_observations", "timeouts"} & set(arrays):
        return None
    entries = {key: _entry(arrays, key) for key in BUFFER_KEYS & set(arrays)}
    shape: Any = getattr(entries["dones"], "shape", ())
    if len(shape) != 2 or any(np.shape(part)[:2] != shape for part in leaves(entries)):
        return None

    def flat(part: Any) -> np.ndarray:
        is_id = np.shape(part)[2:] == (1,) and np.asarray(part[:1]).dtype.kind in "iu"
        return np.reshape(part, (math.prod(shape), *np.shape(part)[2 + is_id :]))

    return apply(flat, entries) | {"episode": np.tile(np.arange(shape[1]), shape[0])}


def _entry(arrays: Any, key: Any, depth: int = 0) -> Any:
    """Something that can be sliced by rows, or a dict of such things."""
    if depth > DEEPEST:
        raise ValueError(f"an array is nested more than {DEEPEST} deep")
    is_hdf5 = hasattr(arrays, "attrs")
    if is_hdf5 and hasattr(arrays.get(key, getlink=True), "path"):
        raise ValueError(f"{key!r} is a link, and links are not followed")
    entry = arrays[key]
    if isinstance(entry, Mapping):
        return {str(name): _entry(entry, name, depth + 1) for name in entry}
    if is_hdf5:
        require_sound(entry.id, repr(key), entry.nbytes * (entry.nbytes > MOST_UNWRITTEN))
    else:
        entry = list(entry) if isinstance(entry, list | tuple) else np.asarray(entry)
    if getattr(entry, "shape", True) in ((), None):
        raise ValueError(f"{key!r} is a single value, not an array")
    return entry


def _column(entry: Any, rows: slice, *, is_observation: bool) -> pa.Array:
    if isinstance(entry, dict):
        parts = [_column(part, rows, is_observation=True) for part in entry.values()]
        return pa.StructArray.from_arrays(parts, list(entry))
    if isinstance(entry, list) and not isinstance(entry[0], np.ndarray):
        return columns.from_python(entry[rows], "a list")
    values = entry[rows]
    if isinstance(values[0], np.ndarray):
        if getattr(values, "ndim", 1) == 1 and len(set(map(np.shape, values))) > 1:
            items = _column(np.concatenate(values), slice(None), is_observation=is_observation)
            return columns.as_lists(items, np.array(list(map(len, values))))
        values = np.asarray(values) if getattr(values, "ndim", 1) > 1 else np.stack(values)
    elif values.dtype.kind in "OSUT":
        return columns.from_python(values.astype(object), "an array")
    if values.dtype.kind in "cV" or not math.prod(values.shape[1:]):
        raise ValueError(f"an array of {values.dtype} and shape {values.shape} is unsupported")
    # (N, 1) is a column vector of single values, except for measurements.
    if values.shape[1:] == (1,) and not is_observation:
        values = values[:, 0]
    kind = np.float32 if values.dtype == np.float16 else values.dtype.newbyteorder("=")
    column = pa.array(values.astype(kind, copy=False).ravel())
    for width in values.shape[:0:-1]:
        column = pa.FixedSizeListArray.from_arrays(column, width)
    return column
