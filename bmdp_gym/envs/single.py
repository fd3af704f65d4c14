"""The Gymnasium environment of any block MDP."""

import operator
from typing import Any

import gymnasium as gym

from bmdp_gym.envs.registry import build_model
from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks
from bmdp_gym.support.pictures import colour_picture

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 4}


def checked_render_mode(render_mode: str | None) -> str | None:
    return render_mode and checks.one_of("render_mode", render_mode, METADATA["render_modes"])


class BlockEnv(gym.Env):
    """Runs a model, or the registered model of that name, for `horizon` steps an episode.

    `info["latent_state"]` holds the true state, for scoring only.
    """

    metadata = METADATA

    def __init__(
        self,
        model: str | BlockMDP,
        horizon: int,
        render_mode: str | None = None,
        **keywords: Any,
    ) -> None:
        self.horizon = checks.whole_number("horizon", horizon)
        self.render_mode = checked_render_mode(render_mode)
        self.model = build_model(model, self.horizon, keywords)
        self.observation_space = self.model.emission.space()
        self.action_space = gym.spaces.Discrete(self.model.n_actions)
        self._state: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        rng, emission = self.np_random, self.model.emission
        self._state = state = self.model.draw_start(rng)
        self._steps = 0
        self._memory = emission.new_memory(1, rng)
        return emission.emit_one(state, rng, self._memory), {"latent_state": state}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        model, rng, state = self.model, self.np_random, self._state
        if state is None:
            raise gym.error.ResetNeeded("call reset before step")
        try:
            index = operator.index(action)
        except TypeError:
            index = -1
        if not 0 <= index < model.n_actions:
            raise ValueError(f"an action must be from 0 to {model.n_actions - 1}, not {action!r}")
        state, reward = model.draw_step(state, index, rng)
        self._state = state
        self._steps += 1
        observation = model.emission.emit_one(state, rng, self._memory)
        terminated, truncated = model.terminal.item(state), self._steps >= self.horizon
        return observation, reward, terminated, truncated, {"latent_state": state}

    def render(self) -> Any:
        """The latent state on the model's board."""
        if self.render_mode is None:
            return None
        if self._state is None:
            raise gym.error.ResetNeeded("call reset before render")
        return colour_picture(self.model.layout, self.model.terminal, self._state)
