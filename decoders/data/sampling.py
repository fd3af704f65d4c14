"""Choose the steps of a large log that a method is shown. A choice is a flag for each step."""

import numpy as np

from decoders.data.episodes import Episodes
from decoders.support.integers import ranges

# Many stretches reach every part of a log, and long ones hold a cue together with its effect.
FEWEST_STRETCHES = 200
REACH = 5  # steps before and after a strange one, which show how it is reached and where it leads


def spread(episodes: Episodes, allowed: np.ndarray, n_rows: int) -> np.ndarray:
    """Stretches of the `allowed` steps, evenly from all over the log, of at most so many rows."""
    step = ranges(episodes.lengths)[1]
    opens = allowed & ((step % max(n_rows // FEWEST_STRETCHES, 1) == 0) | ~np.roll(allowed, 1))
    stretch = np.cumsum(opens) - 1
    sizes = np.bincount(stretch[allowed]) + 1
    rng, count = np.random.default_rng(0), int(len(sizes) * n_rows / sizes.sum()) + 1
    # One is drawn from each of as many equal parts of the log.
    drawn = ((np.arange(count) + rng.random(count)) * len(sizes) / count).astype(int)
    drawn = rng.permutation(np.unique(drawn))
    return allowed & np.isin(stretch, drawn[sizes[drawn].cumsum() <= max(n_rows, sizes[drawn[0]])])


def in_turns(kinds: np.ndarray) -> np.ndarray:
    """A random order of some things in which their kinds take turns."""
    order = np.random.default_rng(0).permutation(len(kinds))
    order = order[np.argsort(kinds[order], kind="stable")]
    return order[np.argsort(ranges(np.unique(kinds, return_counts=True)[1])[1], kind="stable")]


def around(episodes: Episodes, steps: np.ndarray, n_rows: int) -> np.ndarray:
    """The first of some steps with their neighbours, in at most so many rows."""
    steps = steps[: n_rows // (2 * REACH + 2)]
    stops = np.cumsum(episodes.lengths)
    run = np.searchsorted(stops, steps, side="right")[:, None]
    near = steps[:, None] + np.arange(-REACH, REACH + 1)
    chosen = np.zeros(episodes.n_steps, bool)
    chosen[near.clip(stops[run] - episodes.lengths[run], stops[run] - 1)] = True
    return chosen


def of_steps(episodes: Episodes, chosen: np.ndarray) -> Episodes:
    """The runs that the chosen steps make."""
    steps = np.flatnonzero(chosen)
    position = steps + np.searchsorted(np.cumsum(episodes.lengths), steps, side="right")
    breaks = np.diff(position) > 1
    first, last = position[np.append(True, breaks)], position[np.append(breaks, True)]
    return episodes.stretches(first, last + 1)
