"""Sparse transition counts: what remains of episodes whose observations repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from decoders.data import edges
from decoders.data.edge_list import Edges
from decoders.data.episodes import Episodes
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
        starts: How many episodes began in each context.
        outcomes: Rewards and terminations by context and action, or None if there are neither.
        endings: The same for final steps alone, by the context they ended in, or None.
    """

    contexts: Vocabulary
    actions: Vocabulary
    offsets: np.ndarray
    action: np.ndarray
    target: np.ndarray
    count: np.ndarray
    starts: np.ndarray
    outcomes: Outcomes | None = None
    endings: Outcomes | None = None

    @classmethod
    def from_episodes(cls, episodes: Episodes) -> "Counts":
        contexts, codes = Vocabulary.encode(episodes.observations)
        actions, action = episodes.encode_actions()
        source, target = episodes.before_and_after(codes)
        starts = np.bincount(codes[episodes.first_rows], minlength=len(contexts))
        del codes
        sizes = len(contexts), len(actions)
        check_table_size(*sizes)
        tallies = _tally(source, action, target, episodes.rewards, episodes.step_ends_episode)
        steps = [source, action, target]
        del source, action, target  # which is why this does not call from_steps
        return cls(contexts, actions, *edges.count_steps(steps, *sizes), starts, *tallies)

    @classmethod
    def from_steps(
        cls,
        contexts: Vocabulary,
        actions: Vocabulary,
        source: np.ndarray,
        action: np.ndarray,
        target: np.ndarray,
        first: np.ndarray,
        rewards: np.ndarray | None = None,
        ended: np.ndarray | None = None,
    ) -> "Counts":
        """Count numbered steps. `first` lists the contexts that episodes began in."""
        sizes = len(contexts), len(actions)
        check_table_size(*sizes)
        counted = edges.count_steps([source, action, target], *sizes)
        starts = np.bincount(first, minlength=len(contexts))
        tallies = _tally(source, action, target, rewards, ended)
        return cls(contexts, actions, *counted, starts, *tallies)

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
        count_type = type_holding(sum(part.n_transitions for part in parts))
        lists, outcomes, endings = [], [], []
        starts = np.zeros(n_contexts, np.int64)
        for part, context, action in zip(parts, context_maps, action_maps, strict=False):
            count = part.count.astype(count_type, copy=False)
            own = part.edges._replace(weight=count)
            lists.append(edges.renumber(own, context, action, n_contexts, n_actions))
            np.add.at(starts, context, part.starts)
            if part.outcomes is not None:
                outcomes.append(part.outcomes.renumbered(context, action))
            if part.endings is not None:
                endings.append(part.endings.renumbered(context, np.arange(1)))
        # Steps without rewards or endings are not tallied, so tally them once another part is.
        for part, context, action in zip(parts, context_maps, action_maps, strict=False):
            if outcomes and part.outcomes is None and len(part.count):
                plain = Outcomes.uneventful(part.source, part.action, part.count)
                outcomes.append(plain.renumbered(context, action))

        total = edges.add(lists, n_contexts, n_actions)
        return cls(contexts, actions, *total, starts, *map(Outcomes.merge, (outcomes, endings)))

    @property
    def n_contexts(self) -> int:
        return len(self.starts)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @cached_property
    def n_transitions(self) -> int:
        return int(self.count.sum(dtype=np.int64))

    @property
    def edges(self) -> Edges:
        return Edges(self.offsets, self.action, self.target, self.count)

    @property
    def source(self) -> np.ndarray:
        """x for each edge."""
        return self.edges.owner

    @cached_property
    def visits(self) -> np.ndarray:
        """How often each context was observed."""
        arrivals = np.zeros(self.n_contexts, np.int64)
        for begin in range(0, len(self.count), _CHUNK):
            chunk = slice(begin, begin + _CHUNK)
            np.add.at(arrivals, self.target[chunk], self.count[chunk].astype(np.int64))
        return self.starts + arrivals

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


_CHUNK = 1 << 18  # temporaries of this many edges stay in the cache


def _tally(
    source: np.ndarray,
    action: np.ndarray,
    target: np.ndarray,
    rewards: np.ndarray | None,
    ended: np.ndarray | None,
) -> tuple[Outcomes | None, Outcomes | None]:
    """The outcomes and the endings of steps."""
    outcomes = endings = None
    if ended is not None and ended.any():
        final_rewards = None if rewards is None else rewards[ended]
        endings = Outcomes.tally(target[ended], action[ended] * 0, final_rewards, ended[ended])
    if len(source) and (rewards is not None or endings is not None):
        outcomes = Outcomes.tally(source, action, rewards, ended)
    return outcomes, endings
