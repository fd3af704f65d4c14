"""Work on long arrays a few rows at a time."""

from collections.abc import Iterator

NUMBERS_AT_ONCE = 1 << 21


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    """Slices of rows that are small enough to hold as floats."""
    size = max(NUMBERS_AT_ONCE // max(width, 1), 64)
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))
