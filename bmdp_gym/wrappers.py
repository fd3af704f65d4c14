"""Wrappers that hide a state behind rich observations, and that find it again."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from bmdp_gym.emissions import Emission, make_emission
from bmdp_gym.emissions.contexts import MAX_CONTEXTS
from bmdp_gym.support import checks
from bmdp_gym.support.pictures import square_layout
from bmdp_gym.support.spaces import from_vector_env
from bmdp_gym.support.specs import plain
from bmdp_gym.support.state_tracking import Tracker, map_of_space, real_actions
from decoders import StateMap
from decoders.data.batches import Batch
from decoders.support.files import PathLike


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

    A vector environment gets a vector wrapper.

    Args:
        env: The environment, or a vector of them.
        abstraction: Any state map, or the path of a saved `Abstraction`. Only a path survives in
            a spec.
        one_hot: Show the state as a vector.
        n_states: For a map that does not say how many states it has, unless the observations are
            few enough to try them all.
        action_bins: The agent chooses a bin, and the environment gets its centre. By default,
            the bins that the abstraction was decoded with.
        track: Filter the state from the episode so far. States with memory always are.
        belief: Track the state, and show its probabilities as a `Box`.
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
        action_bins: int | None = None,
        track: bool = False,
        belief: bool = False,
    ) -> None:
        self.abstraction = map_of_space(abstraction, n_states, env.observation_space)
        keywords = {"abstraction": plain(abstraction), "one_hot": bool(one_hot)}
        self.actions = real_actions(self.abstraction, action_bins, env.action_space)
        for name, value in ("n_states", n_states), ("action_bins", action_bins):
            if value is not None:
                keywords[name] = int(value)
        keywords |= {name: True for name, is_on in (("track", track), ("belief", belief)) if is_on}
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **keywords)
        gym.ObservationWrapper.__init__(self, env)
        self.one_hot, self.belief = one_hot, belief
        self.observation_space = state_space(self.abstraction.n_states, one_hot or belief)
        if self.actions is not None:
            self.action_space = gym.spaces.Discrete(len(self.actions))
        self._tracker = Tracker(self.abstraction, track or belief)
        # Ids repeat, and remembering their states spares a call to `predict` at nearly every step.
        self._has_ids = (
            isinstance(env.observation_space, gym.spaces.Discrete) and self._tracker.tracker is None
        )
        self._state_of_id: dict[int, int] = {}
        self._last_step: dict[str, Any] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._last_step = {}
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        action = action if self.actions is None else _of_bins(self.actions, action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._last_step = {"actions": [action], "rewards": [reward]}
        return self.observation(observation), reward, terminated, truncated, info

    def observation(self, observation: Any) -> Any:
        if not self._has_ids:
            state = int(self._tracker.states([observation], **self._last_step)[0])
        elif (
            state := self._state_of_id.get(key := int(observation), -1)
        ) < 0 or self._tracker.watch.is_on:
            state = self._state_of_id[key] = int(self._tracker.states([key])[0])
        if self.belief:
            return self._tracker.beliefs[0].astype(np.float32)
        return as_one_hot(state, self.abstraction.n_states) if self.one_hot else state


class DecodeVectorObservation(gym.vector.VectorWrapper):
    """What `DecodeObservation` makes of a vector environment."""

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        abstraction: StateMap | PathLike,
        *,
        one_hot: bool = False,
        n_states: int | None = None,
        action_bins: int | None = None,
        track: bool = False,
        belief: bool = False,
    ) -> None:
        super().__init__(env)
        self.abstraction = map_of_space(abstraction, n_states, env.single_observation_space)
        self.one_hot, self.belief = one_hot, belief
        self.single_observation_space = state_space(self.abstraction.n_states, one_hot or belief)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.actions = real_actions(self.abstraction, action_bins, env.single_action_space)
        if self.actions is not None:
            self.single_action_space = gym.spaces.Discrete(len(self.actions))
            self.action_space = batch_space(self.single_action_space, env.num_envs)
        self._tracker = Tracker(self.abstraction, track or belief)
        self._ended = np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        begins = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, info = self.env.reset(seed=seed, options=options)
        self._ended &= ~begins
        return self._shown(self._tracker.restart(self._batch(observations), begins)), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Any]:
        actions = actions if self.actions is None else _of_bins(self.actions, actions)
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        batch, ended = self._batch(observations), terminated | truncated
        actions = from_vector_env(actions, self.env.single_action_space)
        begins, self._ended = self._ended, ended
        if self.metadata.get("autoreset_mode") == AutoresetMode.SAME_STEP:
            begins = ended
        if "final_obs" in info:  # where same-step autoreset puts an episode's last observation
            final = info["final_obs"].copy()
            for index in np.flatnonzero(info["_final_obs"]).tolist():
                belief = self._tracker.final_belief(index, final[index], actions, rewards)
                final[index] = self._shown(belief.argmax(), belief)
            info = info | {"final_obs": final}
        return (
            self._shown(self._tracker.states(batch, actions, begins, rewards)),
            rewards,
            terminated,
            truncated,
            info,
        )

    def _batch(self, observations: Any) -> Batch:
        return from_vector_env(observations, self.env.single_observation_space)

    def _shown(self, states: Any, beliefs: np.ndarray | None = None) -> Any:
        if self.belief:
            return (self._tracker.beliefs if beliefs is None else beliefs).astype(np.float32)
        return as_one_hot(states, self.abstraction.n_states) if self.one_hot else states


def _of_bins(actions: np.ndarray, index: Any) -> np.ndarray:
    index = np.asarray(index)
    if index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= len(actions):
        raise ValueError(
            f"an action is now the number of a bin, 0 to {len(actions) - 1}, not {index}"
        )
    return actions.take(index, axis=0)


def state_space(n_states: int, one_hot: bool) -> gym.Space:
    return gym.spaces.Box(0, 1, (n_states,)) if one_hot else gym.spaces.Discrete(n_states)


def as_one_hot(states: Any, n_states: int) -> np.ndarray:
    return np.equal.outer(states, np.arange(n_states)).astype(np.float32)
