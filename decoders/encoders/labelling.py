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
        novelty: How unlike the encoder's data it is, or 0 if that was not asked.
    """

    states: np.ndarray
    beliefs: Any
    novelty: np.ndarray

    @classmethod
    def of(cls, encoder: Encoder, observations: Batch, *, screens: bool = True) -> "Labels":
        """`screens` asks for the novelty too."""
        states = np.empty(batches.length(observations), np.int64)
        novelty = np.zeros(len(states), np.float32)
        pile = Pile(room=0 if streaming.is_large(observations) else None)
        label = partial(_label, encoder, screens)
        for rows, (beliefs, found) in streaming.walk(label, observations, encoder.n_states):
            states[rows], novelty[rows] = beliefs.argmax(axis=1), np.minimum(found, 1e30)
            pile.add(beliefs)
        return cls(states, pile.joined(), novelty)


def _label(encoder: Encoder, screens: bool, batch: Batch) -> tuple[np.ndarray, Any]:
    return encoder.predict_proba(batch).astype(np.float32), screens and encoder.novelty(batch)
