"""Decode the hidden states of a block MDP from episodes alone."""

from decoders.abstraction.loading import CompleteMap, as_state_map, load
from decoders.abstraction.result import Abstraction
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.decoding import assess, coarsen, decode
from decoders.encoders.base import StateMap
from decoders.methods.table import METHODS, Method
from decoders.sources import count, gather, read
from decoders.support.checks import Unsuitable
from decoders.support.scoring import accuracy, adjusted_mutual_information, misclassification
from decoders.verdict.result import Finding, Verdict

__all__ = [
    "METHODS",
    "Abstraction",
    "CompleteMap",
    "Counts",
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
]
