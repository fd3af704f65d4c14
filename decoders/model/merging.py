"""Merge groups by evidence, the most alike first."""

from collections.abc import Callable, Iterator

import numpy as np


def merges(
    gains: np.ndarray, merge: Callable[[int, int], np.ndarray], least: float = -np.inf
) -> Iterator[tuple[np.ndarray, float]]:
    """Merge the best pair again and again, while it gains more than `least`.

    Args:
        gains: (K, K), what merging each pair gains. It is changed in place.
        merge: Called with the group that stays and the later one that joins it. It returns the
            new gains of the first, as (K,), or of all pairs. Groups keep their numbers.
        least: The gain at which to stop.

    Yields:
        The group of each of the K items, numbered from 0, and the gain of the last merge.
    """
    group, is_gone = np.arange(len(gains)), np.zeros(len(gains), bool)
    np.fill_diagonal(gains, -np.inf)
    while (gain := gains.flat[at := int(gains.argmax())]) > least:
        kept, gone = sorted(divmod(at, len(gains)))
        group[group == gone], is_gone[gone] = kept, True
        if (fresh := merge(kept, gone)).ndim == 2:
            gains[:] = np.where(is_gone | is_gone[:, None], -np.inf, fresh)
        else:
            gains[kept] = gains[:, kept] = np.where(is_gone, -np.inf, fresh)
            gains[gone] = gains[:, gone] = -np.inf
        np.fill_diagonal(gains, -np.inf)
        yield (np.cumsum(~is_gone) - 1)[group], float(gain)


def merged_while(
    gains: np.ndarray, merge: Callable[[int, int], np.ndarray], least: float = 0.0
) -> np.ndarray:
    """The group of each item when no more `merges` gain over `least`."""
    group = np.arange(len(gains))
    for group, _ in merges(gains, merge, least):  # noqa: B007
        pass
    return group
