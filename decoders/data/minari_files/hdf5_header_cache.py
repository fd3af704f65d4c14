"""Read the many small arrays of an HDF5 file without opening those of a known header.

Opening an array in HDF5 costs far more than reading it. But an array whose header equals, byte for
byte, that of one HDF5 has already read, apart from the address of its values, has the same type,
shape and layout. Its values are then one plain read. The byte positions are those of the HDF5 File
Format Specification: object headers, version 3 layout messages and version 1 B-trees.

This stays in place of public calls because the quickest of those, h5py's low-level ones, take 2 to
3.5 times as long with no checks at all (see `benchmarks/datasets.py`), and longer still with the
checks that keep a reader inside the file. It is only a cache: a layout is used once it has given
the same values as HDF5, and any other array is left to HDF5.
"""

import struct
from typing import BinaryIO, NamedTuple

import numpy as np

LAYOUT_MESSAGE = 8
CONTINUATION_MESSAGE = 16
CONTIGUOUS, CHUNKED = b"\x03\x01", b"\x03\x02"
ONE_CHUNK_INDEX = b"TREE\x01\x00\x01\x00"
LARGEST_HEADER = 4096
LARGEST_ARRAY = 1 << 16  # beyond this, opening is the smaller cost


class _Form(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    n_bytes: int
    node: bytes  # the B-tree node up to the address of its one chunk; empty if there is none


class HeaderCache:
    """The forms of the arrays seen so far. Addresses are those of object headers."""

    def __init__(self, file: BinaryIO, file_bytes: int) -> None:
        self.file, self.file_bytes = file, file_bytes
        self.header_bytes = self.pointer = 0
        self.forms: dict[tuple[bytes, bytes], _Form] = {}

    def read(self, address: int) -> np.ndarray | None:
        """The array at an address, or None unless its header is a known one."""
        key, target = self._split(self._bytes(address, self.header_bytes))
        form = self.forms.get(key)
        return None if form is None else self._values(form, target)

    def learn(self, address: int, values: np.ndarray) -> None:
        """Note the form of an array that HDF5 has read, if the shortcut gives the same values."""
        if values.nbytes > LARGEST_ARRAY:
            return
        header, layout = _parse_header(self._bytes(address, LARGEST_HEADER))
        kind = header[layout : layout + 2]
        if not layout or kind not in (CONTIGUOUS, CHUNKED):
            return
        self.header_bytes, self.pointer = len(header), layout + (3 if kind == CHUNKED else 2)
        key, target = self._split(header)
        index = self._bytes(target, 40 + 8 * values.ndim) if kind == CHUNKED else b""
        # A chunk that is wider than its array pads each row; one that is longer pads only the end.
        chunk_shape = np.frombuffer(key[1][: 4 * values.ndim].ljust(4 * values.ndim), "<u4")
        is_one_chunk = index.startswith(ONE_CHUNK_INDEX) and chunk_shape[0] >= len(values)
        if kind == CONTIGUOUS or (is_one_chunk and tuple(chunk_shape[1:]) == values.shape[1:]):
            form = _Form(values.dtype, values.shape, values.nbytes, index)
            found = self._values(form, target)
            if found is not None and found.tobytes() == values.tobytes():
                self.forms[key] = form

    def _split(self, header: bytes) -> tuple[tuple[bytes, bytes], int]:
        """A header less the address in it, and that address."""
        start, end = self.pointer, self.pointer + 8
        return (header[:start], header[end:]), _integer(header[start:end])

    def _values(self, form: _Form, target: int) -> np.ndarray | None:
        if form.node:
            node = self._bytes(target, len(form.node) + 8)
            if node[:-8] != form.node:
                return None
            target = _integer(node[-8:])
        stored = self._bytes(target, form.n_bytes)
        return np.ndarray(form.shape, form.dtype, stored) if len(stored) == form.n_bytes else None

    def _bytes(self, address: int, size: int) -> bytes:
        self.file.seek(min(address, self.file_bytes))
        return self.file.read(size)


def _integer(field: bytes) -> int:
    return int.from_bytes(field, "little")


def _parse_header(data: bytes) -> tuple[bytes, int]:
    """The header that `data` starts with, less any checksum, and where its layout message is.

    That position is 0 if the header is of another kind or goes on elsewhere.
    """
    if data.startswith(b"\x01"):
        at, size, message = 16, _integer(data[8:12]), struct.Struct("<HH4x")
    elif data[:6] in (b"OHDR\x02\x00", b"OHDR\x02\x01"):  # the last byte sets the size's width
        at = 7 + data[5]
        size, message = _integer(data[6:at]), struct.Struct("<BHx")
    else:
        return b"", 0
    end, layout = at + size, 0
    while at + message.size <= end <= len(data):
        kind, length = message.unpack_from(data, at)
        if kind == CONTINUATION_MESSAGE:
            return b"", 0
        at += message.size
        layout = at if kind == LAYOUT_MESSAGE else layout
        at += length
    return data[:end], layout
