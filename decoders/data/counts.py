"""Sparse transition counts: what remains of episodes whose observations repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from decoders.data import edges
from decoders.data.edge_list import Edges
from decoders.data.episodes import UNKNOWN, Episodes
from decoders.data.outcomes import Outcomes
from decoders.data.vocabulary import Vocabulary
from decoders.support.integers import type_holding
from decoders.support.limits import check_table_size

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """N_a(x, y) as a list of edges sorted by (x, a, y), with contexts and actions numbered.

    Attributes:
        contexts, actions: The values behind the numbers.
        offsets: The edges that leave context x are `offsets[x]:offsets[x + 1]`.
        action, target, count: For each edge, a, y and N_a(x, y).
        starts: How many episodes truly began in each context.
        visits: How often each context was observed.
        outcomes: The steps, rewards and terminations by context and action, with the steps whose
            next observation was not logged. None if the edges say it all.
        endings: The same for final steps alone, by the context they ended in, or None.
        unplaced_steps, unplaced_reward: How many steps left an observation that was not logged,
            and what they paid in all.
    """

    contexts: Vocabulary
    actions: Vocabulary
    offsets: np.ndarray
    action: np.ndarray
    target: np.ndarray
    count: np.ndarray
    starts: np.ndarray
    visits: np.ndarray
    outcomes: Outcomes | None = None
    endings: Outcomes | None = None
    unplaced_steps: int = 0
    unplaced_reward: float = 0.0

    @classmethod
    def from_episodes(cls, episodes: Episodes) -> "Counts":
        contexts, codes = Vocabulary.encode(episodes.observations)
        actions, action = episodes.encode_actions()
        first = episodes.by_position(codes)[episodes.first_rows[episodes.is_start]]
        source, target = episodes.before_and_after(codes)
        steps, totals = [source, action, target], [tally(first, contexts), tally(codes, contexts)]
        del codes, source, action, target
        outcomes = episodes.rewards, episodes.step_ends_episode
        return cls.from_steps(contexts, actions, steps, totals[0], totals[1], *outcomes)

    @classmethod
    def from_steps(
        cls,
        contexts: Vocabulary,
        actions: Vocabulary,
        steps: list[np.ndarray],
        starts: np.ndarray,
        visits: np.ndarray,
        rewards: np.ndarray | None = None,
        ended: np.ndarray | None = None,
        counted: np.ndarray | None = None,
    ) -> "Counts":
        """Count numbered steps [x, a, y], or those flagged as `counted`. x and y may be UNKNOWN.

        The list is emptied, to free the steps as early as possible.
        """
        check_table_size(len(contexts), len(actions))
        source, action, target = steps
        ended = np.zeros(len(source), bool) if ended is None else ended
        counted = np.ones(len(source), bool) if counted is None else counted
        placed, arrived = counted & (source != UNKNOWN), counted & (target != UNKNOWN)

        def sum_up(context: np.ndarray, kind: np.ndarray, flags: np.ndarray) -> Outcomes | None:
            if not (n_rows := np.count_nonzero(flags)):
                return None
            rows = slice(None) if n_rows == len(flags) else np.flatnonzero(flags)
            paid = None if rewards is None else rewards[rows]
            return Outcomes.tally(context[rows], kind[rows], paid, ended[rows])

        endings = sum_up(target, np.zeros(len(action), np.int8), ended & arrived)
        # Without rewards or endings, the edges sum up their own steps more quickly.
        is_eventful = rewards is not None or (ended & counted).any()
        outcomes = sum_up(source, action, placed if is_eventful else placed & ~arrived)
        lost, moves = np.flatnonzero(counted & ~placed), placed & arrived
        del source, action, target, placed, arrived, counted
        found = edges.count_steps(steps, len(contexts), len(actions), moves)
        if outcomes is not None and not is_eventful:
            outcomes = Outcomes.merge([outcomes, Outcomes.uneventful(found)])
        unplaced = len(lost), 0.0 if rewards is None else float(rewards[lost].sum())
        return cls(contexts, actions, *found, starts, visits, outcomes, endings, *unplaced)

    @classmethod
    def merge(cls, parts: Sequence["Counts"], *, actions: Vocabulary | None = None) -> "Counts":
        """The counts of all the parts' data together. `actions` adds some that none has tried."""
        if not parts:
            raise ValueError("there are no counts to merge")
        contexts, context_maps = Vocabulary.union([part.contexts for part in parts])
        listed = [part.actions for part in parts] + ([] if actions is None else [actions])
        actions, action_maps = Vocabulary.union(listed)
        n_contexts, n_actions = len(contexts), len(actions)
        check_table_size(n_contexts, n_actions)
        count_type = type_holding(sum(part.n_moves for part in parts))
        lists, outcomes, endings = [], [], []
        starts, visits = np.zeros((2, n_contexts), np.int64)
        is_tallied = any(part.outcomes is not None for part in parts)
        for part, context, action in zip(parts, context_maps, action_maps, strict=False):
            count = part.count.astype(count_type, copy=False)
            own = part.edges._replace(weight=count)
            lists.append(edges.renumber(own, context, action, n_contexts, n_actions))
            np.add.at(starts, context, part.starts)
            np.add.at(visits, context, part.visits)
            if part.outcomes is not None or (is_tallied and len(count)):
                tallied = part.outcomes or Outcomes.uneventful(own)
                outcomes.append(tallied.renumbered(context, action))
            if part.endings is not None:
                endings.append(part.endings.renumbered(context, np.arange(1)))
        total = edges.add(lists, n_contexts, n_actions)
        tallies = Outcomes.merge(outcomes), Outcomes.merge(endings)
        unplaced = sum(p.unplaced_steps for p in parts), sum(p.unplaced_reward for p in parts)
        return cls(contexts, actions, *total, starts, visits, *tallies, *unplaced)

    @property
    def n_contexts(self) -> int:
        return len(self.starts)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @cached_property
    def n_moves(self) -> int:
        """The steps that lead from one logged observation to another."""
        return int(self.count.sum(dtype=np.int64))

    @cached_property
    def arrivals(self) -> np.ndarray:
        """The moves that lead to each context."""
        totals = np.zeros(self.n_contexts, self.count.dtype)
        np.add.at(totals, self.target, self.count)  # `bincount` would widen copies of both
        return totals.astype(float)

    @property
    def n_transitions(self) -> int:
        """All the steps."""
        placed = self.n_moves if self.outcomes is None else round(self.outcomes.steps.sum())
        return placed + self.unplaced_steps

    @property
    def edges(self) -> Edges:
        return Edges(self.offsets, self.action, self.target, self.count)

    @property
    def source(self) -> np.ndarray:
        """x for each edge."""
        return self.edges.owner

    def matrix(self, action: int | None = None) -> "csr_array":
        """N_a as a sparse n × n array, or the sum over actions."""
        from scipy.sparse import csr_array

        chosen = slice(None) if action is None else self.action == action
        entries = self.count[chosen].astype(float), (self.source[chosen], self.target[chosen])
        return csr_array(entries, shape=(self.n_contexts, self.n_contexts))

    def between_states(self, labels: np.ndarray, n_states: int) -> np.ndarray:
        """The counts summed over the contexts of each state, as an (S, A, S) array."""
        pair = labels[self.source].astype(np.int64) * self.n_actions + self.action
        shape = n_states, self.n_actions, n_states
        cells = pair * n_states + labels[self.target]
        return np.bincount(cells, self.count, np.prod(shape)).reshape(shape)

    def __repr__(self) -> str:
        return (
            f"Counts({self.n_transitions:,} transitions, {self.n_contexts:,} contexts, "
            f"{self.n_actions} actions)"
        )


def tally(codes: np.ndarray, contexts: Vocabulary) -> np.ndarray:
    """How often each context is among the codes, some of which may be UNKNOWN."""
    totals = np.zeros(len(contexts) + 1, np.int64)
    np.add.at(totals, codes, 1)
    return totals[:UNKNOWN]
