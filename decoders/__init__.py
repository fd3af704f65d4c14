"""Decode the hidden states of a block MDP from episodes alone."""

from decoders.abstraction.result import Abstraction
from decoders.abstraction.saving import load
from decoders.abstraction.scoring import misclassification
from decoders.abstraction.verdict import Verdict
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.decoding import decode
from decoders.sources import count, read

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
