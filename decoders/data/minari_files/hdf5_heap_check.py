"""Check the heaps that hold an HDF5 file's text and JPEG frames, before HDF5 reads them.

HDF5 trusts the sizes written there: a zero makes it loop for ever, and a large one allocate it.
HDF5 2.0 still does, and has no public call that checks a heap, so the bytes are parsed here.
Without this, a damaged download could hang its reader beyond the reach of Ctrl-C.
"""

import struct
from typing import Any, BinaryIO

import numpy as np
from h5py import h5d

REFERENCE = np.dtype([("length", "<u4"), ("heap", "<u8"), ("index", "<u4")])
HEADER = struct.Struct("<H6xQ")  # of an object: its index and size. A heap's is as long.


class HeapCheck:
    def __init__(self, file: BinaryIO, file_bytes: int) -> None:
        self.file, self.file_bytes = file, file_bytes
        self.sound: set[int] = set()

    def check(self, dataset: Any, layout: int) -> None:
        """Raise OSError unless the values of an uncompressed array lie in sound heaps."""
        pieces: list[tuple[int, int]] = []
        if layout == h5d.CHUNKED:
            dataset.chunk_iter(lambda chunk: pieces.append((chunk.byte_offset, chunk.size)))
        elif dataset.get_offset() is not None:
            pieces.append((dataset.get_offset(), dataset.get_storage_size()))
        total = 0
        for address, size in pieces:
            references = np.frombuffer(self._bytes(address, size - size % 16), REFERENCE)
            total += int(references["length"].sum(dtype=np.int64))
            if total > self.file_bytes:
                raise OSError("its text or images are declared longer than the file")
            for heap in set(references["heap"].tolist()) - self.sound:
                self._walk(heap)
                self.sound.add(heap)

    def _walk(self, address: int) -> None:
        start = self._bytes(address, HEADER.size)
        if not start.startswith(b"GCOL"):
            return  # unused, or HDF5 will refuse it
        heap, at = self._bytes(address, HEADER.unpack(start)[1]), HEADER.size
        while at + HEADER.size <= len(heap):
            index, size = HEADER.unpack_from(heap, at)
            step = HEADER.size + -(-size // 8) * 8 if index else size  # index 0 is the free space
            if not 0 < step <= len(heap) - at:
                raise OSError("a heap of its text or images is broken")
            at += step

    def _bytes(self, address: int, size: int) -> bytes:
        if address + size > self.file_bytes:
            raise OSError("its text or images lie beyond its end")
        self.file.seek(address)
        return self.file.read(size)
