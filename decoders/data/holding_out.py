"""Set some of a log aside, to test what was learned from the rest."""

from dataclasses import replace

import numpy as np

from decoders.data.counts import Counts
from decoders.data.episodes import Episodes

HELD_OUT = 0.2
FEWEST_EPISODES = 20  # with fewer, the end of each is held out


def hold_out(
    data: Episodes | Counts, rng: np.random.Generator
) -> tuple[Episodes, Episodes] | tuple[Counts, Counts]:
    """The data to learn from, and the data to test on."""
    if isinstance(data, Counts):
        held = rng.binomial(data.count, HELD_OUT).astype(data.count.dtype)
        return replace(data, count=data.count - held), replace(data, count=held)
    if data.n_episodes >= FEWEST_EPISODES:
        is_held = rng.permutation(data.n_episodes) < HELD_OUT * data.n_episodes
        return data.select(~is_held), data.select(is_held)
    cut = data.lengths - (HELD_OUT * data.lengths).astype(np.int64)
    return _part(data, 0 * cut, cut), _part(data, cut, data.lengths)


def _part(episodes: Episodes, begin: np.ndarray, end: np.ndarray) -> Episodes:
    """The steps from `begin` up to `end` of each episode."""
    return episodes.stretches(episodes.first_rows + begin, episodes.first_rows + end)
