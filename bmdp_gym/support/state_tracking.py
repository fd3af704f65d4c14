"""Follow the decoded states of running episodes, with the memory and the bins that they need."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

import decoders
from bmdp_gym.support import checks
from bmdp_gym.support.spaces import every_value
from decoders import Abstraction, CompleteMap, StateMap
from decoders.data import batches
from decoders.data.action_bins import bin_centres
from decoders.data.batches import Batch
from decoders.data.windows import where
from decoders.support.files import PathLike

WATCHED = 100  # the first observations, which show whether an abstraction suits an environment


class Tracker:
    """The states of a batch of episodes that run side by side, under any state map.

    With `track`, or where states have memory, they are filtered by the abstraction's tracker.
    `beliefs` then gives their probabilities.
    """

    def __init__(self, state_map: CompleteMap, track: bool = False) -> None:
        self.state_map, self.watch = state_map, UnseenWatch(state_map)
        self._held: Batch = {}
        self.tracker = None
        if isinstance(state_map, Abstraction) and (track or state_map.has_memory):
            self.tracker = state_map.tracker()
        elif track:
            raise ValueError("tracking needs a model: pass decoders.assess(source, state_map)")

    @property
    def beliefs(self) -> np.ndarray:
        """The probabilities behind the last `states`, as (episodes, S)."""
        return self._held["belief"]

    def states(
        self, observations: Any, actions: Any = None, begins: Any = False, rewards: Any = None
    ) -> np.ndarray:
        """After the real `actions`, or at the start of all episodes if there are none."""
        if self.tracker is not None and actions is None:
            self._held = self.tracker.begin(observations)
        elif self.tracker is not None:
            self._held = self.tracker.advance(self._held, actions, observations, rewards)
        return self.restart(observations, np.asarray(begins))

    def restart(self, observations: Any, begins: np.ndarray) -> np.ndarray:
        """The states when some episodes begin anew, and the others stand still."""
        if self.tracker is not None and begins.any():
            new = self.tracker.begin(observations)
            self._held = new if begins.all() else where(begins, new, self._held)
        if self.watch.is_on:
            self.watch.see(self._held.get("windows", observations))
        if self.tracker is None:
            return np.asarray(self.state_map.predict(observations), np.int64)
        return self.beliefs.argmax(axis=1)

    def final_belief(self, index: int, observation: Any, actions: Any, rewards: Any) -> np.ndarray:
        """The probabilities of the state in which the coming step ends one of the episodes."""
        if self.tracker is None:
            return self.state_map.predict_proba([observation])[0]
        held, action = (batches.take(b, [index]) for b in (self._held, batches.as_batch(actions)))
        return self.tracker.advance(held, action, [observation], rewards[[index]])["belief"][0]


def real_actions(
    state_map: CompleteMap, action_bins: int | None, space: gym.Space
) -> np.ndarray | None:
    """The action behind each bin: as asked for, or else as the states were decoded."""
    own = state_map if isinstance(state_map, Abstraction) and state_map.action_bins else None
    if own is None and action_bins is None:
        return None
    if not isinstance(space, gym.spaces.Box):
        raise ValueError(f"only the actions of a Box can be cut into bins, not those of {space}")
    if action_bins is not None and (own is None or own.action_bins != action_bins):
        return bin_centres(space.low, space.high, action_bins).astype(space.dtype)
    assert own is not None
    return own.actions.reshape(-1, *space.shape).astype(space.dtype)


def complete_map(
    state_map: StateMap | PathLike, n_states: int | None, observations: Batch | None = None
) -> CompleteMap:
    """`decoders.as_state_map`, which here must agree with the `n_states` that a user gave."""
    n_states = None if n_states is None else checks.whole_number("n_states", n_states)
    complete = decoders.as_state_map(state_map, n_states, observations)
    if n_states not in (None, complete.n_states):
        raise ValueError(f"n_states is {n_states}, but the abstraction has {complete.n_states}")
    return complete


def map_of_space(
    state_map: StateMap | PathLike, n_states: int | None, space: gym.Space
) -> CompleteMap:
    """A map that does not say how many states it has is asked about every value of the space."""
    try:
        return complete_map(state_map, n_states)
    except ValueError:
        if n_states is not None or not isinstance(state_map, StateMap):
            raise
    if (observations := every_value(space)) is None:
        raise ValueError(
            f"this {type(state_map).__name__} does not say how many states it has, and there are "
            "too many observations to try them all: give n_states="
        )
    return complete_map(state_map, None, observations)


class UnseenWatch:
    """Warns once if most of the first observations are new to an abstraction."""

    def __init__(self, abstraction: CompleteMap) -> None:
        self.abstraction = abstraction
        self.is_on = True
        self._unseen: list[bool] = []

    def see(self, observations: Any) -> None:
        self._unseen += self.abstraction.unseen(observations).tolist()
        self.is_on = len(self._unseen) < WATCHED
        if not self.is_on and (share := np.mean(self._unseen)) > 0.5:
            warnings.warn(
                f"the abstraction never saw {share:.0%} of the first observations, and can only "
                "guess their states: it was decoded from another environment, or too little data",
                stacklevel=2,
            )
