"""Check the heaps that hold an HDF5 file's text and JPEG frames, before HDF5 reads them.

HDF5 trusts the sizes written there: a zero makes it loop for ever, and a large one allocate it.
HDF5 2.0 still does, and has no public call that checks a heap, so the bytes are parsed here.
Without this, a damaged download could hang its reader beyond the reach of Ctrl-C.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from h5py import h5d

REFERENCE = np.dtype([("length", "<u4"), ("heap", "<u8"), ("index", "<u4")])
HEADER = struct.Struct("<H6xQ")  # of an object: its index and size. A heap's is as long.


def check_heaps(path: Path, array: Any, layout: int) -> None:
    """Raise OSError unless the values of an uncompressed array lie in sound heaps."""
    pieces: list[tuple[int, int]] = []
    if layout == h5d.CHUNKED:
        array.chunk_iter(lambda chunk: pieces.append((chunk.byte_offset, chunk.size)))
    elif array.get_offset() is not None:
        pieces.append((array.get_offset(), array.get_storage_size()))
    file_bytes = path.stat().st_size
    with path.open("rb") as file:

        def read(address: int, size: int) -> bytes:
            if address + size > file_bytes:
                raise OSError("its text or images lie beyond its end")
            file.seek(address)
            return file.read(size)

        found = np.frombuffer(b"".join(read(at, n - n % 16) for at, n in pieces), REFERENCE)
        if found["length"].sum(dtype=np.int64) > file_bytes:
            raise OSError("its text or images are declared longer than the file")
        for address in set(found["heap"].tolist()):
            if (start := read(address, HEADER.size)).startswith(b"GCOL"):  # or else it is unused
                _walk(read(address, HEADER.unpack(start)[1]))


def _walk(heap: bytes) -> None:
    at = HEADER.size
    while at + HEADER.size <= len(heap):
        index, size = HEADER.unpack_from(heap, at)
        step = HEADER.size + -(-size // 8) * 8 if index else size  # index 0 is the free space
        if not 0 < step <= len(heap) - at:
            raise OSError("a heap of its text or images is broken")
        at += step
