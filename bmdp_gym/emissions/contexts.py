"""Observations that are ids: the contexts of a block MDP, or the latent states themselves."""

from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions.base import Emission
from bmdp_gym.support import checks
from bmdp_gym.support.sampling import Sampler

MAX_CONTEXTS = 10**8


class Contexts(Emission):
    """Context x belongs to state `decoding[x]`, which emits it with `probability[x]`."""

    def __init__(self, n_states: int, decoding: Any, probability: Any = None) -> None:
        states = checks.finite_array("decoding", decoding)
        if states.ndim != 1 or not np.isin(states, np.arange(n_states)).all():
            raise ValueError(
                f"decoding must list a state from 0 to {n_states - 1} for each context"
            )
        self.n_states = n_states
        self.decoding = checks.read_only(states.astype(np.int64))
        require_enough_contexts(len(states), n_states)
        sizes = np.bincount(self.decoding, minlength=n_states)
        if not sizes.all():
            raise ValueError(f"decoding gives state {sizes.argmin()} no context")
        if probability is None:
            probability = 1 / sizes[self.decoding]
        self.probability = checks.read_only(self._checked(probability))
        self._sampler = Sampler(self.decoding, np.arange(len(states)), self.probability)

    def _checked(self, probability: Any) -> np.ndarray:
        name = "emission_probability"
        probability = checks.finite_array(name, probability, self.decoding.shape)
        if probability.min() < 0:
            raise ValueError(f"{name} holds a negative probability, {probability.min():g}")
        totals = np.bincount(self.decoding, probability)
        worst = abs(totals - 1).argmax()
        if abs(totals[worst] - 1) > checks.TOLERANCE:
            raise ValueError(
                f"{name} must sum to 1 over the contexts of state {worst}, not {totals[worst]:.7g}"
            )
        return probability / totals[self.decoding]

    def space(self) -> gym.Space:
        return gym.spaces.Discrete(len(self.decoding))

    def emit(self, states: np.ndarray, rng: np.random.Generator, memory: np.ndarray) -> np.ndarray:
        return self._sampler.draw(states, rng)

    def emit_one(self, state: int, rng: np.random.Generator, memory: np.ndarray) -> int:
        return self._sampler.draw_one(state, rng)


def require_enough_contexts(n_contexts: int, n_states: int) -> None:
    if n_contexts < n_states:
        raise ValueError(
            f"there are more states ({n_states}) than contexts ({n_contexts}): "
            "every state needs a context of its own"
        )


def true_states(n_states: int) -> Contexts:
    return Contexts(n_states, np.arange(n_states))


def shuffled_contexts(
    n_states: int,
    rng: np.random.Generator,
    *,
    n_contexts: int | None = None,
    sizes: str = "even",
    zipf: float = 0.0,
) -> Contexts:
    """Share out shuffled ids. A state emits its k-th context in proportion to k ** -zipf."""
    n_contexts = 10 * n_states if n_contexts is None else n_contexts
    n_contexts = checks.whole_number("n_contexts", n_contexts, most=MAX_CONTEXTS)
    require_enough_contexts(n_contexts, n_states)
    if checks.one_of("sizes", sizes, ("even", "uneven")) == "even":
        counts = n_contexts // n_states + (np.arange(n_states) < n_contexts % n_states)
    else:
        counts = 1 + rng.multinomial(n_contexts - n_states, rng.dirichlet(np.full(n_states, 2.0)))
    states = np.repeat(np.arange(n_states), counts)
    ranks = 1.0 + np.arange(n_contexts) - (np.cumsum(counts) - counts)[states]
    weights = ranks ** -checks.number("zipf", zipf)
    probability = weights / np.bincount(states, weights)[states]
    order = rng.permutation(n_contexts)
    return Contexts(n_states, states[order], probability[order])
