"""Keep long arrays of integers narrow, and spare them needless passes."""

import numpy as np
from numpy.typing import DTypeLike


def type_holding(largest: int) -> type[np.signedinteger]:
    """int32 if it can hold that number, and otherwise int64."""
    return np.int32 if largest < 2**31 else np.int64


def renumbered(codes: np.ndarray, new: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """`new[codes]` as that type. If nothing changes, it is `codes` itself."""
    is_same = np.array_equal(new, np.arange(len(new)))
    return codes.astype(dtype, copy=False) if is_same else new.astype(dtype)[codes]


def range_sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The sum of each `values[offsets[i]:offsets[i + 1]]`, for offsets that span the values."""
    sums, is_filled = np.zeros(len(offsets) - 1), offsets[1:] > offsets[:-1]
    sums[is_filled] = np.add.reduceat(values, offsets[:-1][is_filled], dtype=values.dtype)
    return sums


def ranges(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For ranges of these sizes laid end to end, each item's range and its place there."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]
