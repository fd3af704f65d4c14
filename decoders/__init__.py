"""Decode the hidden states of a block MDP from episodes alone."""

from decoders.abstraction.loading import CompleteMap, as_state_map, load
from decoders.abstraction.result import Abstraction
from decoders.abstraction.scoring import accuracy, adjusted_mutual_information, misclassification
from decoders.abstraction.state_maps import StateMap
from decoders.abstraction.verdict import Finding, Verdict
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.decoding import assess, decode
from decoders.methods.table import METHODS, Method
from decoders.sources import count, gather, read
from decoders.support.checks import Unsuitable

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
    "count",
    "decode",
    "gather",
    "load",
    "misclassification",
    "read",
]
