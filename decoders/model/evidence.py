"""Dirichlet estimates and evidence, and the levels that make rewards countable."""

import numpy as np

# Evidence of this many nats does not arise by chance.
DECISIVE = 10.0
MOST_LEVELS = 8


def shrunk(counts: np.ndarray, towards: np.ndarray, strength: float) -> np.ndarray:
    """The distribution of each row of counts, after `strength` imagined draws from `towards`."""
    return (counts + strength * towards) / (counts.sum(axis=-1, keepdims=True) + strength)


def log_rising(prior: float | np.ndarray, counts: np.ndarray) -> np.ndarray:
    """ln Γ(prior + counts) − ln Γ(prior), the term of which Dirichlet evidence is made."""
    from scipy.special import gammaln  # slow to import

    return gammaln(prior + counts) - gammaln(prior)


def log_evidence(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The log-probability of a sequence with these counts, under a Dirichlet prior.

    Args:
        counts: (..., K), one row for each sequence.
        prior: The Dirichlet weights, as (K,) or one row for each sequence.
    """
    cells = log_rising(prior, counts).sum(axis=-1)
    return cells - log_rising(prior.sum(axis=-1), counts.sum(axis=-1))


def reward_cuts(rewards: np.ndarray) -> np.ndarray:
    """The borders between levels of reward, for `np.searchsorted`. Few values get one each."""
    values, counts = np.unique(rewards[:: len(rewards) // 1_000_000 + 1], return_counts=True)
    borders = values[:-1] / 2 + values[1:] / 2
    if len(values) <= MOST_LEVELS:
        return borders.astype(float)
    # Quantiles of the distinct values, so that rare payments are not lost among the zeros.
    chosen = np.arange(1, MOST_LEVELS - 3) * len(borders) // (MOST_LEVELS - 3)
    if counts.max() > counts.sum() / MOST_LEVELS:
        chosen = np.append(chosen, np.clip(counts.argmax() - np.arange(2), 0, len(borders) - 1))
    return borders[np.unique(chosen)].astype(float)


def reward_levels(rewards: np.ndarray) -> np.ndarray:
    """The level of each reward, from 0."""
    return np.searchsorted(reward_cuts(rewards), rewards)
