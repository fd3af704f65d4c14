"""What online agents share: playing episodes, and the scale of returns."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from bmdp_gym.simulation.limits import require_single_env, step_limit
from bmdp_gym.support import checks
from decoders.support.limits import MAX_ACTIONS, require_at_most
from decoders.support.progress import track

ReturnRange = tuple[float, float]


class Trajectory(NamedTuple):
    """`seen` has one entry more than the others. Its last is None if the episode ended early."""

    seen: list[Any]
    actions: list[int]
    rewards: list[float]


class Interaction:
    """An agent's only access to an environment. Actions are numbered from 0, and `info` is dropped.

    `horizon` is the shorter of the one given and the environment's own time limit.
    """

    def __init__(
        self,
        env: gym.Env,
        episodes: int,
        horizon: int | None,
        seed: int,
        return_range: ReturnRange | None = None,
    ) -> None:
        require_single_env(env)
        if not isinstance(space := env.action_space, gym.spaces.Discrete):
            raise ValueError(f"the agents need Discrete actions, not {space}")
        require_at_most(int(space.n), MAX_ACTIONS, "actions")
        self.n_actions, self.first_action = int(space.n), int(space.start)
        self.episodes = checks.whole_number("episodes", episodes)
        self.horizon = horizon_of(env, horizon)
        self.rng = np.random.default_rng(checks.whole_number("seed", seed, least=0))
        self.return_range = return_range
        self.returns: list[float] = []
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._env, self._budget = env, iter(track(range(self.episodes), "Learning"))
        self._reset_seed = int(self.rng.integers(2**31))
        self._least_reward = self._most_reward = self._most_to_go = 0.0
        self._best_return, self._step_cost = -math.inf, 0.0

    @property
    def has_budget(self) -> bool:
        return len(self.returns) < self.episodes

    def play(
        self,
        see: Callable[[Any, int], Any],
        choose: Callable[[Any, int], int],
        count: int | None = None,
    ) -> Iterator[Trajectory]:
        """Episodes in which the action is `choose(see(observation, step), step)`.

        They go on until there are `count` of them, or else until the budget is spent.
        """
        for _ in itertools.islice(self._budget, count):
            observation, _ = self._env.reset(seed=None if self.returns else self._reset_seed)
            seen, actions, rewards = [see(observation, 0)], [], []
            for step in range(self.horizon):
                actions.append(choose(seen[-1], step))
                action = self.first_action + actions[-1]
                observation, reward, terminated, truncated, _ = self._env.step(action)
                rewards.append(float(reward))
                if terminated or (truncated and step + 1 < self.horizon):
                    seen.append(None)
                    break
                seen.append(see(observation, step + 1))
            self._note(rewards)
            yield Trajectory(seen, actions, rewards)

    def one_of(self, actions: Any = None) -> int:
        """A random one of some actions, or of all."""
        actions = range(self.n_actions) if actions is None else actions
        return int(actions[int(self.rng.random() * len(actions))])

    def _note(self, rewards: list[float]) -> None:
        to_go = list(itertools.accumulate(reversed(rewards)))
        total = to_go[-1]
        if not math.isfinite(total):
            raise ValueError("the environment paid a reward that is NaN or infinite")
        if self.return_range is not None:
            low, high = self.return_range
            slack = 1e-6 * (high - low)
            if not low - slack <= total <= high + slack:
                raise ValueError(
                    f"an episode returned {total:g}, outside the range from {low:g} to {high:g}: "
                    "give a return_range that holds every return"
                )
        self.returns.append(total)
        if total > self._best_return:
            self._best_return = total
            self._step_cost = -sum(reward for reward in rewards if reward < 0) / len(rewards)
        self._least_reward = min(self._least_reward, *rewards)
        self._most_reward = max(self._most_reward, *rewards)
        self._most_to_go = max(self._most_to_go, *to_go)

    def ceilings(self) -> np.ndarray:
        """For each step, the most that can plausibly be earned from there on.

        Without a stated range, it starts at 1 and keeps well ahead of anything that was earned.
        """
        if self.return_range is not None:
            return np.full(self.horizon, max(self.return_range[1], self._most_to_go))
        by_rewards = self._steps_left * max(1.0, self._most_reward)
        return np.minimum(by_rewards, max(1.0, 2 * self._most_to_go))

    def optimistic_values(self) -> np.ndarray:
        """For each step, what the untried is worth: the ceiling, and the cost of the way."""
        return self.ceilings() + self.horizon * self._step_cost

    def floors(self) -> np.ndarray:
        """For each step, the least that the rewards so far can add up to from there on."""
        return self._steps_left * self._least_reward

    @property
    def _steps_left(self) -> np.ndarray:
        return np.arange(self.horizon, 0, -1.0)


def horizon_of(env: gym.Env, horizon: int | None) -> int:
    given = None if horizon is None else checks.whole_number("horizon", horizon)
    limits = step_limit(env, given), getattr(env.unwrapped, "horizon", None)
    if not (known := [limit for limit in limits if isinstance(limit, int)]):
        raise ValueError("the environment has no time limit, so give a horizon")
    return min(known)


def is_finite(space: gym.Space) -> bool:
    """Whether observations can be expected to repeat."""
    if isinstance(space, gym.spaces.Dict):
        return all(map(is_finite, space.values()))
    if isinstance(space, gym.spaces.Tuple):
        return all(map(is_finite, space))
    if isinstance(space, gym.spaces.Box):
        is_whole = np.issubdtype(space.dtype, np.integer)
        return is_whole and np.log2(1.0 + space.high - space.low).sum() <= 32
    kinds = gym.spaces.Discrete, gym.spaces.MultiDiscrete, gym.spaces.MultiBinary, gym.spaces.Text
    return isinstance(space, kinds)


def key_of(observation: Any) -> Hashable:
    """Equal observations of a finite space get equal keys, whatever their types."""
    if isinstance(observation, int | str):
        return observation
    if isinstance(observation, dict):
        return tuple(key_of(observation[name]) for name in sorted(observation))
    if isinstance(observation, tuple | list):
        return tuple(map(key_of, observation))
    array = np.asarray(observation)
    return tuple(array.ravel().tolist()) if array.ndim else array.item()


def with_room(array: np.ndarray, rows: int) -> np.ndarray:
    """The array, or a copy padded with zeros to hold `rows`. Doubling keeps growth linear."""
    if rows <= len(array):
        return array
    larger = np.zeros((2 * rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
