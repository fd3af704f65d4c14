"""Sort large arrays of integers."""

from itertools import pairwise

import numpy as np

from decoders.compiled import inner_kernel

DIGIT_BITS = 11  # the ends of so many buckets stay in the cache


def sort_by_bits(keys: np.ndarray, low: int, high: int) -> np.ndarray:
    """The keys, which are used up, stably sorted by their bits from `low` up to `high`.

    A radix sort skips the other bits. It is also equally quick on all processors, whereas NumPy's
    AVX-512 sort is several times slower on some.
    """
    n_digits = -(-(high - low) // DIGIT_BITS)
    spare = np.empty_like(keys)
    for begin, end in pairwise(np.linspace(low, high, n_digits + 1).astype(int).tolist()):
        _deal(keys, begin, np.zeros(1 << (end - begin), np.int64), spare)
        keys, spare = spare, keys
    return keys


def stable_order(codes: np.ndarray) -> np.ndarray:
    """A stable argsort of codes that run from 0 to about their number at most."""
    order = np.empty(len(codes), np.int32 if len(codes) < 2**31 else np.int64)
    sizes = np.bincount(codes)
    _place(codes, np.cumsum(sizes) - sizes, order)
    return order


@inner_kernel
def _place(codes: np.ndarray, places: np.ndarray, order: np.ndarray) -> None:
    for row, code in enumerate(codes):
        order[places[code]] = row
        places[code] += 1


@inner_kernel
def _deal(keys: np.ndarray, shift: int, places: np.ndarray, out: np.ndarray) -> None:
    mask = len(places) - 1
    for key in keys:
        places[np.uint32(key >> shift & mask)] += 1
    begin = 0
    for digit, size in enumerate(places):
        places[digit], begin = begin, begin + size
    for key in keys:
        bucket = np.uint32(key >> shift & mask)
        out[np.uint64(places[bucket])] = key
        places[bucket] += 1
