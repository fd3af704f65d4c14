"""How much of the problem a log covers, and how many states so much data can show."""

import numpy as np

from decoders.model.latent_model import LatentModel
from decoders.verdict.gains import joint, sharing

TRIES_TO_TELL = 3  # of each action, before a state of vectors stands out by its dynamics


def untried_share(model: LatentModel) -> float:
    """The share of actions that were hardly tried in the state of a typical step."""
    tried = model.pair_counts[:, model.pair_counts.any(axis=0)]
    return float(tried.sum(axis=1) @ (tried < 1.5).mean(axis=1) / tried.sum())


def novel_share(item: np.ndarray, unit: np.ndarray) -> float:
    """The share of steps whose item, a context or a state, occurs in no other unit of the log.

    By Good and Turing's argument, about so much of a further episode will be new.
    """
    return float(np.mean(sharing(item) == sharing(joint(item, unit))))


def independent_stretches(model: LatentModel, n_episodes: int, n_steps: int) -> float:
    """The episodes, and the times that they forget where they were, by the slowest relaxation."""
    chain = model.moves / np.maximum(model.moves.sum(axis=1, keepdims=True), 1e-9)
    rates = np.sort(np.abs(1 - np.linalg.eigvals(chain)))
    return float(n_episodes + n_steps * rates[1:].min(initial=1))


def visible_states(model: LatentModel, n_steps: int, visits: np.ndarray | None) -> int:
    """About how many states of a like contrast the data could have shown.

    Contexts with d transitions each show S states when d·χ²/S is about 1 or more, which is the
    Kesten–Stigum threshold. χ² measures how much a step tells of the next state, and is 1 for a
    random table. d is that of the median step's context, since common words show states that rare
    ones cannot. Vectors, which have no `visits`, need a few tries of each action in each state.
    """
    tried = model.pair_counts
    by_tries = n_steps / (TRIES_TO_TELL * (np.count_nonzero(tried.any(axis=0)) or 1))
    if visits is None or not tried.any():
        return max(int(by_tries), 1)
    flows = tried[..., None] * model.transition / tried.sum()
    arrivals = np.maximum(flows.sum(axis=(0, 1)), 1e-12)
    by_chance = np.count_nonzero(tried) * (model.n_states - 1) / n_steps
    contrast = max((flows * model.transition / arrivals).sum() - 1 - by_chance, 1)
    visits = np.sort(visits)
    typical = visits[np.searchsorted(visits.cumsum(), visits.sum() / 2)] / visits.sum()
    return max(int(min(typical * n_steps * contrast, by_tries)), 1)
