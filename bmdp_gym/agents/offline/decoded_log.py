"""Logged steps, counted by context and by state."""

from dataclasses import dataclass
from functools import cached_property
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bmdp_gym.agents.offline.context_states import ContextStates
from decoders import Counts, Episodes
from decoders.data import batches
from decoders.data.action_bins import nearest_bin
from decoders.data.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def live_visits(counts: Counts) -> np.ndarray:
    """How often each context was observed with the episode going on."""
    visits = counts.visits.astype(float)
    if (endings := counts.endings) is not None:
        visits[endings.context] -= endings.steps
    return visits


@dataclass(frozen=True, eq=False)
class NumberedSteps:
    """Episodes, with a number for each observation and action.

    Observations that do not `repeat` are each a context of their own. The flags `kept`, for
    steps, and `kept_starts`, for episodes, make a part of a log.
    """

    episodes: Episodes
    repeat: bool
    binned: bool
    contexts: Vocabulary
    context: np.ndarray
    actions: Vocabulary
    action: np.ndarray
    kept: np.ndarray | EllipsisType = ...
    kept_starts: np.ndarray | EllipsisType = ...

    @classmethod
    def of(cls, episodes: Episodes, repeat: bool, binned: bool) -> "NumberedSteps":
        if repeat:
            contexts, context = Vocabulary.encode(episodes.observations)
        else:
            contexts = Vocabulary(episodes.observations)
            context = np.arange(len(contexts))
        return cls(episodes, repeat, binned, contexts, context, *episodes.encode_actions())

    def action_numbers(self, taken: list[Any]) -> np.ndarray:
        """The number of each action, or of its bin; UNSEEN for one that the source lacks."""
        if self.binned:
            return nearest_bin(np.asarray(taken), self.actions.values)
        return self.actions.lookup(taken)

    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The context, the action and the next context of each step that is kept."""
        source, target = self.episodes.before_and_after(self.context)
        return source[self.kept], self.action[self.kept], target[self.kept]

    def counts(self) -> Counts:
        episodes = self.episodes
        return Counts.from_steps(
            self.contexts,
            self.actions,
            *self.columns(),
            self.context[episodes.first_rows][self.kept_starts],
            None if episodes.rewards is None else episodes.rewards[self.kept],
            episodes.step_ends_episode[self.kept],
        )


class Logger(NamedTuple):
    """How the logging policy chooses, on scales from 0 to 1.

    Attributes:
        decisiveness: From uniform actions to always the same one in a context.
        discernment: From choosing by the state alone to the same.
    """

    decisiveness: float
    discernment: float


def agreement(counts: np.ndarray, row: np.ndarray, weights: np.ndarray) -> float:
    """The chance that two steps of a row have the same action, averaged over rows by weight."""
    totals = np.bincount(row, counts, len(weights))
    same = np.bincount(row, counts * (counts - 1), len(weights))
    return float(weights @ (same / np.maximum(totals * (totals - 1), 1)) / max(weights.sum(), 1))


@dataclass(frozen=True, eq=False)
class DecodedLog:
    """Counts, and the state of each context. `steps` is None if the source was only counted.

    A pair is a state and an action, numbered s·A + a. A cell is a context and an action that the
    log has. The states include the one for unknown contexts.
    """

    counts: Counts
    labels: ContextStates
    steps: NumberedSteps | None

    @property
    def states(self) -> np.ndarray:
        return self.labels.states

    @property
    def n_states(self) -> int:
        return self.labels.state_map.n_states + 1

    @property
    def actions(self) -> list[Any]:
        return batches.rows(self.counts.actions.values, keep_arrays=True)

    @property
    def repeats(self) -> bool:
        return self.steps is None or self.steps.repeat

    @property
    def numbered(self) -> NumberedSteps:
        """`steps`, for callers that have ruled out counts."""
        assert self.steps is not None
        return self.steps

    @cached_property
    def logger(self) -> Logger:
        steps = np.bincount(self.cell_context, self.cell_steps, self.counts.n_contexts)
        pairs, state = self.pair_counts.ravel(), np.indices(self.pair_counts.shape)[0].ravel()
        if (weights := steps * (steps > 1)).any():
            by_state = agreement(pairs, state, np.bincount(self.states, weights, self.n_states))
            by_context = agreement(self.cell_steps, self.cell_context, weights)
        else:
            weights = self.pair_counts.sum(axis=1)
            by_state = by_context = agreement(pairs, state, weights)
        by_chance = 1 / np.count_nonzero(self.pair_counts.any(axis=0))
        # Agreement grows with the square of a preference, so its noise must not pass for one.
        sure = by_context - 2 * np.sqrt(np.count_nonzero(weights)) / weights.sum()
        excess = (max(sure - base, 0) / max(1 - base, 1e-9) for base in (by_chance, by_state))
        return Logger(*map(np.sqrt, excess))

    @cached_property
    def cell_edges(self) -> np.ndarray:
        """Where the edges of each cell begin, and where the last ends."""
        counts = self.counts
        begins = np.append(np.diff(counts.action, prepend=-1) != 0, True)
        begins[counts.offsets] = True
        return np.flatnonzero(begins)

    @cached_property
    def cell_context(self) -> np.ndarray:
        return self.counts.source[self.cell_edges[:-1]].astype(np.intp)

    @cached_property
    def cell_action(self) -> np.ndarray:
        return self.counts.action[self.cell_edges[:-1]].astype(np.intp)

    @cached_property
    def cell_pair(self) -> np.ndarray:
        return self.states[self.cell_context] * self.counts.n_actions + self.cell_action

    @cached_property
    def cell_steps(self) -> np.ndarray:
        return self.by_cell(self.counts.count)

    def by_cell(self, by_edge: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_edge, self.cell_edges[:-1], dtype=float)

    @cached_property
    def pair_counts(self) -> np.ndarray:
        size = self.n_states * self.counts.n_actions
        return np.bincount(self.cell_pair, self.cell_steps, size).reshape(self.n_states, -1)

    @cached_property
    def live_visits(self) -> np.ndarray:
        return live_visits(self.counts)

    @cached_property
    def state_visits(self) -> np.ndarray:
        return np.bincount(self.states, self.live_visits, self.n_states)

    @cached_property
    def cell_moves(self) -> "csr_array":
        """How often each cell led to each context with the episode going on."""
        from scipy.sparse import csr_array

        counts, widths = self.counts, np.diff(self.cell_edges)
        live = counts.count.astype(float)
        if counts.endings is not None and counts.outcomes is not None:
            # Counts do not say which of a cell's edges ended an episode, so their targets must.
            going_on = self.cell_steps - counts.outcomes.ended
            live *= np.repeat(going_on > 0, widths)
            arrivals = np.bincount(counts.target, live, counts.n_contexts)
            live *= ((self.live_visits - counts.starts) / np.maximum(arrivals, 1))[counts.target]
            live *= np.repeat(going_on / np.maximum(self.by_cell(live), 1e-12), widths)
        return csr_array((live, counts.target, self.cell_edges), (len(widths), counts.n_contexts))

    @cached_property
    def pair_moves(self) -> "csr_array":
        """How often each pair led to each state with the episode going on."""
        from scipy.sparse import csr_array

        at = np.repeat(self.cell_pair, np.diff(self.cell_edges)), self.states[self.counts.target]
        return csr_array((self.cell_moves.data, at), (self.pair_counts.size, self.n_states))

    def state_means(self, by_context: np.ndarray) -> np.ndarray:
        """The mean over each state's visits. A state without any gets the least of them."""
        totals = self.state_visits
        sums = np.bincount(self.states, self.live_visits * by_context, self.n_states)
        means = sums / np.maximum(totals, 1)
        return np.where(totals > 0, means, means[totals > 0].min())
