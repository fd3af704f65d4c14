"""Which environments can be played, and how long their episodes can last."""

from typing import Any

import gymnasium as gym

from bmdp_gym.envs import BlockEnv


def require_single_env(env: Any) -> None:
    if not isinstance(env, gym.Env):
        raise ValueError(f"expected one environment from gym.make, not {type(env).__name__}")


def step_limit(env: gym.Env, horizon: int | None = None) -> int | None:
    """The least of `horizon`, every time limit around the environment, and its own horizon."""
    limits = [] if horizon is None else [int(horizon)]
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(int(env._max_episode_steps))  # no spec has it, without `gym.make`
        env = env.env
    if isinstance(env, BlockEnv):
        limits.append(env.horizon)
    # MiniGrid keeps its own limit. BabyAI's varies with the mission, unless it is fixed.
    if hasattr(env, "agent_dir") and getattr(env, "fixed_max_steps", True):
        limits.append(env.max_steps)  # type: ignore[attr-defined]
    return min(limits, default=None)
