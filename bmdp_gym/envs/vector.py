"""Many copies of a block MDP, stepped as arrays."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from bmdp_gym.envs.registry import build_model
from bmdp_gym.envs.single import METADATA, checked_render_mode
from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks
from bmdp_gym.support.pictures import colour_picture
from bmdp_gym.support.policies import checked_actions


class BlockVectorEnv(gym.vector.VectorEnv):
    """What `gym.make_vec` returns. The copies share one model and one stream of noise.

    A copy whose episode has ended starts again at the next step, which ignores its action and
    pays nothing. That step is no transition.
    """

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        model: str | BlockMDP,
        horizon: int,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **keywords: Any,
    ) -> None:
        self.num_envs = checks.whole_number("num_envs", num_envs)
        self.horizon = checks.whole_number("horizon", horizon)
        self.render_mode = checked_render_mode(render_mode)
        self.model = build_model(model, self.horizon, keywords)
        if max_episode_steps is not None:
            limit = checks.whole_number("max_episode_steps", max_episode_steps)
            self.horizon = min(self.horizon, limit)
        self.single_observation_space = self.model.emission.space()
        self.single_action_space = gym.spaces.Discrete(self.model.n_actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._started = False

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start every copy. A list has a seed or None for each; its seeds are joined into one."""
        if options and "reset_mask" in options:
            raise ValueError('reset_mask needs gym.make_vec(..., vectorization_mode="sync")')
        super().reset(seed=self._joined(seed))
        self._states = self.model.draw_starts(self.num_envs, self.np_random)
        self._memory = self.model.emission.new_memory(self.num_envs, self.np_random)
        self._steps = np.zeros(self.num_envs, dtype=np.int64)
        self._ended = np.empty(0, dtype=np.int64)
        self._started = True
        return self._observe()

    def _joined(self, seed: Any) -> int | None:
        if not np.iterable(seed):
            return None if seed is None else checks.whole_number("seed", seed, least=0)
        if len(seed := list(seed)) != self.num_envs:
            raise ValueError(f"expected one seed, or {self.num_envs} in a list, not {len(seed)}")
        given = [checks.whole_number("seed", one, least=0) for one in seed if one is not None]
        return int(np.random.SeedSequence(given).generate_state(1)[0]) if given else None

    def step(
        self, actions: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not self._started:
            raise gym.error.ResetNeeded("call reset before step")
        model, rng, ended = self.model, self.np_random, self._ended
        actions = checked_actions(actions, model.n_actions, self.num_envs)
        self._states, rewards = model.draw_steps(self._states, actions, rng)
        self._steps += 1
        if len(ended):
            self._states[ended] = model.draw_starts(len(ended), rng)
            self._memory[ended] = model.emission.new_memory(len(ended), rng)
            self._steps[ended] = rewards[ended] = 0
        terminated, truncated = model.terminal[self._states], self._steps >= self.horizon
        self._ended = np.flatnonzero(terminated | truncated)
        observations, info = self._observe()
        return observations, rewards, terminated, truncated, info

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        observations = self.model.emission.emit(self._states, self.np_random, self._memory)
        present = np.ones(self.num_envs, dtype=bool)
        return observations, {"latent_state": self._states.copy(), "_latent_state": present}

    def render(self) -> Any:
        """A frame for each copy."""
        if self.render_mode is None:
            return None
        if not self._started:
            raise gym.error.ResetNeeded("call reset before render")
        layout, terminal = self.model.layout, self.model.terminal
        return tuple(colour_picture(layout, terminal, state) for state in self._states)
