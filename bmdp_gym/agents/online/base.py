"""What the built-in agents have in common: how `learn` begins and ends, and some settings."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.agents.online.interaction import Interaction, ReturnRange
from bmdp_gym.agents.online.protocol import Learned
from bmdp_gym.support import checks


class OnlineAgent(ABC):
    """An agent that reaches its environment only through an `Interaction`."""

    return_range: ReturnRange | None = None

    def learn(
        self, env: gym.Env, *, episodes: int, horizon: int | None = None, seed: int = 0
    ) -> Learned:
        """Learn a policy by playing.

        Args:
            env: A Gymnasium environment with `Discrete` actions.
            episodes: The most episodes to play.
            horizon: The most steps of an episode. By default, the environment's time limit.
            seed: Fixes the result.

        Returns:
            A policy that no longer explores, and the return of each episode that was played.
        """
        found = self._learn(world := Interaction(env, episodes, horizon, seed, self.return_range))
        return found if isinstance(found, Learned) else Learned(found, np.array(world.returns))

    @abstractmethod
    def _learn(self, world: Interaction) -> Any:
        """The policy, or a whole result."""


class OptimisticAgent(OnlineAgent):
    """The settings of agents that have a theory. Its constants need a range, by default [0, 1]."""

    def __init__(self, theory: bool, delta: float, return_range: Any) -> None:
        self.theory = checks.flag("theory", theory)
        self.delta = checks.number("delta", delta, least=1e-100, most=1)
        self.return_range = (0.0, 1.0) if theory else None
        if return_range is not None:
            low, high = checks.finite_array("return_range", return_range, (2,)).tolist()
            if low >= high:
                raise ValueError(f"return_range must be (lowest, highest), not {return_range!r}")
            self.return_range = low, high
