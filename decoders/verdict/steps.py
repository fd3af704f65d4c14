"""A bounded sample of a log's steps, with the states that an answer gives them."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import UNKNOWN, Episodes
from decoders.data.holding_out import N_FOLDS
from decoders.data.log import Log
from decoders.encoders.base import Encoder
from decoders.encoders.table import ContextTable
from decoders.model.evidence import reward_levels
from decoders.model.tallies import tally
from decoders.support.chunking import chunks
from decoders.support.integers import ranges
from decoders.verdict.gains import joint

MOST_STEPS = 100_000
# Vectors cost more, so their sample follows the number of states, within bounds.
VECTORS_A_STATE, FEWEST_VECTORS, MOST_VECTORS = 1_000, 8_000, 20_000
FEWEST_CONTEXTS = 2_000  # a sample keeps so many, and then thins their steps
FEWEST_PIECES = 100  # of episodes in a sample, each as long as can be, to hold a cue and its effect


class Memory(NamedTuple):
    """States that depend on the past: their number, and a filter of episodes."""

    n_states: int
    filter: Callable[[Episodes], np.ndarray]


class Past(NamedTuple):
    """What came before each step. Where the log does not say, an earlier step is the step itself.

    Attributes:
        before, long_before, first: The items of the two observations before the step's own, and of
            its run's first.
        action: The previous action plus 1, or 0 if there is none.
        position: Where the step is in the log.
    """

    before: np.ndarray
    long_before: np.ndarray
    first: np.ndarray
    action: np.ndarray
    position: np.ndarray


class Items(NamedTuple):
    """The observations that the sampled steps touch.

    Attributes:
        rows: Where each is among the log's observations.
        context: Its number in the log's counts, or None if observations never repeat.
        state, doubt: Its most probable state, and the probability of all the others.
        symbol: Its most probable state without memory, which is what a step must predict.
        share: The mean probability of each symbol, over the items that the steps lead to.
        beliefs, emitted: Give the probabilities of the states, and of the symbols, for some items.
    """

    rows: np.ndarray
    context: np.ndarray | None
    state: np.ndarray
    doubt: np.ndarray
    symbol: np.ndarray
    share: np.ndarray
    n_states: int
    beliefs: Callable[[np.ndarray], np.ndarray]
    emitted: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Steps:
    """One entry a step.

    Attributes:
        now, after: The items before and after the step. `after` is UNKNOWN if it was not logged.
        outcome: Twice the level of the reward, plus 1 if the episode terminated.
        unit, fold: As in `Folds`.
        past: None for counts.
    """

    items: Items
    now: np.ndarray
    action: np.ndarray
    after: np.ndarray
    outcome: np.ndarray
    unit: np.ndarray
    fold: np.ndarray
    past: Past | None

    @classmethod
    def of(
        cls, log: Log, encoder: Encoder, memory: Memory | None = None, fewest: int = FEWEST_VECTORS
    ) -> "Steps":
        rng = np.random.default_rng(0)
        if log.episodes is None:
            return _of_counts(log.counts, encoder, rng)
        return _of_episodes(log, log.episodes, encoder, memory, fewest, rng)

    def __len__(self) -> int:
        return len(self.now)

    def select(self, keep: np.ndarray) -> "Steps":
        columns: Any = {f.name: getattr(self, f.name)[keep] for f in fields(self)[1:-1]}
        return replace(self, **columns, past=self.past and Past(*(c[keep] for c in self.past)))

    @cached_property
    def moves(self) -> "Steps":
        """The steps whose next observation was logged. Only these have a `next_state`."""
        return self if np.all(self.after != UNKNOWN) else self.select(self.after != UNKNOWN)

    @property
    def n_states(self) -> int:
        return self.items.n_states

    @cached_property
    def n_actions(self) -> int:
        earlier = 0 if self.past is None else self.past.action.max(initial=0)
        return int(max(self.action.max(initial=0) + 1, earlier))

    @cached_property
    def state(self) -> np.ndarray:
        return self.items.state[self.now]

    @cached_property
    def next_state(self) -> np.ndarray:
        return self.items.state[self.after]

    @cached_property
    def pair(self) -> np.ndarray:
        return joint(self.state, self.action)

    @cached_property
    def flows(self) -> np.ndarray:
        """The counts between states, as (S, A, S)."""
        shape = self.n_states, self.n_actions, self.n_states
        return tally(shape, self.moves.state, self.moves.action, self.moves.next_state)

    @property
    def doubt(self) -> float:
        """The share of the steps' labels that the probabilities themselves expect to be wrong."""
        return float(self.items.doubt[self.now].mean())


def _items(
    observations: Batch,
    rows: np.ndarray,
    context: np.ndarray | None,
    after: np.ndarray,
    encoder: Encoder,
    tracked: np.ndarray | None = None,
) -> Items:
    def emitted(items: np.ndarray) -> np.ndarray:
        return encoder.predict_proba(batches.take(observations, rows[items]))

    asked = spread = np.arange(len(rows))
    if context is not None:  # each context is asked about once
        _, asked, spread = np.unique(context, return_index=True, return_inverse=True)
    state, doubt = np.empty(len(asked), np.int64), np.empty(len(asked))
    arrivals = np.bincount(spread[after[after != UNKNOWN]], minlength=len(asked))
    share, width = np.zeros(encoder.n_states), sum(p[:1].size for p in batches.leaves(observations))
    for part in chunks(len(asked), max(len(share), width)):
        proba = emitted(asked[part])
        state[part], doubt[part] = proba.argmax(axis=1), 1 - proba.max(axis=1)
        share += arrivals[part] @ proba / max(arrivals.sum(), 1)
    state = state[spread]
    items = Items(rows, context, state, doubt[spread], state, share, len(share), emitted, emitted)
    if tracked is None:
        return items
    return items._replace(
        state=tracked.argmax(axis=1)[rows],
        doubt=1 - tracked.max(axis=1)[rows].astype(float),
        n_states=tracked.shape[1],
        beliefs=lambda some: tracked[rows[some]],
    )


def _sampled_contexts(counts: Counts) -> np.ndarray:
    """Flags for a share of the contexts. Taking all steps of few contexts keeps their repeats."""
    one_in = min(counts.visits.sum() / MOST_STEPS, counts.n_contexts / FEWEST_CONTEXTS)
    return np.random.default_rng(0).random(counts.n_contexts) * one_in < 1


def _of_episodes(
    log: Log,
    episodes: Episodes,
    encoder: Encoder,
    memory: Memory | None,
    fewest: int,
    rng: np.random.Generator,
) -> Steps:
    last_rows, is_logged, chosen = episodes.last_rows, episodes.is_logged, episodes.is_logged
    most = min(max(VECTORS_A_STATE * (memory or encoder).n_states, fewest), MOST_VECTORS)
    if is_counted := log.repeats and (not log.is_sparse or type(encoder) is ContextTable):
        most, chosen = MOST_STEPS, np.zeros(len(is_logged), bool)
        chosen[is_logged] = _sampled_contexts(log.counts)[log.codes]
    chosen[last_rows] = False
    now = np.flatnonzero(chosen)
    if len(now) > most:
        run = np.searchsorted(last_rows, now)
        part = (np.arange(len(now)) - np.searchsorted(run, run)) // (most // FEWEST_PIECES)
        piece = np.cumsum(np.diff(run, prepend=0) + (np.diff(part, prepend=0) > 0) > 0)
        order = rng.permutation(piece[-1] + 1)
        now = now[np.isin(piece, order[np.bincount(piece)[order].cumsum() <= most])]
    run = np.searchsorted(last_rows, now)
    first, step = episodes.first_rows[run], now - run
    earlier = np.maximum(now - 1, first), np.maximum(now - 2, first), first
    wanted = [now, *(np.where(is_logged[at], at, now) for at in (now + 1, *earlier))]
    positions, item = np.unique(wanted, return_inverse=True)
    here, after, before, long_before, start = item.reshape(len(wanted), -1)
    rows = positions if episodes.unlogged is None else (np.cumsum(is_logged) - 1)[positions]
    tracked = None if memory is None else memory.filter(episodes)
    context = log.codes[rows] if is_counted else None
    after = np.where(is_logged[now + 1], after, UNKNOWN)
    items = _items(episodes.observations, rows, context, after, encoder, tracked)

    action, has_past = log.action, before != here
    previous = np.where(has_past, action[step - has_past] + 1, 0).astype(np.int64)
    level = 0 if episodes.rewards is None else reward_levels(episodes.rewards[step])
    ended = episodes.has_terminated[run] & (now + 1 == last_rows[run])
    stretch = log.folds.at(now)
    return Steps(
        items,
        here,
        action[step].astype(np.int64),
        after,
        2 * level + ended,
        log.folds.unit[stretch],
        log.folds.fold[stretch],
        Past(before, long_before, start, previous, now),
    )


def _of_counts(counts: Counts, encoder: Encoder, rng: np.random.Generator) -> Steps:
    """Counts keep only each pair's totals, so those are dealt out to its steps at random."""
    is_sampled = _sampled_contexts(counts)
    edges = counts.edges.of(sampled := np.flatnonzero(is_sampled))
    pair = sampled[edges.owner] * counts.n_actions + edges.action
    target, count = edges.neighbour, edges.weight
    if (outcomes := counts.outcomes) is not None:  # the other steps of a pair led nowhere
        outcomes = outcomes.select(is_sampled[outcomes.context])
        pairs = outcomes.context.astype(np.int64) * counts.n_actions + outcomes.action
        rest = outcomes.steps - np.bincount(np.searchsorted(pairs, pair), count, len(pairs))
        pair, target = np.append(pair, pairs), np.append(target, np.full(len(pairs), UNKNOWN))
        count = np.append(count, rest.astype(np.int64))
    kept = np.repeat(
        np.arange(len(count)), rng.binomial(count, min(MOST_STEPS / max(count.sum(), 1), 1))
    )
    pair, target = pair[kept], target[kept]
    outcome = np.zeros(len(pair), np.int64)
    if outcomes is not None:
        row, order = np.searchsorted(pairs, pair), np.lexsort((rng.random(len(pair)), pair))
        sizes, rank = np.bincount(row, minlength=len(pairs)), np.empty(len(pair), np.int64)
        rank[order] = ranges(sizes)[1]
        least, most = outcomes.reward_range or (0, 0)
        paid = (outcomes.reward_sum - least * outcomes.steps) / ((most - least) or 1)
        steps = outcomes.steps.astype(np.int64)
        for weight, total in (1, outcomes.ended), (2, paid):
            hits = np.clip(np.round(total), 0, steps).astype(np.int64)
            outcome += weight * (rank < rng.hypergeometric(hits, steps - hits, sizes)[row])
    context, action = np.divmod(pair, counts.n_actions)
    rows, item = np.unique(
        [context, np.where(target == UNKNOWN, context, target)], return_inverse=True
    )
    now, after = item.reshape(2, -1)
    after, unit = np.where(target == UNKNOWN, UNKNOWN, after), rng.permutation(len(now))
    items = _items(counts.contexts.values, rows, rows, after, encoder)
    return Steps(items, now, action, after, outcome, unit, unit % N_FOLDS, None)
