"""Minari's HDF5 files, through h5py's low-level calls: the cost is per array, not per step."""

import io
import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from h5py import h5d, h5fd, h5l, h5o, h5p, h5s

from decoders.data.minari_files.hdf5_header_cache import HeaderCache
from decoders.data.minari_files.hdf5_heap_check import HeapCheck
from decoders.data.minari_files.spaces import EpisodeReader, Leaf
from decoders.support.checks import require_room
from decoders.support.inputs import MINARI_HDF5

BEST_COMPRESSION = 1_100  # gzip cannot do better
# HDF5 would otherwise keep megabytes of headers that are never read twice, and run slower for it.
METADATA_CACHE_BYTES = 1 << 18


def count_episodes(folder: Path) -> int:
    with _open(folder) as file:
        return len(file)


def read_episodes(
    folder: Path, indices: Sequence[int], leaves: Sequence[Leaf]
) -> Iterator[EpisodeReader]:
    with _open(folder) as file, (folder / MINARI_HDF5).open("rb", buffering=0) as raw:
        readers = {leaf: _ArrayReader(file, raw, leaf) for leaf in leaves}

        def read(index: int, leaf: Leaf) -> np.ndarray:
            return readers[leaf].read(index)

        for index in indices:
            yield partial(read, index)


def _open(folder: Path) -> h5py.File:
    if not (folder / MINARI_HDF5).is_file():
        raise ValueError(f"its {MINARI_HDF5} is missing")
    file = h5py.File(folder / MINARI_HDF5, "r", rdcc_nbytes=0)
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    cache.initial_size = cache.min_size = cache.max_size = METADATA_CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file


def _no_external_links() -> Any:
    """Link settings under which any other file is an empty buffer, and so is never opened."""
    nowhere = h5p.create(h5p.FILE_ACCESS)
    nowhere.set_fileobj_driver(h5fd.fileobj_driver, io.BytesIO())
    settings = h5p.create(h5p.LINK_ACCESS)
    settings.set_elink_fapl(nowhere)
    return settings


class _ArrayReader:
    """Reads one leaf of each episode."""

    def __init__(self, file: h5py.File, raw: BinaryIO, leaf: Leaf) -> None:
        self.file, self.file_bytes, self.leaf = file.id, file.id.get_filesize(), leaf
        names = [f"_index_{key}" if isinstance(key, int) else key for key in leaf.path]
        self.path = "/".join(names).encode()
        self.links, self.link_settings = file.id.links, _no_external_links()
        self.headers, self.heaps = (
            HeaderCache(raw, self.file_bytes),
            HeapCheck(raw, self.file_bytes),
        )

    def read(self, index: int) -> np.ndarray:
        path = b"episode_%d/%b" % (index, self.path)
        try:
            link = self.links.get_info(path, lapl=self.link_settings)
        except (KeyError, RuntimeError):
            link = None
        if link is None or link.type != h5l.TYPE_HARD:
            cause = "is missing, damaged, or behind a link, which is never followed"
            raise ValueError(f"{self.leaf.name} {cause}")
        values = self.headers.read(link.u)
        if values is None:
            values = self._read_in_full(h5o.open(self.file, path, lapl=self.link_settings), link.u)
        return values

    def _read_in_full(self, dataset: Any, address: int) -> np.ndarray:
        name = self.leaf.name
        if not isinstance(dataset, h5d.DatasetID):
            raise ValueError(f"{name} is not an array")
        settings = dataset.get_create_plist()
        if settings.get_external_count() or settings.get_layout() == h5d.VIRTUAL:
            raise ValueError(f"{name} is stored in another file, which is never opened")
        shape, dtype = dataset.shape, dataset.dtype
        if not shape:
            raise ValueError(f"{name} is not an array")
        is_jpeg = self.leaf.may_be_jpeg and shape[1:] != self.leaf.shape
        is_text = dtype.kind in "OS" and h5py.check_string_dtype(dtype)
        is_bytes = is_jpeg and h5py.check_vlen_dtype(dtype) == np.uint8
        if not (dtype.kind in "biuf" or is_text or is_bytes):
            raise ValueError(f"{name} holds values of the unsupported type {dtype}")

        # HDF5 would invent zeros for the values that a file declares but lacks.
        n_bytes, is_compressed = math.prod(shape) * dtype.itemsize, settings.get_nfilters() > 0
        stored = min(dataset.get_storage_size(), self.file_bytes)
        if n_bytes > stored * (BEST_COMPRESSION if is_compressed else 1):
            raise ValueError(f"{name} declares {n_bytes:,} bytes, but the file holds {stored:,}")
        require_room(n_bytes)
        if dtype.hasobject and not is_compressed:
            self.heaps.check(dataset, settings.get_layout())
        values = np.empty(shape, dtype if dtype.isnative else dtype.newbyteorder("="))
        dataset.read(h5s.ALL, h5s.ALL, values)
        if is_text:
            return np.array([text.decode() for text in values.ravel().tolist()], dtype=object)
        if is_jpeg:
            return self.leaf.from_jpeg(list(values))
        if dtype.isnative and not is_compressed:
            self.headers.learn(address, values)
        return values
