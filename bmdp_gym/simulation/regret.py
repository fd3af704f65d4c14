"""Score an agent while it learns, from the true states that it never sees."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from bmdp_gym.model import BlockMDP
from bmdp_gym.simulation.limits import step_limit
from bmdp_gym.support import checks


class RecordRegret(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Add up V*(s) − Q*(s, a) over the steps of each episode, in `regrets`.

    Its mean is exactly the optimal value less that of the policy played. Unlike a difference of
    returns it holds none of the luck of rewards, and is 0 for an optimal episode.

    Episodes are taken to last as long as the environment inside allows. Give a `horizon` if
    something outside ends them sooner; later steps are not scored.
    """

    __module__ = "bmdp_gym"  # what a dataset's spec names, so it must never move

    def __init__(self, env: gym.Env, horizon: int | None = None) -> None:
        horizon = None if horizon is None else checks.whole_number("horizon", horizon)
        gym.utils.RecordConstructorArgs.__init__(self, horizon=horizon)
        gym.Wrapper.__init__(self, env)
        core: Any = env.unwrapped
        if not isinstance(getattr(core, "model", None), BlockMDP):
            raise ValueError("regret needs an exact model, which this environment does not have")
        q = core.model.optimal_q(step_limit(env, horizon) or core.horizon)
        self._gaps: np.ndarray = q.max(axis=2, keepdims=True) - q
        self.regrets: list[float] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._state, self._step = info["latent_state"], 0
        self.regrets.append(0.0)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        if self._step < len(self._gaps):
            self.regrets[-1] += self._gaps.item(self._step, self._state, action)
        self._state, self._step = outcome[-1]["latent_state"], self._step + 1
        return outcome
