"""The data as the report needs it: items, their states, and the transitions between them."""

from dataclasses import dataclass, replace

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.log import Log
from decoders.encoders.clones import Clones
from decoders.encoders.table import ContextTable

SAMPLED_STEPS = 20_000
SAMPLED_NUMBERS = 20_000_000  # which limits the sample of large images
CHUNK = 2_000_000  # probabilities held at once


@dataclass(frozen=True, eq=False)
class Survey:
    """Items are the contexts or, where observations never repeat, a sample of them.

    Attributes:
        items: The observations, as a batch.
        visits, state, confidence: For each item, its count, and its likeliest state's number
            and probability.
        actions: The values that `action` indexes.
        source, action, target, count: The transitions between items.
    """

    items: Batch
    visits: np.ndarray
    state: np.ndarray
    confidence: np.ndarray
    actions: Batch
    source: np.ndarray
    action: np.ndarray
    target: np.ndarray
    count: np.ndarray
    is_sample: bool

    @classmethod
    def of(cls, abstraction: Abstraction, data: Episodes | Counts) -> "Survey":
        if not (data.n_steps if isinstance(data, Episodes) else data.n_transitions):
            raise ValueError("no transitions: there is nothing to report on")
        if isinstance(data, Episodes):
            if not (isinstance(abstraction.encoder, ContextTable) and Log(data).can_be_listed):
                return cls._of_sample(abstraction, data)
            data = Counts.from_episodes(data)
        items, edges = data.contexts.values, (data.source, data.action, data.target, data.count)
        states = _classify(abstraction, items)
        return cls(items, data.visits, *states, data.actions.values, *edges, is_sample=False)

    @classmethod
    def _of_sample(cls, abstraction: Abstraction, episodes: Episodes) -> "Survey":
        if is_filtered := isinstance(abstraction.encoder, Clones):
            episodes = Log(episodes).sample(SAMPLED_STEPS).episodes or episodes
        rng, episodes = np.random.default_rng(0), episodes.unbroken()
        size = sum(leaf[:1].size for leaf in batches.leaves(episodes.observations))
        n_steps = min(episodes.n_steps, SAMPLED_STEPS, max(SAMPLED_NUMBERS // (2 * size), 100))
        steps = rng.choice(episodes.n_steps, n_steps, replace=False)
        before = steps + np.searchsorted(np.cumsum(episodes.lengths), steps, side="right")
        rows, ends = np.unique(np.concatenate([before, before + 1]), return_inverse=True)
        rows = rows if n_steps else np.arange(min(episodes.n_episodes, SAMPLED_STEPS))
        # In the order of time, every transition would lie on the diagonal.
        order = rng.permutation(len(rows))
        source, target = np.argsort(order)[ends].reshape(2, -1)
        items = batches.take(episodes.observations, rows[order])
        actions, action = episodes.encode_actions()
        edges = source, action[steps], target, np.ones(n_steps)
        if is_filtered:
            beliefs = replace(abstraction, action_bins=None).filter(episodes)[rows[order]]
            states = beliefs.argmax(axis=1), beliefs.max(axis=1)
        else:
            states = _classify(abstraction, items)
        return cls(items, np.ones(len(rows)), *states, actions.values, *edges, is_sample=True)

    @property
    def noun(self) -> str:
        return "observation" if self.is_sample else "context"


def commonest(totals: np.ndarray, number: int) -> np.ndarray:
    """The positions of the largest totals, in order of position."""
    return np.sort(np.argsort(-totals, kind="stable")[:number])


def _classify(abstraction: Abstraction, items: Batch) -> tuple[np.ndarray, np.ndarray]:
    states, confidences, step = [], [], max(CHUNK // abstraction.n_states, 1)
    for begin in range(0, batches.length(items), step):
        proba = abstraction.predict_proba(batches.take(items, slice(begin, begin + step)))
        states.append(proba.argmax(axis=1))
        confidences.append(proba.max(axis=1))
    return np.concatenate(states), np.concatenate(confidences)
