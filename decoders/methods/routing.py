"""Tell observations that can be counted from those that need a classifier."""

import numpy as np

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.vectors import as_numbers
from decoders.data.vocabulary import Vocabulary
from decoders.support.checks import Unsuitable
from decoders.support.limits import check_model_size

# A few whole numbers or words are an id, however rare. This many are a vector.
FEWEST_WHOLE_PARTS = 8
SAMPLE_ROWS, SAMPLE_NUMBERS = 5_000, 5_000_000
# With fewer visits a context, and enough contexts to generalise over, a classifier may do better.
RARE_VISITS, MANY_CONTEXTS = 20, 200


def are_measurements(observations: Batch) -> bool:
    """Whether the observations are numbers whose distances may mean something."""
    parts = batches.leaves(observations)
    n_numeric = sum(part.dtype != object for part in parts)
    return n_numeric >= FEWEST_WHOLE_PARTS or any(p.ndim > 1 or _has_fractions(p) for p in parts)


def counts_if_repeating(data: Episodes | Counts) -> Counts | None:
    """The counts of the data, or None for measurements that never repeat."""
    if isinstance(data, Counts):
        return data
    if not are_measurements(data.observations):
        return Counts.from_episodes(data)
    if plainly_never_repeat(data) or hardly_repeat(counts := Counts.from_episodes(data), data):
        return None
    return counts


def countable(data: Episodes | Counts, n_states: int) -> Counts:
    """The counts for a method that can do nothing else, or an error that says why not."""
    if (counts := counts_if_repeating(data)) is None:
        raise Unsuitable(
            "this method counts observations, and these do not repeat: "
            "use the auto method, which learns a classifier for them"
        )
    check_model_size(counts.n_contexts, counts.n_actions, n_states)
    return counts


def _has_fractions(part: np.ndarray) -> bool:
    if part.dtype == object and not any("." in text for text in part[:SAMPLE_ROWS]):
        return False
    part = as_numbers(part)
    return part.dtype.kind == "f" and not np.all(part == np.round(part))


def plainly_never_repeat(episodes: Episodes) -> bool:
    """Whether a sample has no two observations alike, which spares sorting them all."""
    logged = np.flatnonzero(~episodes.is_unlogged)
    width = sum(part[:1].size for part in batches.leaves(episodes.observations))
    size = min(len(logged), SAMPLE_ROWS, max(SAMPLE_NUMBERS // max(width, 1), 500))
    rows = np.random.default_rng(0).choice(logged, size, replace=False)
    return not width or len(Vocabulary.encode(batches.take(episodes.observations, rows))[0]) == size


def hardly_repeat(counts: Counts, episodes: Episodes) -> bool:
    """Whether most of the logged observations are seen just once."""
    return counts.n_contexts > 0.8 * (counts.visits.sum() - episodes.is_unlogged.sum())


def seldom_repeat(counts: Counts) -> bool:
    has_text = any(part.dtype == object for part in batches.leaves(counts.contexts.values))
    fewest = max(MANY_CONTEXTS, counts.visits.sum() / RARE_VISITS)
    return not has_text and counts.n_contexts >= fewest
