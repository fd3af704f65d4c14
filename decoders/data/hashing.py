"""64 bits for each row of a batch. Saved abstractions hold such hashes, so they never change."""

from hashlib import blake2b
from typing import Any

import numpy as np

from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.stored import Stored

CACHED_NUMBERS = 1 << 15  # which stay in the processor's cache through all the passes over them


def hashes(batch: Batch) -> np.ndarray:
    """Equal for equal rows, whatever their type, also where cells are missing."""
    found = np.ones(batches.length(batch), np.uint64)
    for leaf in batches.leaves(batch):
        found = mixed(found) + (_of_stored(leaf) if isinstance(leaf, Stored) else _of_array(leaf))
    return found


def numbered(batch: Batch) -> np.ndarray:
    """Equal numbers from 0 for equal rows."""
    return np.unique(hashes(batch), return_inverse=True)[1]


def mixed(bits: np.ndarray) -> np.ndarray:
    """Scramble each integer, as in Steele, Lea and Flood's SplitMix."""
    bits = bits.copy()
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        bits ^= bits >> np.uint64(29)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def _of_stored(leaf: Stored) -> np.ndarray:
    """Those of all its pieces are computed once, unless only a few rows are wanted."""
    if "hashes" not in leaf.known:
        is_few = 2 * len(leaf) < len(whole := leaf.whole())
        found = streaming.mapped(_of_array, leaf if is_few else whole, doing="Comparing")
        if is_few:
            return found
        leaf.known["hashes"] = found
    return leaf.known["hashes"][leaf.rows]


def _of_array(leaf: Any) -> np.ndarray:
    if leaf.dtype == object:
        digests = {text: blake2b(text.encode(), digest_size=8).digest() for text in set(leaf)}
        leaf = np.frombuffer(b"".join(map(digests.__getitem__, leaf)), "<i8")
    flat, sums = leaf.reshape(len(leaf), leaf[:1].size), np.empty(len(leaf), np.uint64)
    places = np.arange(flat.shape[1], dtype=np.uint64)
    size = max(CACHED_NUMBERS // max(len(places), 1), 1)
    for start in range(0, len(flat), size):
        part = flat[start : start + size]
        bits = (part + np.float64(0)).view(np.uint64)  # so that 1 and 1.0 are alike
        if leaf.dtype.kind in "iu" and leaf.itemsize == 8:  # floats would round large ids
            bits = np.where(np.abs(part) > 2**53, part.astype(np.uint64), bits)
        bits += places
        sums[start : start + size] = mixed(bits).sum(axis=1)
    return sums
