"""What an adversary sees: the episodes as numbered contexts, with the true state of each."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import decoders
from bmdp_gym.simulation import Rollouts
from decoders.data import batches
from decoders.data.hashing import numbered
from decoders.data.vocabulary import Vocabulary

# With more distinct observations than this share, there are no contexts to misplace.
MOSTLY_DISTINCT = 0.9
REWARD_LEVELS = 4
MAX_TABLE = 10**7


@dataclass(frozen=True, eq=False)
class Scene:
    """Episodes laid end to end, with one row an observation.

    Attributes:
        contexts: The context in each row, numbered from 0.
        lengths: The steps of each episode.
        actions: The action taken from each row, numbered from 0; −1 in an episode's last row.
        reward_levels: The reward of that action, as one of a few levels.
        states: The true state of each context, numbered from 0.
        usable: Whether each context may be written or overwritten. One that only ever ends an
            episode may not, as it would stand out anywhere else.
    """

    contexts: np.ndarray
    lengths: np.ndarray
    actions: np.ndarray
    reward_levels: np.ndarray
    states: np.ndarray
    usable: np.ndarray

    @classmethod
    def of(cls, rollouts: Rollouts) -> "Scene":
        if any(part.dtype.kind == "f" for part in batches.leaves(rollouts.actions)):
            raise ValueError("the actions are continuous; an attack needs discrete actions")
        kinds = numbered(rollouts.observations)  # which holds none of a large log's frames
        if (n_distinct := kinds.max() + 1) > MOSTLY_DISTINCT * len(kinds):
            raise ValueError(
                f"an attack needs contexts that recur, but {n_distinct:,} of the "
                f"{len(kinds):,} observations are distinct; random corruption works on any data"
            )
        vocabulary, contexts = Vocabulary.encode(rollouts.observations)
        ends = np.cumsum(rollouts.lengths)
        last_rows = ends + np.arange(len(ends))
        ongoing = np.delete(contexts, last_rows[rollouts.terminated])
        scene = cls(
            contexts=contexts.astype(np.int64),
            lengths=rollouts.lengths,
            actions=np.insert(Vocabulary.encode(rollouts.actions)[1].astype(np.int64), ends, -1),
            reward_levels=np.insert(levels_of(rollouts.rewards), ends, 0),
            states=states_of(rollouts, vocabulary, contexts),
            usable=np.bincount(ongoing, minlength=len(vocabulary)) > 0,
        )
        if len(scene.members) < 2:
            raise ValueError("an attack needs two states to confuse, but the data shows only one")
        if scene.n_states**2 * scene.n_actions > MAX_TABLE:
            raise ValueError(
                f"{scene.n_states:,} states and {scene.n_actions:,} actions are too many to "
                f"attack: states² × actions can be at most {MAX_TABLE:,}"
            )
        return scene

    @cached_property
    def n_states(self) -> int:
        return int(self.states.max()) + 1

    @cached_property
    def n_actions(self) -> int:
        return int(self.actions.max()) + 1

    @cached_property
    def steps(self) -> np.ndarray:
        """The rows that have a next row in their episode."""
        return np.flatnonzero(self.actions >= 0)

    @cached_property
    def first_rows(self) -> np.ndarray:
        return np.cumsum(self.lengths + 1) - (self.lengths + 1)

    @cached_property
    def writable(self) -> np.ndarray:
        """Whether each row may be overwritten."""
        return self.usable[self.contexts]

    @cached_property
    def members(self) -> dict[int, np.ndarray]:
        """The usable contexts of each state that has any."""
        usable = np.flatnonzero(self.usable)
        groups = positions_of(self.states[usable])
        return {state: usable[group] for state, group in enumerate(groups) if len(group)}

    def weakest(self, margin: np.ndarray) -> np.ndarray:
        """The half of each state that has the smallest margins, in order of margin. Moving more
        of a state might only rename it."""
        halves = [
            members[np.argsort(margin[members], kind="stable")][: (len(members) + 1) // 2]
            for members in self.members.values()
        ]
        chosen = np.concatenate(halves)
        return chosen[np.argsort(margin[chosen], kind="stable")]


def positions_of(labels: np.ndarray) -> list[np.ndarray]:
    """Where each of the labels 0, 1, … stands."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def levels_of(rewards: np.ndarray) -> np.ndarray:
    values, levels = np.unique(rewards, return_inverse=True)
    return levels if len(values) <= REWARD_LEVELS else levels * REWARD_LEVELS // len(values)


def states_of(rollouts: Rollouts, vocabulary: Vocabulary, contexts: np.ndarray) -> np.ndarray:
    """The state that each context is most often seen in, or else the decoded one."""
    if rollouts.latent_states is None:
        warnings.warn(
            "the true states are unknown, so the attack aims at the decoded ones", stacklevel=2
        )
        states = decoders.decode(rollouts.episodes).predict(vocabulary.values)
    else:
        truth = np.unique(rollouts.latent_states, return_inverse=True)[1]
        size = truth.max() + 1
        pairs, pair = np.unique(contexts * size + truth, return_inverse=True)
        # A row that was corrupted before shows a context beside a state that is not its own.
        trust = None if rollouts.touched is None else 1 - (1 - 1e-9) * rollouts.touched.observations
        pairs = pairs[np.lexsort((-np.bincount(pair, trust), pairs // size))]
        states = pairs[np.unique(pairs // size, return_index=True)[1]] % size
    return np.unique(states, return_inverse=True)[1]
