"""The public names of `bmdp_gym.model.emissions`."""

from bmdp_gym.model.emissions import (
    KINDS,
    Contexts,
    Emission,
    keywords_of,
    make_emission,
    register_emission,
    true_states,
)

__all__ = [
    "KINDS",
    "Contexts",
    "Emission",
    "keywords_of",
    "make_emission",
    "register_emission",
    "true_states",
]
