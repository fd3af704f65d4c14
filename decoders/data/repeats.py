"""Find episodes that a log holds more often than chance explains, as when it was pasted twice.

Copies make chance patterns look real, and put the same steps on both sides of a held-out test.
"""

from warnings import warn

import numpy as np

from decoders.data import batches
from decoders.data.episodes import Episodes
from decoders.data.vocabulary import Vocabulary

# Episodes are first compared at this many steps, which clears most logs without reading them whole.
PROBES = 6
# Copies are dropped only if chance would give so many in fewer than one log in this many.
FALSE_ALARMS = 1e5
# With fewer distinct steps, a log is too small to say whether its observations recur.
FEWEST_STEPS = 100


def episodes_to_keep(episodes: Episodes) -> np.ndarray:
    """A flag for each episode, unset for copies that chance does not explain. Warns of any.

    Short or deterministic episodes repeat honestly, and are all kept.
    """
    keep = np.ones(episodes.n_episodes, bool)
    if not episodes.n_steps or not _may_repeat(episodes):
        return keep
    codes, actions = Vocabulary.encode(episodes.observations)[1], episodes.encode_actions()[1]
    hashes = _hashes(episodes, codes, actions)
    _, first, original, copies = np.unique(hashes, True, True, True)
    if copies.max() == 1:
        return keep
    honest = _honest_copies(episodes, codes, actions, first, copies)
    order = np.argsort(original, kind="stable")
    rank = np.arange(len(order)) - np.repeat(np.cumsum(copies) - copies, copies)
    keep[order] = rank < np.repeat(honest, copies)
    if not keep.all():
        warn(
            f"{np.sum(~keep):,} of the {len(keep):,} episodes are exact copies of earlier ones, "
            "more than chance explains, so they are left out; was the log given twice?",
            stacklevel=2,
        )
    return keep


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

    source, target = episodes.before_and_after(codes.astype(np.int64))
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
    alike = np.flatnonzero(episodes.lengths > 0)
    group, first_rows = episodes.lengths[alike], episodes.first_rows
    for share in np.linspace(1, 0, PROBES):
        rows = first_rows[alike] + (share * episodes.lengths[alike]).astype(int)
        seen = Vocabulary.encode(batches.take(episodes.observations, rows))[1]
        group = Vocabulary.encode(group.astype(np.int64) * len(alike) + seen)[1]
        has_match = np.bincount(group)[group] > 1
        alike, group = alike[has_match], group[has_match]
        if not len(alike):
            return False
    return True


def _hashes(episodes: Episodes, codes: np.ndarray, action: np.ndarray) -> np.ndarray:
    """64 bits for each episode, from all that it holds. Those without steps each get their own."""
    first_rows, rng = episodes.first_rows, np.random.default_rng(0)
    step = np.arange(len(codes)) - np.repeat(first_rows, episodes.lengths + 1)
    is_step = np.ones(len(codes), bool)
    is_step[episodes.last_rows] = False
    rows = np.zeros(len(codes), np.uint64)
    paid = [] if episodes.rewards is None else [Vocabulary.encode(episodes.rewards)[1]]
    for where, column in [
        (np.ones_like(is_step), codes),
        *((is_step, column) for column in [action, *paid]),
    ]:
        factors = rng.integers(2**64, size=step.max() + 1, dtype=np.uint64)
        rows[where] += (column + 1).astype(np.uint64) * factors[step[where]]
    own = np.where(episodes.lengths, episodes.has_terminated, np.arange(len(first_rows)))
    return np.add.reduceat(rows, first_rows) + own.astype(np.uint64) * np.uint64(2**61 - 1)
