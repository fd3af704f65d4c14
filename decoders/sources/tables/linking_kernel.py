"""Link each row of a long table to the next one of its episode."""

import numpy as np

from decoders.support.compiled import kernel

FEWEST_BITS = 16  # a table of this many slots stays in the cache
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


def link_rows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The next row with each row's key, or 0, and the first and the last row of each key."""
    keys, following = np.require(keys, np.int64, "C").view(), np.zeros(len(keys), np.intp)
    keys.flags.writeable = False  # or Numba would compile for both kinds
    bits = FEWEST_BITS
    while not _link(keys, following, slots := np.full((1 << bits, 2), -1, np.int32), 64 - bits):
        bits += 3
    firsts, lasts = slots[slots[:, 0] >= 0].T
    order = np.argsort(firsts)
    return following, firsts[order], lasts[order]


@kernel
def _link(keys: np.ndarray, following: np.ndarray, slots: np.ndarray, shift: int) -> bool:
    """Keep each key's first and latest row in a hash table. False if that gets half full."""
    room, mask = len(slots) // 2, np.uint64(len(slots) - 1)
    for row in range(len(keys)):
        slot = np.uint64(keys[row]) * SCRAMBLE >> np.uint64(shift)
        latest = slots[slot, 1]
        while latest >= 0 and keys[np.uint64(latest)] != keys[row]:
            slot = (slot + np.uint64(1)) & mask
            latest = slots[slot, 1]
        if latest >= 0:
            following[np.uint64(latest)] = row
        elif room:
            slots[slot, 0], room = row, room - 1
        else:
            return False
        slots[slot, 1] = row
    return True
