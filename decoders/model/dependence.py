"""Find what an outcome depends on, beyond the group that should explain it."""

import numpy as np

from decoders.data.vocabulary import number_integers
from decoders.model.evidence import DECISIVE, log_rising

STRENGTHS = 4.0 ** np.arange(-1, 6)  # by which a finer table is shrunk towards a coarser one
MOST_CAUSES, MOST_TESTED = 3, 200_000


def refined(
    group: np.ndarray,
    outcome: np.ndarray,
    causes: dict[str, np.ndarray],
    tested: np.ndarray,
    notable: float = 0.0,
) -> tuple[list[str], np.ndarray]:
    """Split the groups by the cause with the most evidence, for as long as that is decisive.

    Args:
        group, outcome, causes: Whole numbers, with one entry for each datum.
        tested: The positions of the data that count as evidence.
        notable: The nats for each datum that a cause must also gain.

    Returns:
        The names of the causes that were taken, and the chance of each datum's outcome given them.
    """
    tested, chosen = tested[:: len(tested) // MOST_TESTED + 1], list[str]()
    chance = _size(_crossed(group, outcome)) / _size(_crossed(group, 0 * group))
    while len(tested) and len(chosen) < min(MOST_CAUSES, len(causes)):
        rest = [name for name in causes if name not in chosen]
        columns = group[tested], outcome[tested]
        gains = np.array([split_evidence(*columns, causes[n][tested]).sum(axis=1) for n in rest])
        if gains.max() < DECISIVE + notable * len(tested):
            break
        best, strength = divmod(int(gains.argmax()), len(STRENGTHS))
        chosen.append(rest[best])
        group, weight = _crossed(group, causes[rest[best]]), STRENGTHS[strength]
        chance = (_size(_crossed(group, outcome)) + weight * chance) / (_size(group) + weight)
    return chosen, chance


def split_evidence(
    group: np.ndarray, outcome: np.ndarray, cause: np.ndarray, strengths: np.ndarray = STRENGTHS
) -> np.ndarray:
    """The log Bayes factor that outcomes differ by a cause, as (strengths, groups).

    Each value of the cause draws its own distribution from a Dirichlet around its group's.
    """
    finer = _crossed(group, cause)
    (row, counts), (first, sizes) = map(_distinct, (_crossed(finer, outcome), finer))
    coarse = (_size(_crossed(group, outcome)) / _size(_crossed(group, 0 * group)))[row]
    gains = log_rising(strengths[:, None] * coarse, counts) - counts * np.log(coarse)
    terms = np.hstack([gains, -log_rising(strengths[:, None], sizes)])
    return np.array([np.bincount(group[np.append(row, first)], each) for each in terms])


def _distinct(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of some dense numbers, a position that holds it, and how many do."""
    position = np.empty(numbers.max() + 1, int)
    position[numbers] = np.arange(len(numbers))
    return position, np.bincount(numbers)


def _crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number from 0 for each distinct pair of values."""
    second = second - second.min()
    return number_integers(first.astype(np.int64) * (int(second.max()) + 1) + second)[1]


def _size(group: np.ndarray) -> np.ndarray:
    return np.bincount(group)[group]


def residual_levels(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Which side of its group's mean each value lies on, and whether by over one deviation."""
    sizes = np.maximum(np.bincount(group), 1)
    gaps = values - (np.bincount(group, values) / sizes)[group]
    spread = np.sqrt(np.bincount(group, gaps**2) / sizes)[group]
    return np.digitize(gaps / (spread + 1e-6 * np.ptp(values) + 1e-300), [-1.01, 0.01, 1.01])
