"""Decode the hidden states of a block MDP from episodes alone."""

from decoders.abstraction import Abstraction
from decoders.counts import Counts
from decoders.decoding import decode
from decoders.episodes import Episodes
from decoders.saving import load
from decoders.scoring import misclassification
from decoders.sources import count, read
from decoders.verdict import Verdict

__all__ = [
    "Abstraction",
    "Counts",
    "Episodes",
    "Verdict",
    "count",
    "decode",
    "load",
    "misclassification",
    "read",
]
