"""How much of the problem a log covers, and how many states so much data can show."""

import numpy as np

from decoders.abstraction.diagnostics.gains import joint, sharing
from decoders.abstraction.diagnostics.steps import Contexts, Steps
from decoders.abstraction.result import Abstraction

TRIES_TO_TELL = 3  # of each action, before a state of vectors stands out by its dynamics


def untried_share(abstraction: Abstraction) -> float:
    """The share of actions that were hardly tried in the state of a typical step."""
    tried = abstraction.pair_counts[:, abstraction.pair_counts.any(axis=0)]
    return float(tried.sum(axis=1) @ (tried < 1.5).mean(axis=1) / tried.sum())


def novel_share(steps: Steps) -> float:
    """The share of steps whose context, or else whose state, occurs in no other stretch of the log.

    By Good and Turing's argument, about so much of a further episode will be new.
    """
    item = steps.state if steps.context is None else steps.context
    stretch = np.arange(len(steps)) if steps.past is None else steps.past.stretch
    return float(np.mean(sharing(item) == np.bincount(key := joint(item, stretch))[key]))


def independent_stretches(abstraction: Abstraction, n_episodes: int) -> float:
    """The episodes, and the times that they forget where they were, by the slowest relaxation."""
    flows = np.einsum("sa,sat->st", abstraction.pair_counts, abstraction.transition)
    leaving = flows.sum(axis=1, keepdims=True)
    rates = np.sort(np.abs(1 - np.linalg.eigvals(flows / np.maximum(leaving, 1e-9))))
    return float(n_episodes + flows.sum() * rates[1:].min(initial=1))


def visible_states(abstraction: Abstraction, contexts: Contexts | None) -> int:
    """About how many states of a like contrast the data could have shown.

    Contexts with d transitions each show S states when d·χ²/S is about 1 or more, which is the
    Kesten–Stigum threshold. χ² measures how much a step tells of the next state, and is 1 for a
    random table. d is that of the median step's context, since common words show states that rare
    ones cannot. Vectors need a few tries of each action in each state.
    """
    tried = abstraction.pair_counts
    by_tries = tried.sum() / (TRIES_TO_TELL * np.count_nonzero(tried.any(axis=0)))
    if contexts is None:
        return max(int(by_tries), 1)
    flows = tried[..., None] * abstraction.transition / tried.sum()
    arrivals = np.maximum(flows.sum(axis=(0, 1)), 1e-12)
    by_chance = np.count_nonzero(tried) * (abstraction.n_states - 1) / tried.sum()
    contrast = max((flows * abstraction.transition / arrivals).sum() - 1 - by_chance, 1)
    visits = np.sort(contexts.visits)
    typical = visits[np.searchsorted(visits.cumsum(), visits.sum() / 2)] / visits.sum()
    return max(int(min(typical * tried.sum() * contrast, by_tries)), 1)
