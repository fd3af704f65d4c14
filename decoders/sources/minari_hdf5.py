"""Minari's HDF5 files, through h5py's low-level calls: the cost is per array, not per step."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5g, h5l, h5s, h5t

from decoders.sources.logs import require_room
from decoders.sources.minari_spaces import Leaf

FILE_NAME = "main_data.hdf5"
BEST_COMPRESSION = 1_100  # gzip cannot do better
# HDF5 would otherwise keep 32 MB of headers that are never read twice, and run slower for it.
HEADER_CACHE_BYTES = 1 << 18


def count_episodes(folder: Path) -> int:
    with _open(folder) as file:
        return len(file)


def read_episodes(
    folder: Path, indices: Sequence[int], leaves: Sequence[Leaf]
) -> Iterator[list[np.ndarray]]:
    """For each episode, the stored array of each leaf."""
    readers = [_ArrayReader(leaf, (folder / FILE_NAME).stat().st_size) for leaf in leaves]
    with _open(folder) as file:
        root = h5g.open(file.id, b"/")
        for index in indices:
            episode = h5g.open(root, _own(root, b"episode_%d" % index))
            yield [reader.read(episode) for reader in readers]


def _open(folder: Path) -> h5py.File:
    if not (folder / FILE_NAME).is_file():
        raise ValueError(f"its {FILE_NAME} is missing")
    file = h5py.File(folder / FILE_NAME, "r", rdcc_nbytes=0)
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    cache.initial_size = cache.min_size = cache.max_size = HEADER_CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file


def _own(group: Any, name: bytes) -> bytes:
    """The name, once it is known to be no link: a link could lead to any file of the user's."""
    try:
        kind = group.links.get_info(name).type
    except (KeyError, RuntimeError):
        raise ValueError(f"{name.decode()} is missing or damaged") from None
    if kind != h5l.TYPE_HARD:
        raise ValueError(
            f"{name.decode()} is a link, which Minari never writes; it is not followed"
        )
    return name


class _ArrayReader:
    """Reads one leaf of each episode, and remembers its type from one episode to the next."""

    def __init__(self, leaf: Leaf, file_bytes: int) -> None:
        self.leaf, self.file_bytes = leaf, file_bytes
        names = [f"_index_{key}" if isinstance(key, int) else key for key in leaf.path]
        *self.groups, self.name = "/".join(names).encode().split(b"/")
        self.stored_type: Any = None

    def read(self, group: Any) -> np.ndarray:
        for name in self.groups:
            group = h5g.open(group, _own(group, name))
        dataset = h5d.open(group, _own(group, self.name))
        stored_type = dataset.get_type()
        if self.stored_type is None or not stored_type.equal(self.stored_type):
            self._learn(stored_type)
        shape = dataset.get_space().get_simple_extent_dims()
        if not shape:
            raise ValueError(f"{self.leaf.name} is not an array")
        self._check_storage(dataset, math.prod(shape) * self.dtype.itemsize)
        values = np.empty(shape, self.dtype)
        dataset.read(h5s.ALL, h5s.ALL, values, self.memory_type)
        if self.is_text:
            return np.array([text.decode() for text in values.ravel().tolist()], dtype=object)
        if self.leaf.may_be_jpeg and values.ndim <= 2:
            return self.leaf.from_jpeg(list(values))
        return values

    def _learn(self, stored_type: Any) -> None:
        self.stored_type, self.dtype = stored_type, stored_type.dtype
        self.is_text = h5py.check_string_dtype(self.dtype) is not None
        is_frames = self.leaf.may_be_jpeg and h5py.check_vlen_dtype(self.dtype) == np.uint8
        if not (self.is_text or is_frames or self.dtype.kind in "biuf"):
            raise ValueError(f"{self.leaf.name} holds values of the unsupported type {self.dtype}")
        self.dtype = self.dtype if self.dtype.isnative else self.dtype.newbyteorder("=")
        self.memory_type = h5t.py_create(self.dtype)

    def _check_storage(self, dataset: Any, n_bytes: int) -> None:
        """HDF5 would read other files, or invent zeros, for values that this file lacks."""
        if dataset.get_offset() is not None and n_bytes <= self.file_bytes:
            return  # in one piece, within this file
        settings = dataset.get_create_plist()
        if settings.get_external_count() or settings.get_layout() == h5d.VIRTUAL:
            raise ValueError(f"{self.leaf.name} is stored in another file, which is not opened")
        stored = min(dataset.get_storage_size(), self.file_bytes)
        if n_bytes > stored:
            if not settings.get_nfilters() or n_bytes > BEST_COMPRESSION * stored:
                raise ValueError(
                    f"{self.leaf.name} declares {n_bytes:,} bytes, but the file holds {stored:,}"
                )
            require_room(n_bytes)
