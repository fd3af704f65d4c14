"""Deal a log into folds, to test on some what was learned from the others."""

from typing import NamedTuple

import numpy as np

from decoders.data.copies import originals
from decoders.data.episodes import Episodes
from decoders.support.integers import ranges

N_FOLDS = 8
# Episodes are dealt whole, unless they are too few or too long to fill the folds evenly.
FEWEST_STRETCHES, LONGEST_STRETCH = 6 * N_FOLDS, 1_000


class Folds(NamedTuple):
    """Stretches of a log's runs, in order. They depend on the log alone, and on no seed.

    Attributes:
        begin, end: The first and the last position of each stretch.
        unit: Stretches of one episode and time share a number, and so do those of its copies.
        fold: The fold of each, from 0.
    """

    begin: np.ndarray
    end: np.ndarray
    unit: np.ndarray
    fold: np.ndarray

    @classmethod
    def of(cls, episodes: Episodes, original: np.ndarray | None = None) -> "Folds":
        """`original` is the result of `copies.originals`, if the caller has it."""
        original = originals(episodes) if original is None else original
        lengths, overlap = episodes.lengths, episodes.overlap
        n_steps = lengths[original == np.arange(len(original))].sum() // overlap
        size = int(np.clip(n_steps // FEWEST_STRETCHES, 1, LONGEST_STRETCH))
        run, part = ranges(np.maximum(-(-lengths // size), 1))
        begin = episodes.first_rows[run] + part * size
        episode, before = episodes.episode_of_run, np.cumsum(lengths) - lengths
        if overlap == 1:  # the runs of an episode follow one another, and do not lie side by side
            part = (
                part + (before - before[np.searchsorted(episode, episode)])[original[run]] // size
            )
        unit = np.unique(episode[original[run]] * (part.max() + 1) + part, return_inverse=True)[1]
        fold = np.random.default_rng(0).permutation(unit.max() + 1)[unit] % N_FOLDS
        return cls(begin, np.minimum(begin + size, episodes.last_rows[run]), unit, fold)

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The stretch of the step that leaves each of these positions."""
        return np.searchsorted(self.begin, positions, side="right") - 1

    def joined(self, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and last positions of the flagged stretches, with neighbours joined again."""
        is_joined = keep[1:] & keep[:-1] & (self.begin[1:] == self.end[:-1])
        opens, closes = keep & np.append(True, ~is_joined), keep & np.append(~is_joined, True)
        return self.begin[opens], self.end[closes]
