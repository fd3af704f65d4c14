"""The numbered steps of the episodes, and how well the states found explain each of them."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decoders.data.edge_walks import find
from decoders.data.log import Log
from decoders.data.outcomes import Outcomes
from decoders.methods.counting.posterior import Posterior
from decoders.methods.counting.reliability import SAMPLE, Lifts
from decoders.model.evidence import reward_cuts, shrunk
from decoders.support.chunking import chunks
from decoders.support.integers import ranges

# Episodes are judged in runs of about this many steps, whose scratch stays in the cache.
STEPS_AT_ONCE = 250_000
# A context is sure if its doubt would stay under this without any one of its steps.
SURE = 0.1


class Run(NamedTuple):
    """Some episodes, their steps and observations, and where each begins among the steps."""

    episodes: slice
    steps: slice | np.ndarray
    rows: slice | np.ndarray
    offsets: np.ndarray

    def ends(self, by_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From a value for each of the run's observations, those before and after each step."""
        is_left = np.ones(len(by_row), bool)
        is_left[self.offsets[1:] + np.arange(len(self.offsets) - 1)] = False
        return by_row[is_left], by_row[1:][is_left[:-1]]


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

    def transition_lifts(self, found: Posterior, episode_weight: np.ndarray) -> Lifts:
        """How much likelier each step's arrival is than under one state.

        The states are taken as real, since corrupted episodes may be why they are in doubt.
        """
        factor = _lifts(found.flows, found.partition.n_states / 2)
        beliefs, (n_states, n_actions, _) = np.ascontiguousarray(found.beliefs), factor.shape
        # Between sure contexts, the lift is looked up. Two more labels mean unsure and unlogged.
        labels = beliefs.argmax(axis=1)
        doubt = 1 - beliefs[np.arange(len(labels)), labels]
        labels[doubt * factor.max() > SURE * factor.min()] = n_states
        labels = np.append(labels, n_states + 1).astype(np.min_scalar_type(n_states + 1))
        table = np.ones((n_states + 2, n_actions, n_states + 2), np.float32)
        table[:-1, :, :-1], table[:-2, :, :-2] = np.nan, factor

        def lifts_of(run: Run) -> tuple[np.ndarray, np.ndarray]:
            codes, action = self.codes[run.rows], self.action[run.steps]
            source, target = run.ends(labels.take(codes))
            lifts = table.take((source * np.int32(n_actions) + action) * len(table) + target)
            unsure = np.flatnonzero(np.isnan(lifts))
            unsure = unsure[np.argsort(action[unsure], kind="stable")]
            episodes = np.repeat(np.arange(len(run.offsets) - 1), np.diff(run.offsets))
            for group in np.split(unsure, np.flatnonzero(np.diff(action[unsure])) + 1):
                for steps in (group[some] for some in chunks(len(group), 8 * n_states)):
                    rows = steps + episodes[steps]
                    ends = (beliefs.take(codes[end], axis=0).T.copy() for end in (rows, rows + 1))
                    weight = episode_weight[run.episodes][episodes[steps]].astype(np.float32)
                    lifts[steps] = _cavity_lifts(table[:-2, action[steps[0]], :-2], weight, *ends)
            return lifts, run.offsets

        return self._by_run(lifts_of, float(factor.min()))

    def reward_lifts(self, found: Posterior, episode_weight: np.ndarray) -> Lifts:
        """The same for each step's reward, in coarse bins, given the most probable state."""
        rewards, labels = self.episodes.rewards, found.partition.labels
        assert rewards is not None
        cuts = reward_cuts(rewards)
        shape = found.partition.n_states, self.counts.n_actions, len(cuts) + 1
        table = np.zeros(np.prod(shape) + 1)

        def cells_of(run: Run) -> np.ndarray:
            source = run.ends(self.codes[run.rows])[0]
            cell = labels.take(source).astype(np.int32)
            cell = (cell * shape[1] + self.action[run.steps]) * shape[2]
            for cut in cuts:
                cell += rewards[run.steps] > cut
            cell[source < 0] = len(table) - 1  # these say nothing
            return cell

        for run in self._runs:
            weight = np.repeat(episode_weight[run.episodes], np.diff(run.offsets))
            np.add.at(table, cells_of(run), weight)
        factor = np.append(_lifts(table[:-1].reshape(shape), 1), 1).astype(np.float32)
        return self._by_run(
            lambda run: (factor.take(cells_of(run)), run.offsets), float(factor.min())
        )

    def _by_run(
        self, of_run: Callable[[Run], tuple[np.ndarray, np.ndarray]], least: float
    ) -> Lifts:
        return Lifts(map(of_run, self._sample), map(of_run, self._runs), least)

    @cached_property
    def _sample(self) -> list[Run]:
        """Evenly spaced episodes of every run."""
        every, runs = self.episodes.n_episodes // SAMPLE + 1, []
        if every == 1:
            return self._runs
        for run in self._runs:
            episodes = slice(run.episodes.start, run.episodes.stop, every)
            firsts, lengths = self.offsets[episodes], self.episodes.lengths[episodes]
            (episode, step), (owner, row) = ranges(lengths), ranges(lengths + 1)
            rows = firsts[owner] + episodes.start + every * owner + row
            runs.append(Run(episodes, firsts[episode] + step, rows, np.append(0, lengths.cumsum())))
        return runs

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


def _cavity_lifts(
    factor: np.ndarray, weight: np.ndarray, source: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """The mean `factor` (S, S) under the beliefs (S, steps) at the two ends of some steps.

    A step has pulled on those beliefs with its `weight`, and must not be credited for that.
    """
    unmoved = 1 - weight + 1e-6
    source, target = (
        source / (unmoved + weight * (factor @ target)),
        target / (unmoved + weight * (factor.T @ source)),
    )
    return (source * (factor @ target)).sum(axis=0) / (source.sum(axis=0) * target.sum(axis=0))
