"""Find the few coordinates that matter, where there are too many to estimate all their moments.

Coordinate i is linked to j if i now predicts what is new in j next. The seeds are the targets of
links that depend on the action, and coordinates that predict rewards or endings. A coordinate
joins them if a fair share of its links lead to them, which one chance link cannot bring about.
"""

import numpy as np
from scipy.special import chdtri

from decoders.methods.vectors.chains import Chains

FALSE_ALARMS = 0.01  # expected among all the links
FAIR_SHARE = 0.2
FEWEST_COINCIDENCES = 3.5  # behind a link, since two rare coordinates soon meet by chance
MOST_WORK = 40_000_000_000  # steps × coordinates² × actions


def relevant_coordinates(vectors: np.ndarray, chains: Chains, policy: np.ndarray) -> np.ndarray:
    """Flags for the columns of `vectors`, whose rows follow the first of the runs."""
    width = vectors.shape[1]
    steps = chains.steps[chains.steps + 1 < len(vectors)]
    steps = steps[: max(MOST_WORK // (width**2 * (chains.n_actions + 3)), 2)]
    # A signed square keeps rare large values, such as a lit pixel, clear of the noise.
    vectors = _standardised(np.abs(vectors := _standardised(vectors)) * vectors)
    before, after = vectors[steps], vectors[steps + 1]
    persistence = np.einsum("ij,ij->j", before, after) / len(steps)
    news = after - persistence * before
    surprises = (chains.action[steps, None] == np.arange(chains.n_actions)) - policy[: len(steps)]
    products = before.T @ news
    links = _direct(products / len(steps), before.T @ before / len(steps)) ** 2
    links[links < _bound(width**2, 1) * news.var(axis=0) / len(steps)] = 0
    links[products**2 < FEWEST_COINCIDENCES * ((before**2).T @ news**2)] = 0
    is_seed = _moved(before, news, surprises, links > 0)
    is_seed |= _predicts(before, chains.reward[steps]) | _predicts(after, chains.final[steps + 1])

    links += links.T
    # A slow coordinate with one chance link is still mostly about itself.
    total = links.sum(axis=1) + persistence**2 * (1 - persistence**2)
    chosen = is_seed
    while (joining := (links @ chosen > FAIR_SHARE * total) & ~chosen).any():
        chosen = chosen | joining
    return chosen


def _direct(links: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """Each column less what its strongest link explains, such as a rhythm that many share."""
    strongest = np.abs(links).argmax(axis=0), np.arange(len(links))
    direct = links - correlation[:, strongest[0]] * links[strongest]
    direct[strongest] = links[strongest]
    return direct


def _moved(
    before: np.ndarray, news: np.ndarray, surprises: np.ndarray, is_link: np.ndarray
) -> np.ndarray:
    """Which coordinates depend on the action, through any one other or through all their links.

    Each χ² is scaled by its own terms, so that rare coincidences count for little.
    """
    degrees = surprises.shape[1] - 1
    before = np.column_stack([before, np.ones(len(before), np.float32)])
    squares = sum(((before * column[:, None]).T @ news) ** 2 for column in surprises.T)
    variance = (before**2 * (surprises**2).sum(axis=1, keepdims=True)).T @ news**2
    chi_squared = degrees * squares / np.maximum(variance, 1e-12)
    pooled, n_links = (chi_squared[:-1] * is_link).sum(axis=0), np.maximum(is_link.sum(axis=0), 1)
    is_clear = chi_squared.max(axis=0) > _bound(variance.size, degrees)
    return is_clear | (pooled > _bound(len(pooled), degrees * n_links))


def _predicts(vectors: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    centred = outcome - outcome.mean()
    terms = vectors * (centred / (np.abs(centred).max() or 1)).astype(np.float32)[:, None]
    # Slow coordinates agree with slow outcomes by chance, so neighbouring steps count as one.
    blocks = np.add.reduceat(terms, np.arange(0, len(terms), 20))
    return blocks.sum(axis=0) ** 2 > _bound(vectors.shape[1], 1) * (blocks**2).sum(axis=0)


def _standardised(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0, dtype=float)
    deviation = centred.std(axis=0)
    return (centred / np.where(deviation > 0, deviation, 1)).astype(np.float32)


def _bound(n_tests: int, degrees: int | np.ndarray) -> np.ndarray:
    return chdtri(degrees, FALSE_ALARMS / n_tests)
