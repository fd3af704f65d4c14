"""A problem for decoders: an environment, a behaviour policy, a budget of steps and a score."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.emissions.aliased import Aliased
from bmdp_gym.envs.naming import full_id, is_own, make_env
from bmdp_gym.experiments.comparison.behaviour import BEHAVIOURS, play
from bmdp_gym.experiments.definition import as_json
from bmdp_gym.simulation.playing import require_memory
from bmdp_gym.simulation.rollouts import Rollouts
from bmdp_gym.support import checks
from decoders import Episodes

FRESH_STEPS = 10_000
SCORES = ("accuracy", "return")
LOG, FRESH, CONTROL = range(3)  # streams of noise


@dataclass(frozen=True)
class Problem:
    """A seed fixes the instance of this package's environments, and all the noise.

    Attributes:
        env, keywords: The environment, named as for `bmdp record`, with keywords in plain JSON.
            Workers know an environment of your own by the name `module:Name-v0`.
        steps, horizon: The budget, and the longest episode.
        policy: What logs the data: "uniform", "persistent", "greedy", "habitual" or
            "distracted".
        epsilon: The chance that a step of the policy is uniformly random instead.
        score: "accuracy", or "return" where there are no true states to find.
        corrupt: The keywords of `bmdp_gym.corrupt`, for the log alone.
        shows_rewards: Whether decoders see the rewards. The planner always does.
        fresh_keywords: Changes to the environment for scoring, such as unseen images.
        action_levels: How many evenly spaced values stand for a continuous action.
        n_states: What a method is told. By default, how many true states the log visits.
        worst_return: What a failed run earns.
    """

    name: str
    env: str
    keywords: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    steps: int = 20_000
    horizon: int = 100
    policy: str = "uniform"
    epsilon: float = 0.0
    score: str = "accuracy"
    corrupt: Mapping[str, Any] = field(default_factory=dict)
    shows_rewards: bool = True
    fresh_keywords: Mapping[str, Any] = field(default_factory=dict)
    action_levels: int | None = None
    n_states: int | None = None
    worst_return: float = 0.0

    def __post_init__(self) -> None:
        try:
            as_json([dict(part) for part in (self.keywords, self.corrupt, self.fresh_keywords)])
        except (AttributeError, TypeError, ValueError):
            raise ValueError("a problem's keywords must be dicts of plain JSON") from None
        checks.whole_number("steps", self.steps)
        checks.whole_number("horizon", self.horizon)
        checks.one_of("policy", self.policy, BEHAVIOURS)
        checks.number("epsilon", self.epsilon, most=1)
        checks.one_of("score", self.score, SCORES)
        checks.number("worst_return", self.worst_return, least=-math.inf)
        if self.n_states is not None:
            checks.whole_number("n_states", self.n_states)
        elif self.score == "return":
            raise ValueError("a problem that is scored by return needs n_states, for baselines")

    def make_env(self, seed: int = 0, *, fresh: bool = False) -> gym.Env:
        """The environment that logs the data or, with `fresh`, the one that scores."""
        env = make_env(self.env, self._keywords(seed, fresh))
        if self.action_levels is not None:
            env = _with_levels(env, self.action_levels)
        if not isinstance(env.action_space, gym.spaces.Discrete) or env.action_space.start:
            raise ValueError(f"{self.env} needs actions numbered from 0, or action_levels")
        if env.observation_space.shape is None:
            raise ValueError(f"{self.env} must show ids or arrays, not {env.observation_space}")
        return env

    def log(self, seed: int = 0, steps: int | None = None) -> Rollouts:
        """The data, with its true states. Give a decoder `shown(log)` alone."""
        steps = self.steps if steps is None else checks.whole_number("steps", steps)
        log = self._play(seed, steps, LOG)
        return corrupt_rollouts(log, **{"seed": seed, **self.corrupt}) if self.corrupt else log

    def shown(self, log: Rollouts) -> Episodes:
        """All that a decoder may see of a log."""
        return log.episodes if self.shows_rewards else replace(log.episodes, rewards=None)

    def fresh(self, seed: int = 0, steps: int = FRESH_STEPS) -> Rollouts:
        """Other episodes of the same instance and policy, never corrupted."""
        return self._play(seed, checks.whole_number("steps", steps), FRESH)

    def is_exact(self, log: Rollouts) -> bool:
        """Whether the log is that of a block MDP, by a policy that looks only at the state."""
        is_block = log.emission is not None and not isinstance(log.emission, Aliased)
        return is_block and not self.corrupt and self.policy in ("uniform", "greedy", "habitual")

    def copies(self, count: int, seed: int, *, fresh: bool) -> Any:
        """`count` copies of the environment, as one vector environment."""
        if is_own(self.env) and self.action_levels is None:
            return gym.make_vec(full_id(self.env), count, **self._keywords(seed, fresh))
        return gym.vector.SyncVectorEnv([partial(self.make_env, seed, fresh=fresh)] * count)

    def _keywords(self, seed: int, fresh: bool) -> dict[str, Any]:
        own = {"horizon": self.horizon, "instance_seed": checks.whole_number("seed", seed, 0)}
        fixed = own if is_own(self.env) else {"max_episode_steps": self.horizon}
        return {**fixed, **self.keywords, **(self.fresh_keywords if fresh else {})}

    def _play(self, seed: int, steps: int, stream: int) -> Rollouts:
        with self.make_env(seed) as env:
            require_memory(3 * steps, env.observation_space)
        quotas = np.diff([*range(0, steps, self.horizon), steps])
        envs = self.copies(len(quotas), seed, fresh=stream == FRESH)
        return play(envs, quotas, self.policy, self.epsilon, noise_seed(seed, stream))


def noise_seed(seed: int, stream: int) -> int:
    """Far from every other, since Gymnasium seeds its copies with consecutive numbers."""
    return int(np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)[0] >> 1)


def _with_levels(env: Any, count: int) -> gym.Env:
    space = env.action_space
    if not isinstance(space, gym.spaces.Box):
        raise ValueError(f"action_levels needs continuous actions, not {space}")
    levels = np.linspace(space.low, space.high, checks.whole_number("action_levels", count, 2))
    return gym.wrappers.TransformAction(env, levels.__getitem__, gym.spaces.Discrete(count))
