"""A bounded sample of a log's steps, with the states that a map gives them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from decoders.abstraction.diagnostics.gains import joint
from decoders.abstraction.state_maps import Classifier
from decoders.data import batches
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.vocabulary import Vocabulary

MOST_STEPS = 100_000
# Vectors cost more, so their sample follows the number of states, within bounds.
VECTORS_A_STATE, FEWEST_VECTORS, MOST_VECTORS = 1_000, 5_000, 20_000
FEWEST_CONTEXTS = 2_000  # a sample keeps so many, and then thins their steps
REWARD_LEVELS = 8
FEWEST_STRETCHES = 20


class Contexts(NamedTuple):
    """The distinct observations of the whole log, and how often each was seen."""

    vocabulary: Vocabulary
    visits: np.ndarray

    def sampled(self, ids: np.ndarray) -> np.ndarray:
        """Flags for a share of the ids. Taking all steps of few contexts keeps their repeats."""
        one_in = min(self.visits.sum() / MOST_STEPS, len(self.visits) / FEWEST_CONTEXTS)
        if one_in <= 1:
            return np.ones(len(ids), bool)
        scrambled = ids.astype(np.uint32)
        scrambled *= np.uint32(2_654_435_761)
        return scrambled < np.uint32(2**32 / one_in - 1)


class Past(NamedTuple):
    """What came before each step. At an episode's start, an earlier step is the step itself.

    Attributes:
        rows: The sampled observations, as rows of the episodes.
        states: Their states.
        now, before, long_before, first: Where in `rows` each step's own observation is, the two
            before it, and its episode's first.
        action: The previous action plus 1, or 0 at an episode's start.
        stretch: The episode, or the part of a long one.
    """

    rows: np.ndarray
    states: np.ndarray
    now: np.ndarray
    before: np.ndarray
    long_before: np.ndarray
    first: np.ndarray
    action: np.ndarray
    stretch: np.ndarray


@dataclass(frozen=True, eq=False)
class Steps:
    """One entry a step. Contexts are None if observations never repeat, and `past` for counts."""

    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    ended: np.ndarray
    context: np.ndarray | None = None
    next_context: np.ndarray | None = None
    first_context: np.ndarray | None = None
    past: Past | None = None

    @classmethod
    def of(
        cls, data: Episodes | Counts, classifier: Classifier, contexts: Contexts | None
    ) -> "Steps":
        rng = np.random.default_rng(0)
        if isinstance(data, Episodes):
            return _of_episodes(data, classifier, contexts, rng)
        assert contexts is not None
        return _of_counts(data, classifier, contexts, rng)

    def __len__(self) -> int:
        return len(self.state)

    @cached_property
    def pair(self) -> np.ndarray:
        return joint(self.state, self.action)

    @cached_property
    def flows(self) -> np.ndarray:
        """The counts between states, as (S, A, S) up to the last state and action seen."""
        seen = [self.state, self.next_state] + ([] if self.past is None else [self.past.states])
        size = max(int(states.max()) for states in seen) + 1
        n_actions = int(
            max(self.action.max() + 1, 0 if self.past is None else self.past.action.max())
        )
        cells = (self.state * n_actions + self.action) * size + self.next_state
        return np.bincount(cells, minlength=size**2 * n_actions).reshape(size, n_actions, size)

    @cached_property
    def outcome(self) -> np.ndarray:
        return outcome_levels(self.reward, self.ended)


def outcome_levels(reward: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """The level of the reward, and whether the episode ended, as one number."""
    borders = np.unique(reward)
    if len(borders) > REWARD_LEVELS:
        borders = np.quantile(reward, [0.25, 0.5, 0.75], method="lower")
    # A value on a border has a level of its own, so that a sparse reward stays apart from 0.
    level = np.searchsorted(borders, reward) + np.searchsorted(borders, reward, "right")
    return 2 * level + ended


def _of_episodes(
    episodes: Episodes, classifier: Classifier, contexts: Contexts | None, rng: np.random.Generator
) -> Steps:
    observations, last_rows = episodes.observations, episodes.last_rows
    are_ids = batches.leaves(observations)[0] is observations and observations.dtype.kind == "i"
    numbers = None
    if contexts is None:
        chosen = np.ones(last_rows[-1] + 1, bool)
    elif are_ids and observations.ndim == 1:  # which spares looking them all up
        chosen = contexts.sampled(observations)
    else:
        chosen = contexts.sampled(numbers := contexts.vocabulary.lookup(observations))
    chosen[last_rows] = False
    now = np.flatnonzero(chosen)
    most = min(max(VECTORS_A_STATE * classifier.n_states, FEWEST_VECTORS), MOST_VECTORS)
    if len(now) > (most := most if contexts is None else MOST_STEPS):
        # Runs of steps, whose neighbours need no prediction of their own.
        runs = rng.choice(len(now) // 50, most // 50, replace=False)
        now = now[(50 * np.sort(runs)[:, None] + np.arange(50)).ravel()]

    episode = np.searchsorted(last_rows, now)
    first, step = episodes.first_rows[episode], now - episode
    wanted = [now, now + 1, np.maximum(now - 1, first), np.maximum(now - 2, first), first]
    rows = _distinct(wanted, len(chosen))
    place = np.empty(len(chosen), np.int32)  # untouched entries take no memory
    place[rows] = np.arange(len(rows))
    here, after, before, long_before, start = (place[row] for row in wanted)

    seen: dict[str, Any] = {}
    if contexts is None:
        whole = len(rows) == len(chosen)
        states = classifier.predict(observations if whole else batches.take(observations, rows))
    else:
        vocabulary = contexts.vocabulary
        context = vocabulary.lookup(observations[rows]) if numbers is None else numbers[rows]
        states = _states_of(context, vocabulary, classifier)
        seen = {
            "context": context[here],
            "next_context": context[after],
            "first_context": context[start],
        }

    action = previous = np.zeros(len(now), np.int64)
    if episodes.actions is not None:
        both = batches.take(episodes.actions, np.concatenate([step, step - (now > first)]))
        action, previous = Vocabulary.encode(both)[1].reshape(2, -1)
    stretch = joint(episode, (now - first) // max(episodes.n_steps // FEWEST_STRETCHES, 1))
    past = Past(
        rows, states, here, before, long_before, start, (previous + 1) * (now > first), stretch
    )
    reward = np.zeros(len(now)) if episodes.rewards is None else episodes.rewards[step] * 1.0
    ended = episodes.has_terminated[episode] & (now + 1 == last_rows[episode])
    return Steps(states[here], action, states[after], reward, ended, **seen, past=past)


def _distinct(columns: list[np.ndarray], size: int) -> np.ndarray:
    occurs = np.zeros(size, bool)
    for column in columns:
        occurs[column] = True
    return np.flatnonzero(occurs)


def _states_of(context: np.ndarray, vocabulary: Vocabulary, classifier: Classifier) -> np.ndarray:
    distinct, states = _distinct([context], len(vocabulary)), np.empty(len(vocabulary), np.int64)
    states[distinct] = classifier.predict(batches.take(vocabulary.values, distinct))
    return states[context]


def _of_counts(
    counts: Counts, classifier: Classifier, contexts: Contexts, rng: np.random.Generator
) -> Steps:
    edges = np.flatnonzero(
        np.repeat(contexts.sampled(np.arange(counts.n_contexts)), np.diff(counts.offsets))
    )
    kept = min(MOST_STEPS / max(counts.count[edges].sum(), 1), 1)
    edges = np.repeat(edges, rng.binomial(counts.count[edges], kept))
    context = np.searchsorted(counts.offsets, edges, side="right") - 1
    action, target = counts.action[edges].astype(np.int64), counts.target[edges]
    state, next_state = _states_of(
        np.stack([context, target]).ravel(), counts.contexts, classifier
    ).reshape(2, -1)

    # Counts keep only each pair's totals, so deal those out to its steps as least and most.
    paid = ended = np.zeros(len(edges), bool)
    if (outcomes := counts.outcomes) is not None and len(edges):
        pairs, begins, pair, sizes = np.unique(
            context * counts.n_actions + action,
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        row = np.searchsorted(
            outcomes.context.astype(np.int64) * counts.n_actions + outcomes.action, pairs
        )
        steps = outcomes.steps[row].astype(np.int64)

        def dealt(total: np.ndarray) -> np.ndarray:
            hits = np.clip(np.round(total), 0, steps).astype(np.int64)
            drawn = rng.hypergeometric(hits, steps - hits, np.minimum(sizes, steps))
            return np.arange(len(edges)) - begins[pair] < drawn[pair]

        ended = dealt(outcomes.ended[row])
        if outcomes.reward_range is not None:
            least, most = outcomes.reward_range
            paid = dealt((outcomes.reward_sum[row] - least * steps) / ((most - least) or 1))
    return Steps(state, action, next_state, paid * 1.0, ended, context, target)
