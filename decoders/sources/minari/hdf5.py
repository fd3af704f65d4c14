"""Minari's HDF5 files. Their cost lies in opening many small arrays, not in reading them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5f, h5l, h5o, h5s

from decoders.sources.minari.heap_check import check_heaps
from decoders.sources.minari.spaces import EpisodeReader, Leaf
from decoders.support.checks import require_room
from decoders.support.inputs import MINARI_HDF5

BEST_COMPRESSION = 2_000


def count_episodes(folder: Path) -> int:
    with _open(folder) as file:
        return len(file)


def read_episodes(
    folder: Path, indices: Sequence[int], leaves: Sequence[Leaf]
) -> Iterator[EpisodeReader]:
    with _open(folder) as file:
        for index in indices:
            yield partial(_array, _member(file.id, f"episode_{index}", "it"))


def _open(folder: Path) -> h5py.File:
    if not (folder / MINARI_HDF5).is_file():
        raise ValueError(f"its {MINARI_HDF5} is missing")
    return h5py.File(folder / MINARI_HDF5, "r")


def _member(group: Any, key: str | int, what: str) -> Any:
    name = (f"_index_{key}" if isinstance(key, int) else key).encode()
    with suppress(AttributeError, KeyError, RuntimeError):
        if b"/" not in name and group.links.get_info(name).type == h5l.TYPE_HARD:
            return h5o.open(group, name)
    raise ValueError(f"{what} is missing, damaged, or behind a link, which is never followed")


def _array(node: Any, leaf: Leaf, rows: slice) -> tuple[np.ndarray, int]:
    for key in leaf.path:
        node = _member(node, key, leaf.name)
    if not isinstance(node, h5d.DatasetID) or not (shape := node.shape):
        raise ValueError(f"{leaf.name} is not an array")
    dtype = node.dtype
    is_jpeg = leaf.may_be_jpeg and shape[1:] != leaf.shape
    is_text = dtype.kind in "OS" and h5py.check_string_dtype(dtype)
    if not (dtype.kind in "biuf" or is_text or (is_jpeg and h5py.check_vlen_dtype(dtype) == "u1")):
        raise ValueError(f"{leaf.name} holds values of the unsupported type {dtype}")
    require_sound(node, leaf.name, math.prod(shape) * dtype.itemsize)
    wanted = (len(range(shape[0])[rows]), *shape[1:])
    require_room(math.prod(wanted) * dtype.itemsize)
    values = np.empty(wanted, dtype if dtype.isnative else dtype.newbyteorder("="))
    # Minari's chunks split a frame's colours, which HDF5 would then interleave byte by byte.
    if len(shape) == 4 and (array := h5py.Dataset(node)).chunks and array.chunks[3] == 1:
        for colour in range(shape[3]):
            values[..., colour] = array[rows, ..., colour : colour + 1][..., 0]
    elif wanted == shape:
        node.read(h5s.ALL, h5s.ALL, values)
    elif values.size:
        (chosen := node.get_space()).select_hyperslab((rows.start, *[0] * len(shape[1:])), wanted)
        node.read(h5s.create_simple(wanted), chosen, values)
    if is_text:
        values = np.array([text.decode() for text in values.ravel().tolist()], dtype=object)
        return values, len(values)
    return leaf.from_jpeg(list(values)) if is_jpeg else values, shape[0]


def require_sound(array: h5d.DatasetID, name: str, n_bytes: int) -> None:
    """Refuse an array that would make HDF5 open other files, invent `n_bytes`, or never finish."""
    settings = array.get_create_plist()
    if settings.get_external_count() or settings.get_layout() == h5d.VIRTUAL:
        raise ValueError(f"{name} is stored in another file, which is never opened")
    stored, is_compressed = array.get_storage_size(), settings.get_nfilters() > 0
    if n_bytes > stored * (BEST_COMPRESSION if is_compressed else 1):
        raise ValueError(f"{name} declares {n_bytes:,} bytes, but the file holds {stored:,}")
    if array.dtype.hasobject and not is_compressed:
        check_heaps(Path(h5f.get_name(array).decode()), array, settings.get_layout())
