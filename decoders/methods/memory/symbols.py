"""The symbols that states with memory emit: the states of single observations, or parts of them.

Two cues may lead to the same next step and differ only much later. A decoder of single steps
merges them, so they must be parted again before they can be remembered.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from decoders.data import batches
from decoders.data.episodes import UNKNOWN
from decoders.data.log import Log
from decoders.data.vectors import Layout
from decoders.encoders.base import Encoder
from decoders.encoders.cells import Cells, Projection
from decoders.encoders.grouped import grouped
from decoders.encoders.table import ContextTable
from decoders.methods.memory.chain import Scored, Sequences
from decoders.methods.memory.coarsening import alike
from decoders.model.tallies import tally
from decoders.support.kmeans import k_means, nearest
from decoders.support.whitening import Whitening
from decoders.verdict.cues import FEW_IDS, FEWEST_VISITS, Cue, gains
from decoders.verdict.gains import joint
from decoders.verdict.score import score_of

MOST_LOOKS = 256  # ids of one state that are compared
CELLS, MOST_COMPONENTS = 8, 64  # into which each state of vectors is cut, and in what space
LEAST_MOVED = 0.01  # of the observations, for which the search is repeated
MOST_WITNESSES = 8  # states whose steps tell looks apart


class Symbols(NamedTuple):
    """An encoder of symbols, the state that each came from, and partitions to search from."""

    encoder: Encoder
    source: np.ndarray
    starts: list[np.ndarray]


def symbols_of(base: Encoder, log: Log, most: int, rng: np.random.Generator) -> Symbols:
    """Split each state whose looks, its ids or its cells, predict different things later on.

    Each id is a symbol if they are few, or if they number at most `most` and predict better apart.
    """
    state = base.predict(log.observations)
    if isinstance(base, ContextTable):
        return _of_ids(base, log, state, most)
    source = np.arange(base.n_states)
    if projection := _projection(log):
        points, look, centres = projection(log.observations), np.empty_like(state), []
        for own in (np.flatnonzero(state == s) for s in np.unique(state)):
            centres.append(k_means(points[own], CELLS, rng))
            look[own] = sum(len(c) for c in centres[:-1]) + nearest(points[own], centres[-1])
        owner = np.repeat(np.unique(state), [len(c) for c in centres])
        label = _labels(log, state, base.n_states, look, owner)
        source = _sources(label, owner, base.n_states)
        if (cut := np.isin(owner, owner[label != owner])).any():
            base = Cells(base, projection, np.vstack(centres)[cut], owner[cut], label[cut])
    return Symbols(base, source, [np.arange(len(source))])


def relabelled(symbols: Encoder, log: Log, found: Scored) -> Encoder | None:
    """The table with each id moved to the usual symbol of its states, or None if few would move.

    States with memory tell far more of an id than the single steps did that first placed it.
    """
    if not isinstance(symbols, ContextTable) or len(symbols.visits) <= FEW_IDS:
        return None
    assert log.episodes is not None
    usual = found.chain.emitted.argmax(axis=0)[found.states[log.episodes.is_logged]]
    votes = tally(symbols.posterior.shape, symbols.contexts.lookup(log.observations), usual)
    moves = votes.any(axis=1) & (votes.argmax(axis=1) != symbols.posterior.argmax(axis=1))
    if votes[moves].sum() < LEAST_MOVED * votes.sum():
        return None
    posterior = np.where(
        moves[:, None], votes / votes.sum(axis=1, keepdims=True).clip(1), symbols.posterior
    )
    return replace(symbols, posterior=posterior.astype(np.float32))


def _of_ids(base: ContextTable, log: Log, state: np.ndarray, most: int) -> Symbols:
    size, owner = base.n_states, base.posterior.argmax(axis=1)
    order = np.lexsort((-base.visits, owner))
    rank = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
    common = order[(base.visits[order] >= FEWEST_VISITS) & (rank < MOST_LOOKS)]
    number, owner = np.full(len(owner) + 1, UNKNOWN), owner[common]
    number[common] = np.arange(len(common))
    label = cued = _labels(log, state, size, number[base.contexts.lookup(log.observations)], owner)
    is_few = len(owner) <= FEW_IDS
    if is_few or (len(owner) <= most and score_of(log, base).outcome == "table is better"):
        label = _numbered(owner, np.arange(len(owner)), size)
    source = _sources(label, owner, size)
    # A few ids may also be looks of fewer states or, without actions, letters that states share.
    merged = _sources(label, cued, size) * (len(log.actions) > 1)
    starts = [np.arange(len(source))] + [merged] * (is_few and len(set(merged)) < len(merged))
    if len(source) == size:
        return Symbols(base, source, starts)
    # Ids that were too rare to compare, and new ones, may be any part of their state.
    shares = tally((size, len(source)), owner, label, weights=base.visits[common])
    shares += 1e-9 * np.eye(*shares.shape)
    table = grouped(base, shares / shares.sum(axis=1, keepdims=True))
    assert isinstance(table, ContextTable)
    table.posterior[common] = np.eye(len(source), dtype=np.float32)[label]
    return Symbols(table, source, starts)


def _labels(
    log: Log, state: np.ndarray, n_states: int, look: np.ndarray, owner: np.ndarray
) -> np.ndarray:
    """A symbol for each look. Looks of one state share it unless they are different cues.

    Args:
        state, look: For each observation. A look may be UNKNOWN.
        owner: The state of each look.
    """
    assert log.episodes is not None
    data, look = Sequences.of(log, state, n_states), log.episodes.by_position(look)
    steps, part = data.steps(data.runs.row), np.zeros(len(owner), int)
    cues = [
        Cue("", positions, look[positions] + 1)
        for s in np.flatnonzero(np.bincount(owner) > 1)
        for shown in [np.flatnonzero((data.runs.row == s) & (look != UNKNOWN))]
        for positions in (shown, shown[data.first[shown] == shown])
        if len(positions)
    ]
    for cue in compress(cues, [gain.size for gain in gains(cues, steps)]):
        # The steps after one sight resemble each other whatever it showed, so one a state counts.
        sight = cue.latest(steps.now, steps.first)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(sight))
        rows = np.sort(rows[np.unique(joint(sight[rows], steps.state[rows]), True)[1]])
        by_state = gains([cue], steps.select(rows))[0].by_state
        witnesses = np.argsort(-by_state)[: min(np.count_nonzero(by_state), MOST_WITNESSES)]
        told = steps.select(rows := rows[np.isin(steps.state[rows], witnesses)])
        looks, row = np.unique(cue.values[sight[rows] - 1] - 1, return_inverse=True)
        if len(looks) > 1:
            _, example, cell = np.unique(joint(told.given, told.target), True, True)
            finer = np.zeros_like(part)
            finer[looks] = alike(tally((len(looks), len(example)), row, cell), told.given[example])
            part = np.unique(joint(part, finer), return_inverse=True)[1]
    return _numbered(owner, part, n_states)


def _sources(label: np.ndarray, owner: np.ndarray, n_states: int) -> np.ndarray:
    """For each symbol, the owner of its looks. One without looks is a whole state."""
    source = np.arange(max(label.max(initial=0) + 1, n_states))
    source[label] = owner
    return source


def _numbered(owner: np.ndarray, part: np.ndarray, n_states: int) -> np.ndarray:
    """A label for each part of a state. The first part keeps the state's own number."""
    _, first, index = np.unique(joint(owner, part), return_index=True, return_inverse=True)
    is_new = np.diff(owner[first], prepend=UNKNOWN) == 0
    return np.where(is_new, n_states - 1 + is_new.cumsum(), owner[first])[index]


def _projection(log: Log) -> Projection | None:
    """None for observations that only a user's encoder or map can read."""
    observations = log.observations
    with suppress(ValueError):
        layout = Layout.of(observations)
        whitening = Whitening.fit(
            lambda rows: layout.vectors(batches.take(observations, rows)),
            batches.length(observations),
            MOST_COMPONENTS,
        )
        if len(whitening.spread):
            return Projection(layout, whitening.mean, whitening.basis)
    return None
