"""Logged steps, counted by context and by state."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bmdp_gym.agents.context_states import ContextStates
from decoders import Counts, Episodes
from decoders.data import batches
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

    Observations that do not `repeat` are each a context of their own.
    """

    episodes: Episodes
    repeat: bool
    contexts: Vocabulary
    context: np.ndarray
    actions: Vocabulary
    action: np.ndarray

    @classmethod
    def of(cls, episodes: Episodes, repeat: bool) -> "NumberedSteps":
        contexts = Vocabulary(episodes.observations)
        numbered = (
            Vocabulary.encode(contexts.values) if repeat else (contexts, np.arange(len(contexts)))
        )
        return cls(episodes, repeat, *numbered, *episodes.encode_actions())

    def counts(self, steps: Any = slice(None), starts: Any = slice(None)) -> Counts:
        """The counts of some of the steps, and of the starts of some of the episodes."""
        episodes = self.episodes
        source, target = episodes.before_and_after(self.context)
        return Counts.from_steps(
            self.contexts,
            self.actions,
            source[steps],
            self.action[steps],
            target[steps],
            self.context[episodes.first_rows][starts],
            None if episodes.rewards is None else episodes.rewards[steps],
            episodes.step_ends_episode[steps],
        )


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
