"""What a state map says about the contexts of a log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from decoders import Abstraction, CompleteMap
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.windows import latest
from decoders.support.chunking import NUMBERS_AT_ONCE, chunks

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CHUNK = 10_000  # observations a call to `predict`, which makes a row of probabilities for each
NEGLIGIBLE = 1e-4  # a chance of being in a state


def answers(
    function: Callable[[Batch], Any], batch: Batch, rows: np.ndarray, width: int = 1
) -> Iterator[Any]:
    """What a function of batches gives for some rows of a batch, in chunks that suit its width."""
    for part in chunks(len(rows), max(width, NUMBERS_AT_ONCE // CHUNK)):
        yield function(batches.take(batch, rows[part]))


def history_of(state_map: CompleteMap) -> int:
    """How many observations a state depends on. With several, a context is a window of them."""
    return state_map.history if isinstance(state_map, Abstraction) else 1


def plain(contexts: Batch, state_map: CompleteMap) -> Batch:
    """The observations that a user's function takes."""
    return latest(contexts) if history_of(state_map) > 1 else contexts


@dataclass(frozen=True, eq=False)
class ContextStates:
    """The state of each context. Those that the map does not know form one more, the last.

    So do those that only end episodes, which are not `live`: nothing is chosen there, and they
    may be placeholders, so no function of the user's is asked about them.
    """

    state_map: CompleteMap
    contexts: Batch
    live: np.ndarray
    states: np.ndarray

    @classmethod
    def of(cls, state_map: CompleteMap, contexts: Batch, is_live: np.ndarray) -> "ContextStates":
        live, states = np.flatnonzero(is_live), np.full(len(is_live), state_map.n_states)
        states[live] = np.concatenate(list(answers(state_map.predict, contexts, live)))
        states[unknown(state_map, contexts, live)] = state_map.n_states
        return cls(state_map, contexts, live, states)

    @property
    def table_is_better(self) -> bool:
        """Whether the map's own verdict is that observations matter beyond their states."""
        verdict = self.state_map.verdict if isinstance(self.state_map, Abstraction) else None
        return verdict is not None and verdict.outcome == "table is better"

    @property
    def observations(self) -> Batch:
        return plain(self.contexts, self.state_map)

    def table(
        self, function: Callable[[Batch], np.ndarray], of: Batch, width: int = 1
    ) -> np.ndarray:
        """A function's row for each context, and zeros for those that are not live.

        `of` is `contexts` or `observations`.
        """
        rows = np.concatenate(list(answers(function, of, self.live, width)))
        table = np.zeros((len(self.states), *rows.shape[1:]), rows.dtype)
        table[self.live] = rows
        return table

    @cached_property
    def beliefs(self) -> "csr_array":
        """The chance that each context is in each state, the last included."""
        from scipy.sparse import csr_array, vstack

        last = self.state_map.n_states
        known, others = np.flatnonzero(self.states < last), np.flatnonzero(self.states == last)
        parts = answers(self.state_map.predict_proba, self.contexts, known)
        kept = vstack([csr_array(part * (part > NEGLIGIBLE)) for part in parts], "coo")
        chance = np.r_[kept.data / np.bincount(kept.row, kept.data)[kept.row], np.ones(len(others))]
        at = np.r_[known[kept.row], others], np.r_[kept.col, self.states[others]]
        return csr_array((chance, at), (len(self.states), last + 1))


def unknown(state_map: CompleteMap, contexts: Batch, rows: np.ndarray) -> np.ndarray:
    """The rows for which the map has only its prior.

    A classifier also calls unusual vectors unseen, but its guesses for them are better than none.
    """
    if isinstance(state_map, Abstraction) and not state_map.has_contexts:
        return rows[:0]
    unseen = rows[np.concatenate(list(answers(state_map.unseen, contexts, rows)))]
    if not len(unseen):
        return unseen
    beliefs = next(answers(state_map.predict_proba, contexts, unseen))
    return unseen if np.all(beliefs == beliefs[0]) else rows[:0]
