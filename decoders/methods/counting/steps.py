"""The numbered steps of the episodes, and how well the states found explain each of them."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decoders.data.edge_walks import find
from decoders.data.log import Log
from decoders.data.outcomes import Outcomes
from decoders.methods.counting.posterior import Posterior
from decoders.model.evidence import reward_cuts, shrunk
from decoders.support.compiled import kernel, over_contexts

# Episodes are judged in runs of about this many steps, so that no score is held for all steps.
STEPS_AT_ONCE = 2_000_000

Lifts = Iterator[tuple[np.ndarray, np.ndarray]]


class Run(NamedTuple):
    """Consecutive episodes, their steps and observations, and where each begins among the steps."""

    episodes: slice
    steps: slice
    rows: slice
    offsets: np.ndarray


class Steps:
    """Episode e has the steps `offsets[e]:offsets[e + 1]`. Step t of it leaves `codes[t + e]`."""

    def __init__(self, log: Log) -> None:
        assert log.episodes is not None
        self.episodes, self.counts, self.action = log.episodes, log.counts, log.action
        self.codes = log.episodes.by_position(log.codes)
        self.offsets = np.append(0, np.cumsum(log.episodes.lengths))

    @cached_property
    def moves(self) -> tuple[np.ndarray, ...]:
        """The episode, context, action and next context of each step that has both contexts."""
        episodes = self.episodes
        source, target = (
            np.delete(self.codes, episodes.last_rows),
            np.delete(self.codes, episodes.first_rows),
        )
        episode = np.repeat(np.arange(episodes.n_episodes, dtype=np.int32), episodes.lengths)
        known = slice(None) if episodes.unlogged is None else (source >= 0) & (target >= 0)
        return tuple(column[known] for column in (episode, source, self.action, target))

    @cached_property
    def edge(self) -> np.ndarray:
        """The edge of the counts that each of `moves` belongs to."""
        return find(self.counts.edges, *self.moves[1:])

    def edge_weights(self, episode_weight: np.ndarray) -> np.ndarray:
        """Each edge's count, with every step weighted as its episode is."""
        return np.bincount(self.edge, episode_weight[self.moves[0]], len(self.counts.count))

    def outcomes_of(self, keep: np.ndarray) -> Outcomes:
        """The rewards and terminations of the episodes whose flag is set."""
        episodes, kept = self.episodes, np.repeat(keep, self.episodes.lengths)
        source = np.delete(self.codes, episodes.last_rows)
        source = source[kept := kept & (source >= 0)]
        rewards = None if episodes.rewards is None else episodes.rewards[kept]
        return Outcomes.tally(source, self.action[kept], rewards, episodes.step_ends_episode[kept])

    def log_odds(self, labels: np.ndarray, sound: np.ndarray) -> np.ndarray:
        """That each episode follows the model of the other `sound` ones, and is not noise."""
        episode, source, action, target = self.moves
        shape = len(sound), labels.max() + 1, self.counts.n_actions, labels.max() + 1
        cells = np.ravel_multi_index((episode, labels[source], action, labels[target]), shape)
        own = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
        others = np.tensordot(sound, own, 1) - sound[:, None, None, None] * own + 1
        arrivals = others.sum(axis=(1, 2), keepdims=True)
        lift = others / others.sum(axis=3, keepdims=True) * arrivals.sum(axis=3, keepdims=True)
        return (own * np.log(lift / arrivals)).sum(axis=(1, 2, 3))

    def transition_lifts(self, found: Posterior, episode_weight: np.ndarray) -> tuple[Lifts, float]:
        """How much likelier each step's arrival is than under one state, and the least possible.

        The states are taken as real, since corrupted episodes may be why they are in doubt.
        """
        factor = _lifts(found.flows, found.partition.n_states / 2)

        def lifts_of(run: Run) -> tuple[np.ndarray, np.ndarray]:
            lifts = np.empty(run.offsets[-1], np.float32)
            steps = self.codes[run.rows], self.action[run.steps], episode_weight[run.episodes]
            arguments = run.offsets, *steps, found.beliefs, factor, lifts
            over_contexts(_transition_lifts, run.offsets, *arguments)
            return lifts, run.offsets

        return map(lifts_of, self._runs), float(factor.min())

    def reward_lifts(self, found: Posterior, episode_weight: np.ndarray) -> tuple[Lifts, float]:
        """The same for each step's reward, in coarse bins, given the most probable state."""
        rewards, labels = self.episodes.rewards, found.partition.labels
        assert rewards is not None
        cuts = reward_cuts(rewards)
        shape = found.partition.n_states, self.counts.n_actions, len(cuts) + 1
        table, cells = np.zeros(np.prod(shape) + 1), []
        for run in self._runs:
            last_rows = run.offsets[1:] + np.arange(len(run.offsets) - 1)
            source = np.delete(self.codes[run.rows], last_rows)
            cell = labels[source].astype(np.int32)
            cell = (cell * shape[1] + self.action[run.steps]) * shape[2]
            for cut in cuts:
                cell += rewards[run.steps] > cut
            cell[source < 0] = len(table) - 1  # these say nothing
            _add_by_episode(run.offsets, episode_weight[run.episodes], cell, table)
            cells.append((cell.astype(np.min_scalar_type(len(table))), run.offsets))
        factor = np.append(_lifts(table[:-1].reshape(shape), 1), 1).astype(np.float32)
        return ((factor[cell], offsets) for cell, offsets in cells), float(factor.min())

    @cached_property
    def _runs(self) -> list[Run]:
        offsets = self.offsets
        firsts = np.searchsorted(offsets, np.arange(0, offsets[-1], STEPS_AT_ONCE))
        return [
            Run(
                episodes=slice(begin, end),
                steps=slice(offsets[begin], offsets[end]),
                rows=slice(offsets[begin] + begin, offsets[end] + end),
                offsets=offsets[begin : end + 1] - offsets[begin],
            )
            for begin, end in pairwise(np.union1d(firsts, len(offsets) - 1))
        ]


def _lifts(counts: np.ndarray, strength: float) -> np.ndarray:
    """How much likelier a state and an action make each result. A rare pair says little."""
    usual = shrunk(counts.sum(axis=(0, 1)), np.array(1 / counts.shape[2]), 1)
    return shrunk(counts, usual, strength) / usual


@kernel
def _add_by_episode(
    offsets: np.ndarray, weight: np.ndarray, cell: np.ndarray, table: np.ndarray
) -> None:
    for episode in range(len(weight)):
        for step in range(offsets[episode], offsets[episode + 1]):
            table[cell[step]] += weight[episode]


@kernel
def _transition_lifts(
    begin: int,
    end: int,
    offsets: np.ndarray,
    codes: np.ndarray,
    action: np.ndarray,
    episode_weight: np.ndarray,
    beliefs: np.ndarray,
    factor: np.ndarray,
    lifts: np.ndarray,
) -> None:
    """A step has pulled on the beliefs at its two ends, and must not be credited for that."""
    n_states = beliefs.shape[1]
    source, target = np.empty(n_states), np.empty(n_states)
    first = offsets[begin] + begin
    proba = np.empty((offsets[end] + end - first, n_states), np.float32)
    for row in range(len(proba)):  # without branches, the processor waits for many at once
        for s in range(n_states):
            proba[row, s] = beliefs[codes[first + row], s]
    for episode in range(begin, end):
        weight = episode_weight[episode]
        for step in range(offsets[episode], offsets[episode + 1]):
            x, a, y = step + episode - first, action[step], step + episode - first + 1
            if codes[first + x] < 0 or codes[first + y] < 0:
                lifts[step] = 1
                continue
            for s in range(n_states):
                source[s] = target[s] = 1 - weight + 1e-6
            for s in range(n_states):
                if proba[x, s] > 1e-6:
                    for t in range(n_states):
                        source[s] += weight * factor[s, a, t] * proba[y, t]
                        target[t] += weight * factor[s, a, t] * proba[x, s]
            lift = source_total = target_total = 0.0
            for t in range(n_states):
                target[t] = proba[y, t] / target[t]
                target_total += target[t]
            for s in range(n_states):
                if proba[x, s] > 1e-6:
                    belief = proba[x, s] / source[s]
                    source_total += belief
                    for t in range(n_states):
                        lift += belief * factor[s, a, t] * target[t]
            lifts[step] = lift / (source_total * target_total)
