"""What an agent is, and all that it may see of an environment."""

from dataclasses import dataclass
from typing import Any, Protocol, SupportsFloat, runtime_checkable

import gymnasium as gym
import numpy as np

from bmdp_gym.support.policies import Policy


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """`policy(observation, step)`, and the return of every episode that was played to find it."""

    policy: Policy
    returns: np.ndarray

    def __repr__(self) -> str:
        return f"<Learned from {len(self.returns):,} episodes>"


@runtime_checkable
class Agent(Protocol):
    """Anything that learns a policy by playing. Its constructor holds its settings."""

    def learn(
        self, env: gym.Env, *, episodes: int, horizon: int | None = None, seed: int = 0
    ) -> Learned:
        """Start at most `episodes` episodes, of at most `horizon` steps each."""


class Sealed(gym.Env):
    """An environment without its `info`, model, spec or attributes, cut off at `horizon` steps.

    Unlike a wrapper it cannot be unwrapped, and it keeps its own account of the `returns`.
    """

    def __init__(self, env: gym.Env, horizon: int) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.returns: list[float] = []
        self.__env = gym.wrappers.TimeLimit(env, horizon)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.returns.append(0.0)
        return self.__env.reset(seed=seed)[0], {}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = self.__env.step(action)
        self.returns[-1] += float(reward)
        return observation, reward, terminated, truncated, {}
