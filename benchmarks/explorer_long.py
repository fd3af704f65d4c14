"""Exploring a lock of 100 levels.

The method is that of `explorer`.
"""

from benchmarks import explorer


def run():
    return explorer.run([("DiabolicalLock", "H = 100", {"horizon": 100}, 3, 30_000, 10)])
