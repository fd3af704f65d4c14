"""Which row of a table comes after which, within their episode."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Succession:
    """The order of the rows, which for counting need not be the order that they lie in.

    Attributes:
        firsts, lasts: The first and the last row of each episode.
        following: The next row for each, and a first row for a last one. None if episodes lie
            end to end.
    """

    n_rows: int
    firsts: np.ndarray
    lasts: np.ndarray
    following: np.ndarray | None = None

    @classmethod
    def end_to_end(cls, opens: np.ndarray) -> "Succession":
        firsts = np.flatnonzero(opens)
        return cls(len(opens), firsts, np.append(firsts[1:], len(opens))[: len(firsts)] - 1)

    @cached_property
    def opens(self) -> np.ndarray:
        opens = np.zeros(self.n_rows, bool)
        opens[self.firsts] = True
        return opens

    @cached_property
    def closes(self) -> np.ndarray:
        closes = np.zeros(self.n_rows, bool)
        closes[self.lasts] = True
        return closes

    def after(self, values: np.ndarray) -> np.ndarray:
        """For each row, the value of the next one."""
        if self.following is None:
            return np.roll(values, -1, axis=0)
        return values if _is_constant(values) else values.take(self.following, axis=0)

    def before(self, values: np.ndarray) -> np.ndarray:
        """For each row, the value of the previous one. First rows get any."""
        if self.following is None:
            return np.roll(values, 1, axis=0)
        return values if _is_constant(values) else values.take(self._previous, axis=0)

    @cached_property
    def _previous(self) -> np.ndarray:
        previous = np.zeros(self.n_rows, np.intp)
        previous[self.following] = np.arange(self.n_rows)
        return previous


def _is_constant(values: np.ndarray) -> bool:
    """Most flags are, which spares gathering them."""
    return values.dtype == bool and np.count_nonzero(values) in (0, values.size)
