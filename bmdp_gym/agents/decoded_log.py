"""Logged steps, seen through an abstraction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from decoders.abstraction.context_table import ContextTable
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.vocabulary import UNSEEN, Vocabulary

CHUNK = 10_000  # observations a call to `predict`, which makes a row of probabilities for each


def in_chunks(function: Any, batch: Batch) -> np.ndarray:
    begins = range(0, batches.length(batch), CHUNK)
    return np.concatenate([function(batches.take(batch, slice(at, at + CHUNK))) for at in begins])


def without_distrusted(data: Episodes | Counts, abstraction: Any) -> Episodes | Counts:
    """Leave out the episodes that the decoder distrusts, if this is the data that it judged."""
    distrusted = getattr(abstraction, "distrusted_episodes", ())
    if not (len(distrusted) and isinstance(data, Episodes) and was_decoded(data, abstraction)):
        return data
    return data.select(~np.isin(np.arange(data.n_episodes), distrusted))


def was_decoded(data: Episodes, abstraction: Any) -> bool:
    """Whether the data has the episodes and the visits to each context that the decoder saw."""
    table, judged = abstraction.classifier, len(abstraction.episode_reliability)
    if not isinstance(table, ContextTable) or data.n_episodes != judged:
        return False
    context = table.contexts.lookup(data.observations)
    visits = np.bincount(context[context != UNSEEN], minlength=len(table.visits))
    return visits.sum() == len(context) and np.array_equal(visits, table.visits)


def as_counts(data: Episodes | Counts, abstraction: Any) -> Counts:
    if isinstance(data, Counts):
        return data
    if data.actions is None:
        raise ValueError("the source has no actions, so there is nothing to plan")
    if isinstance(getattr(abstraction, "classifier", None), ContextTable):
        return Counts.from_episodes(data)
    # Observations that never repeat are each a context of their own, which spares sorting them.
    actions, action = data.encode_actions()
    source, target = data.before_and_after(np.arange(data.n_steps + data.n_episodes))
    steps = source, action, target, data.first_rows, data.rewards, data.step_ends_episode
    return Counts.from_steps(Vocabulary(data.observations), actions, *steps)


@dataclass(frozen=True, eq=False)
class DecodedLog:
    """Counts, and the state of each context. Unknown contexts have the state `n_states`."""

    counts: Counts
    states: np.ndarray
    n_states: int

    @classmethod
    def of(cls, data: Episodes | Counts, abstraction: Any) -> "DecodedLog":
        counts = as_counts(data, abstraction)
        if not counts.n_transitions:
            raise ValueError("the source has no transitions to plan from")
        states = in_chunks(abstraction.predict, counts.contexts.values).astype(np.int64)
        if hasattr(abstraction, "unseen"):
            states[in_chunks(abstraction.unseen, counts.contexts.values)] = abstraction.n_states
        log = cls(counts, states, abstraction.n_states)
        if not log.pair_counts.any():
            raise ValueError("the abstraction knows none of the source's observations")
        return log

    def by_pair(self, context: np.ndarray, action: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The sum of the values for each state and action, `(S, A)`."""
        n_actions = self.counts.n_actions
        pair = self.states[context] * n_actions + action
        totals = np.bincount(pair, values, (self.n_states + 1) * n_actions)
        return totals.reshape(-1, n_actions)[:-1]

    @cached_property
    def pair_counts(self) -> np.ndarray:
        return self.by_pair(self.counts.source, self.counts.action, self.counts.count)

    @cached_property
    def live_arrivals(self) -> np.ndarray:
        """How often a step led to each context without ending the episode."""
        arrivals = (self.counts.visits - self.counts.starts).astype(float)
        if (endings := self.counts.endings) is not None:
            arrivals[endings.context] -= endings.steps
        return arrivals

    def continuing(self) -> np.ndarray:
        """The chance of each next state with the episode going on, `(S, A, S)`."""
        counts, size = self.counts, self.n_states + 1
        # Counts do not say which of a pair's edges ended an episode, so their targets must.
        live_share = self.live_arrivals / np.maximum(counts.visits - counts.starts, 1)
        pair = self.states[counts.source] * counts.n_actions + counts.action
        flows = np.bincount(
            pair * size + self.states[counts.target],
            counts.count * live_share[counts.target],
            size * counts.n_actions * size,
        ).reshape(size, counts.n_actions, size)[:-1]
        known = flows[..., :-1]
        overall = known.sum(axis=(0, 1))
        known = known + flows[..., -1:] * overall / max(overall.sum(), 1e-12)

        going_on = self.pair_counts
        if (outcomes := counts.outcomes) is not None:
            going_on = going_on - self.by_pair(outcomes.context, outcomes.action, outcomes.ended)
        survival = going_on / np.maximum(self.pair_counts, 1)
        return known * (survival / np.maximum(known.sum(axis=2), 1e-12))[..., None]
