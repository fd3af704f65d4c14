"""Emissions, and the one place where keywords choose and configure them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bmdp_gym.emissions.base import Emission
from bmdp_gym.emissions.contexts import Contexts, shuffled_contexts, true_states
from bmdp_gym.emissions.copies import Copies
from bmdp_gym.emissions.distractors import MAX_WIDTH, Distractors
from bmdp_gym.emissions.images import Board, handwritten_digits
from bmdp_gym.emissions.tangled import Tangled
from bmdp_gym.emissions.vectors import Bernoulli, Gaussian, Hadamard
from bmdp_gym.emissions.video import Video
from bmdp_gym.support import checks

__all__ = [
    "KINDS",
    "Contexts",
    "Emission",
    "keywords_of",
    "make_emission",
    "register_emission",
    "true_states",
]

# The positional parameters of a maker name what it needs to know; the others are its keywords.
KINDS: dict[str, Callable[..., Emission]] = {
    "contexts": shuffled_contexts,
    "states": true_states,
    "gaussian": Gaussian,
    "bernoulli": Bernoulli,
    "hadamard": Hadamard,
    "image": Board,
    "digits": handwritten_digits,
    "copies": Copies,
    "tangled": Tangled,
    "video": Video,
}
NEEDS = ("n_states", "rng", "codes", "layout", "terminal", "random_walk", "distractors")


def register_emission(name: str, maker: Callable[..., Emission]) -> None:
    """Let every environment, and `BlockObservation`, take `emission=name`.

    `maker` is a subclass of `Emission`, or a function that returns one. Its keyword-only
    parameters become keywords of the environment. Its others are given by name, from:

    - `n_states`, and `rng`, a generator that `instance_seed` fixes;
    - `codes`, `(S, width)`, the vectors that stand for the states;
    - `layout`, the state in each cell of the board or -1, and `terminal`, `(S,)`;
    - `random_walk`, `(S, S)`, the moves of the uniform policy, which a wrapper does not know.
    """
    if not isinstance(name, str) or not callable(maker):
        raise ValueError("register_emission takes a name, and a class or function that makes one")
    if name in KINDS and KINDS[name].__module__.startswith(__name__):
        raise ValueError(f"the emission {name!r} is built in: choose another name")
    for need in needs_of(maker):
        checks.one_of("a parameter that is not keyword-only", need, NEEDS)
    KINDS[name] = maker


def keywords_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The keyword-only parameters of a function, with their defaults."""
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


def needs_of(maker: Callable[..., Emission]) -> list[str]:
    return [name for name in inspect.signature(maker).parameters if name not in keywords_of(maker)]


def keywords_of_kind(kind: str) -> dict[str, Any]:
    maker = KINDS[kind]
    return keywords_of(maker) | (
        keywords_of(Distractors) if "distractors" in needs_of(maker) else {}
    )


def make_emission(
    kind: str,
    options: Mapping[str, Any],
    *,
    layout: np.ndarray,
    terminal: np.ndarray,
    instance_seed: int,
    codes: np.ndarray | None = None,
    transition: np.ndarray | None = None,
) -> Emission:
    """Build an emission. `codes` are the vectors that stand for the states: one-hot by default."""
    maker = KINDS[checks.one_of("emission", kind, KINDS)]
    accepted = keywords_of_kind(kind)
    for name in options:
        if name not in accepted:
            raise ValueError(
                f"{name} does not apply to emission={kind!r}, "
                f"which takes {', '.join(accepted) or 'no keywords'}"
            )
    n_states = len(terminal)
    needs = needs_of(maker)
    if "codes" in needs and codes is None:
        if n_states > MAX_WIDTH:
            raise ValueError(f"vectors can show at most {MAX_WIDTH:,} states, not {n_states:,}")
        codes = np.eye(n_states, dtype=np.float32)
    random_walk = None
    if "random_walk" in needs:
        if transition is None:
            raise ValueError(f"emission={kind!r} needs an exact model, which a wrapper lacks")
        random_walk = transition.mean(axis=1)
        random_walk[terminal] = ~terminal / np.count_nonzero(~terminal)  # it starts again

    def options_of(function: Callable[..., Any]) -> dict[str, Any]:
        return {name: options[name] for name in keywords_of(function) if name in options}

    known = {
        "n_states": n_states,
        "layout": layout,
        "terminal": terminal,
        "codes": codes,
        "random_walk": random_walk,
        "distractors": Distractors(**options_of(Distractors)) if "distractors" in needs else None,
        # A stream of its own keeps the ids unrelated to the latent tables of the same seed.
        "rng": np.random.default_rng([checks.whole_number("instance_seed", instance_seed, 0), 1]),
    }
    emission = maker(*(known[need] for need in needs), **options_of(maker))
    if not isinstance(emission, Emission):
        raise ValueError(f"the maker of {kind!r} gave {type(emission).__name__}, not an Emission")
    emission.n_states = n_states
    return emission
