"""Sort large arrays of integers."""

from itertools import pairwise

import numpy as np

from decoders.support.compiled import in_threads, lean_kernel
from decoders.support.integers import type_holding

DIGIT_BITS = 11  # the ends of so many buckets stay in the cache
KEYS_PER_PIECE = 1 << 22


def sort_by_bits(keys: np.ndarray, low: int, high: int) -> np.ndarray:
    """The keys, which are used up, stably sorted by their bits from `low` up to `high`.

    A radix sort skips the other bits. It is also equally quick on all processors, whereas NumPy's
    AVX-512 sort is several times slower on some.
    """
    n_digits = -(-(high - low) // DIGIT_BITS)
    spare = np.empty_like(keys)
    for begin, end in pairwise(np.linspace(low, high, n_digits + 1).astype(int).tolist()):
        pieces = np.array_split(keys, len(keys) // KEYS_PER_PIECE + 1)
        places = np.zeros((len(pieces), 1 << (end - begin)), np.int64)
        tasks = [(piece, begin, row) for piece, row in zip(pieces, places, strict=True)]
        in_threads(_count_digits, tasks, len(keys))
        # Within each bucket, the pieces follow one another.
        places[:] = places.T.cumsum().reshape(places.T.shape).T - places
        in_threads(_deal, [(*task, spare) for task in tasks], len(keys))
        keys, spare = spare, keys
    return keys


def stable_order(codes: np.ndarray) -> np.ndarray:
    """A stable argsort of codes that run from 0 to about their number at most."""
    order = np.empty(len(codes), type_holding(len(codes)))
    sizes = np.bincount(codes)
    _place(codes, np.cumsum(sizes) - sizes, order)
    return order


@lean_kernel
def _place(codes: np.ndarray, places: np.ndarray, order: np.ndarray) -> None:
    for row, code in enumerate(codes):
        order[places[code]] = row
        places[code] += 1


@lean_kernel
def _count_digits(keys: np.ndarray, shift: int, sizes: np.ndarray) -> None:
    mask = len(sizes) - 1
    for key in keys:
        sizes[np.uint32(key >> shift & mask)] += 1


@lean_kernel
def _deal(keys: np.ndarray, shift: int, places: np.ndarray, out: np.ndarray) -> None:
    mask = len(places) - 1
    for key in keys:
        bucket = np.uint32(key >> shift & mask)
        out[np.uint64(places[bucket])] = key
        places[bucket] += 1
