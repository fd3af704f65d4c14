"""Find episodes that a log holds more often than chance explains, as when it was pasted twice.

Copies make chance patterns look real, and put the same steps on both sides of a held-out test.
"""

import numpy as np

from decoders.data import streaming
from decoders.data.episodes import Episodes
from decoders.data.hashing import hashes, mixed, numbered
from decoders.data.vocabulary import Vocabulary
from decoders.support.integers import ranges

# Episodes are first compared at this many steps, which clears most logs without reading them whole.
PROBES = 6
# Episodes are copies only if chance would give so many in fewer than one log in this many.
FALSE_ALARMS = 1e5
# With fewer distinct steps, a log is too small to say whether its observations recur.
FEWEST_STEPS = 100


def originals(episodes: Episodes) -> np.ndarray:
    """For each run, the earlier run that it is a copy of, or else itself.

    Short or deterministic episodes repeat honestly, and are their own originals.
    """
    own = np.arange(episodes.n_episodes)
    if not episodes.n_steps or not _may_repeat(episodes):
        return own
    _, first, kind, copies = np.unique(fingerprints(episodes), True, True, True)
    if copies.max() == 1:
        return own
    codes = episodes.by_position(numbered(episodes.observations)) + 1
    action = (
        np.zeros(episodes.n_steps, int) if episodes.actions is None else numbered(episodes.actions)
    )
    honest = _honest_copies(episodes, codes, action, first, copies)
    order, (owner, rank) = np.argsort(kind, kind="stable"), ranges(copies)
    own[order] = order[np.arange(len(order)) - rank + rank % honest[owner]]
    return own


def fingerprints(episodes: Episodes) -> np.ndarray:
    """64 bits for each run, from its observations, actions and rewards, whatever log it is in."""
    position = ranges(episodes.lengths + 1)[1].astype(np.uint64)
    is_step = np.ones(len(position), bool)
    is_step[episodes.last_rows] = False
    values = np.zeros(len(position), np.uint64)
    parts = episodes.observations, episodes.actions, episodes.rewards
    for where, batch in zip((episodes.is_logged, is_step, is_step), parts, strict=True):
        if batch is not None:
            values[where] = mixed(values[where] + hashes(batch))
    return np.add.reduceat(mixed(values + position), episodes.first_rows)


def _honest_copies(
    episodes: Episodes, codes: np.ndarray, action: np.ndarray, first: np.ndarray, copies: np.ndarray
) -> np.ndarray:
    """How many of the `copies` of each distinct episode count. `first` is where each first is."""
    from scipy.special import pdtrc

    # Where observations never recur, as with vectors, a whole episode cannot recur by itself.
    lengths = episodes.lengths[first]
    n_contexts = codes.max() + 1
    is_novel = n_contexts > 0.8 * np.sum(lengths + 1) and lengths.sum() >= FEWEST_STEPS
    if is_novel and np.median(copies) <= 3:
        return np.ones_like(copies)

    source, target = np.delete(codes, episodes.last_rows), np.delete(codes, episodes.first_rows)
    pair = source * (int(action.max()) + 1) + action
    of_source, of_pair, of_edge = map(_occurrences, (source, pair, pair * n_contexts + target))
    episode = np.repeat(np.arange(episodes.n_episodes), episodes.lengths)

    def chance(given: np.ndarray) -> np.ndarray:
        return np.exp(np.bincount(episode, np.log(of_edge / given), episodes.n_episodes)[first])

    # Random episodes do not all occur an even number of times, or a multiple of any other number.
    pasted = int(np.gcd.reduce(copies))
    is_random = is_novel or np.median(chance(of_source)) < 0.5
    if is_random and len(copies) * np.log(pasted) > np.log(FALSE_ALARMS):
        return copies // pasted

    # The log's own table of transitions flatters every episode, so these are upper bounds.
    expected = _occurrences(codes[episodes.first_rows])[first] * chance(of_pair)
    order = np.argsort(expected)
    found, by_chance = np.cumsum(copies[order] > 1), np.cumsum(expected[order])
    is_excess = (found > 10 * by_chance) & (pdtrc(found - 1, by_chance) < 1 / FALSE_ALARMS)
    unlikely = expected[order][is_excess].max(initial=-1)
    return np.where(expected <= min(unlikely, 0.1), 1, copies)


def _occurrences(values: np.ndarray) -> np.ndarray:
    """How often each value occurs among them all."""
    codes = Vocabulary.encode(values)[1]
    return np.bincount(codes)[codes]


def _may_repeat(episodes: Episodes) -> bool:
    """Whether any two episodes agree in their length and at a few evenly spaced steps."""
    episodes = episodes if episodes.unlogged is None else episodes.unbroken()
    alike, group, first_rows = np.arange(episodes.n_episodes), episodes.lengths, episodes.first_rows
    for share in np.linspace(1, 0, PROBES):
        rows = first_rows[alike] + (share * episodes.lengths[alike]).astype(int)
        seen = numbered(streaming.view(episodes.observations, rows))
        group = Vocabulary.encode(group.astype(np.int64) * len(alike) + seen)[1]
        has_match = np.bincount(group)[group] > 1
        alike, group = alike[has_match], group[has_match]
        if not len(alike):
            return False
    return True
