"""Decode the hidden states of a block MDP from episodes alone."""

from typing import TYPE_CHECKING, Any

from decoders.abstraction.loading import CompleteMap, as_state_map, load
from decoders.abstraction.result import Abstraction
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.decoding import assess, coarsen, decode
from decoders.encoders.base import StateMap
from decoders.methods.table import METHODS, Method
from decoders.sources import count, gather, read, stream
from decoders.support.checks import Unsuitable
from decoders.support.scoring import accuracy, adjusted_mutual_information, misclassification
from decoders.verdict.result import Finding, Verdict

if TYPE_CHECKING:
    from decoders.estimator import Decoder

__all__ = [
    "METHODS",
    "Abstraction",
    "CompleteMap",
    "Counts",
    "Decoder",
    "Episodes",
    "Finding",
    "Method",
    "StateMap",
    "Unsuitable",
    "Verdict",
    "accuracy",
    "adjusted_mutual_information",
    "as_state_map",
    "assess",
    "coarsen",
    "count",
    "decode",
    "gather",
    "load",
    "misclassification",
    "read",
    "stream",
]


def __getattr__(name: str) -> Any:
    """`Decoder` is imported on first use, since scikit-learn takes a second to load."""
    if name != "Decoder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from decoders.estimator import Decoder

    return Decoder


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
