"""Wrappers that hide a state behind rich observations, and that find it again."""

import warnings
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

import decoders
from bmdp_gym.model.emissions import Emission, make_emission
from bmdp_gym.model.emissions.contexts import MAX_CONTEXTS
from bmdp_gym.support import checks
from bmdp_gym.support.pictures import square_layout
from bmdp_gym.support.spaces import every_value, from_vector_env
from bmdp_gym.support.specs import plain
from decoders import CompleteMap, StateMap
from decoders.data.batches import Batch
from decoders.support.files import PathLike

WATCHED = 100  # the first observations, which show whether an abstraction suits an environment


def wrapper_emission(n_states: int, emission: str, instance_seed: int, **options: Any) -> Emission:
    n_states = checks.whole_number("n_states", n_states, most=MAX_CONTEXTS)
    layout, terminal = square_layout(n_states), np.zeros(n_states, dtype=bool)
    return make_emission(
        emission, options, layout=layout, terminal=terminal, instance_seed=instance_seed
    )


class BlockObservation(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Make a block MDP of an environment with `Discrete` observations.

    It takes the emission keywords of the registered environments. The old observation, counted
    from 0, becomes `info["latent_state"]`.
    """

    def __init__(
        self,
        env: gym.Env,
        n_contexts: int | None = None,
        *,
        emission: str = "contexts",
        instance_seed: int = 0,
        **options: Any,
    ) -> None:
        states = env.observation_space
        if not isinstance(states, gym.spaces.Discrete):
            raise ValueError(f"BlockObservation needs Discrete observations, not {states}")
        if n_contexts is not None:
            options["n_contexts"] = n_contexts
        # With the number of states in the spec, a dataset's emission can be rebuilt without
        # running the inner environment's code.
        if options.setdefault("n_states", int(states.n)) != states.n:
            raise ValueError(
                f"n_states is {options['n_states']}, but the observations are {states}"
            )
        keywords = plain({"emission": emission, "instance_seed": instance_seed, **options})
        self.emission = wrapper_emission(**keywords)
        gym.utils.RecordConstructorArgs.__init__(self, **keywords)
        gym.Wrapper.__init__(self, env)
        self.observation_space = self.emission.space()
        self._first_state = int(states.start)
        self._rng = np.random.default_rng()
        self._memory = self.emission.new_memory(1, self._rng)

    @property
    def decoding(self) -> np.ndarray:
        """f: the state of each context."""
        return self.emission.decoding  # type: ignore[attr-defined]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        state, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            # A stream of its own leaves the inner environment's episodes as they were.
            self._rng = np.random.default_rng([seed, 2])
        self._memory = self.emission.new_memory(1, self._rng)
        return self._hide(state, info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, info = self.env.step(action)
        observation, info = self._hide(state, info)
        return observation, reward, terminated, truncated, info

    def _hide(self, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        state = int(observation) - self._first_state
        if not 0 <= state < self.emission.n_states:
            raise ValueError(
                f"the observation {observation} is not in {self.env.observation_space}"
            )
        return self.emission.emit_one(state, self._rng, self._memory), info | {
            "latent_state": state
        }


class DecodeObservation(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Show an agent the decoded state: its index, or with `one_hot` a vector.

    `abstraction` is any state map, or the path of a saved `Abstraction`. Only a path survives in a
    spec. A map that does not say how many states it has needs `n_states`, unless the observations
    are few enough to try them all. A vector environment gets a vector wrapper.
    """

    def __new__(cls, env: Any = None, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return DecodeVectorObservation(env, *arguments, **keywords)
        return super().__new__(cls)

    def __init__(
        self,
        env: Any,
        abstraction: StateMap | PathLike,
        *,
        one_hot: bool = False,
        n_states: int | None = None,
    ) -> None:
        self.abstraction = map_of_space(abstraction, n_states, env.observation_space)
        keywords = {"abstraction": plain(abstraction), "one_hot": bool(one_hot)}
        if n_states is not None:
            keywords["n_states"] = int(n_states)
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **keywords)
        gym.ObservationWrapper.__init__(self, env)
        self.one_hot = one_hot
        self.observation_space = state_space(self.abstraction.n_states, one_hot)
        # Ids repeat, and remembering their states spares a call to `predict` at nearly every step.
        self._has_ids = isinstance(env.observation_space, gym.spaces.Discrete)
        self._state_of_id: dict[int, int] = {}
        self._watch = UnseenWatch(self.abstraction)

    def observation(self, observation: Any) -> Any:
        if self._watch.is_on:
            self._watch.see([observation])
        if not self._has_ids:
            state = self._predict(observation)
        elif (state := self._state_of_id.get(int(observation), -1)) < 0:
            state = self._state_of_id[int(observation)] = self._predict(int(observation))
        return as_one_hot(state, self.abstraction.n_states) if self.one_hot else state

    def _predict(self, observation: Any) -> int:
        return int(self.abstraction.predict([observation])[0])


class DecodeVectorObservation(gym.vector.VectorWrapper):
    """What `DecodeObservation` makes of a vector environment."""

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        abstraction: StateMap | PathLike,
        *,
        one_hot: bool = False,
        n_states: int | None = None,
    ) -> None:
        super().__init__(env)
        self.abstraction = map_of_space(abstraction, n_states, env.single_observation_space)
        self.one_hot = one_hot
        self.single_observation_space = state_space(self.abstraction.n_states, one_hot)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self._watch = UnseenWatch(self.abstraction)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observations, info = self.env.reset(seed=seed, options=options)
        return self._decode_copies(observations), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Any]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:  # where same-step autoreset puts an episode's last observation
            final = info["final_obs"].copy()
            for index in np.flatnonzero(info["_final_obs"]):
                final[index] = self._decode([final[index]])[0]
            info = info | {"final_obs": final}
        return self._decode_copies(observations), rewards, terminated, truncated, info

    def _decode_copies(self, observations: Any) -> np.ndarray:
        return self._decode(from_vector_env(observations, self.env.single_observation_space))

    def _decode(self, observations: Any) -> np.ndarray:
        if self._watch.is_on:
            self._watch.see(observations)
        states = np.asarray(self.abstraction.predict(observations), dtype=np.int64)
        return as_one_hot(states, self.abstraction.n_states) if self.one_hot else states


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


def state_space(n_states: int, one_hot: bool) -> gym.Space:
    return gym.spaces.Box(0, 1, (n_states,)) if one_hot else gym.spaces.Discrete(n_states)


def as_one_hot(states: Any, n_states: int) -> np.ndarray:
    return np.equal.outer(states, np.arange(n_states)).astype(np.float32)
