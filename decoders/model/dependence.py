"""Find what an outcome depends on, beyond the group that should explain it."""

import numpy as np

from decoders.data.vocabulary import number_integers
from decoders.model.evidence import DECISIVE, log_rising

STRENGTHS = 4.0 ** np.arange(-1, 6)  # by which a finer table is shrunk towards a coarser one
NOTABLE = 1e-3  # nats a datum; with enough data, every real log shows some smaller gain
MOST_CAUSES, MOST_TESTED = 3, 200_000


def refined(
    group: np.ndarray, outcome: np.ndarray, causes: dict[str, np.ndarray], tested: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Split the groups by the cause with the most evidence, for as long as that is decisive.

    Args:
        group, outcome, causes: Whole numbers, with one entry for each datum.
        tested: The positions of the data that count as evidence.

    Returns:
        The names of the causes that were taken, and the chance of each datum's outcome given them.
    """
    tested, chosen = tested[:: len(tested) // MOST_TESTED + 1], list[str]()
    chance = _size(_crossed(group, outcome)) / _size(_crossed(group, 0 * group))
    while len(tested) and len(chosen) < min(MOST_CAUSES, len(causes)):
        rest = [name for name in causes if name not in chosen]
        gains = np.array([_gains(group[tested], outcome[tested], causes[n][tested]) for n in rest])
        if gains.max() < DECISIVE + NOTABLE * len(tested):
            break
        best, strength = divmod(int(gains.argmax()), len(STRENGTHS))
        chosen.append(rest[best])
        group, weight = _crossed(group, causes[rest[best]]), STRENGTHS[strength]
        chance = (_size(_crossed(group, outcome)) + weight * chance) / (_size(group) + weight)
    return chosen, chance


def _gains(group: np.ndarray, outcome: np.ndarray, cause: np.ndarray) -> np.ndarray:
    """For each strength, the log Bayes factor of the finer table against the coarser."""
    finer = _crossed(group, cause)
    cell = _crossed(finer, outcome)
    counts, coarse = np.bincount(cell), np.empty(cell.max() + 1)
    coarse[cell] = _size(_crossed(group, outcome)) / _size(_crossed(group, 0 * group))
    gains = log_rising(STRENGTHS[:, None] * coarse, counts).sum(axis=1) - counts @ np.log(coarse)
    return gains - log_rising(STRENGTHS[:, None], np.bincount(finer)).sum(axis=1)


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
