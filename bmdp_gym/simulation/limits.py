"""How long an environment's episodes can last."""

import gymnasium as gym

from bmdp_gym.envs import BlockEnv


def step_limit(env: gym.Env, horizon: int | None = None) -> int | None:
    """The least of `horizon`, every time limit around the environment, and its own horizon."""
    limits = [] if horizon is None else [int(horizon)]
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(int(env._max_episode_steps))  # no spec has it, without `gym.make`
        env = env.env
    if isinstance(env, BlockEnv):
        limits.append(env.horizon)
    return min(limits, default=None)
