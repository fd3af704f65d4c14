"""What the first rows of a log show about how it was written."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Habits:
    """The result of `survey`. It holds for the whole log, so that chunks change nothing.

    Attributes:
        is_shuffled: The rows are transitions in no order, so no start is known.
        counts_steps: The time column counts steps, so a skipped number is a gap.
        origin: The number of an episode's first step, if the count starts again in each.
        restarts: That count starts again under one episode id, so it must not sort the rows.
        in_blocks: The rows of each episode lie together.
        finished: The first episode's id and its last row, if that id must not come again.
        is_pasted: Its two halves are equal.
        copies: How many environments take turns in the rows.
        has_resets: The row after each end only resets its environment.
        hides_ends: The next observation of each last step is the next episode's first.
    """

    is_shuffled: bool = False
    counts_steps: bool = False
    origin: float | None = None
    restarts: bool = False
    in_blocks: bool = False
    finished: tuple[Any, int] | None = None
    is_pasted: bool = False
    copies: int = 1
    has_resets: bool = False
    hides_ends: bool = False
