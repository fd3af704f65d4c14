"""One pass of an encoder over a log's observations, which keeps what it says and not them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.pile import Pile
from decoders.encoders.base import Encoder


class Labels(NamedTuple):
    """For each observation.

    Attributes:
        states: The most probable state.
        beliefs: (N, S), in single precision. Those of a large log, or many, are `Stored`.
        unseen: Whether the encoder knows nothing about it, or None if that was not asked.
    """

    states: np.ndarray
    beliefs: Any
    unseen: np.ndarray | None

    @classmethod
    def of(cls, encoder: Encoder, observations: Batch, *, screens: bool = True) -> "Labels":
        """`screens` asks for `unseen` too."""
        states = np.empty(batches.length(observations), np.int64)
        unseen = np.zeros(len(states), bool)
        pile = Pile(room=0 if streaming.is_large(observations) else None)
        label = partial(_label, encoder, screens)
        for rows, (beliefs, flags) in streaming.walk(label, observations, encoder.n_states):
            states[rows], unseen[rows] = beliefs.argmax(axis=1), flags
            pile.add(beliefs)
        return cls(states, pile.joined(), unseen if screens else None)


def _label(encoder: Encoder, screens: bool, batch: Batch) -> tuple[np.ndarray, Any]:
    return encoder.predict_proba(batch).astype(np.float32), screens and encoder.unseen(batch)
