"""Run a policy in an environment, and keep the episodes in memory."""

import copy
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions import Emission
from bmdp_gym.envs import BlockEnv
from bmdp_gym.simulation.limits import require_single_env, step_limit
from bmdp_gym.simulation.rollouts import Rollouts
from bmdp_gym.simulation.side_by_side import run_side_by_side
from bmdp_gym.support import checks
from bmdp_gym.support.policies import Policy, with_step
from bmdp_gym.support.spaces import stack
from bmdp_gym.wrappers import BlockObservation
from decoders.support.checks import require_room
from decoders.support.progress import track

# Wrappers that change nothing in an episode except, for TimeLimit, its length.
PASSIVE_WRAPPERS = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.TimeLimit,
)
INTEGERS = (int, np.integer)
FEW_EPISODES = 4  # up to here, stepping one by one is quicker than stepping arrays


def simulate(
    env: gym.Env,
    episodes: int,
    *,
    policy: Callable[..., Any] | None = None,
    seed: int = 0,
    horizon: int | None = None,
) -> Rollouts:
    """Run whole episodes of any Gymnasium `env`. The `seed` fixes its noise and uniform actions.

    `policy(observation, step)` or `policy(observation)` gives an action; the default is uniform.
    `horizon` cuts episodes short. Uniform episodes of this package's environments run side by
    side, as arrays. A policy may have a memory, so it is always asked in order.
    """
    require_single_env(env)
    episodes = checks.whole_number("episodes", episodes)
    rng = np.random.default_rng(checks.whole_number("seed", seed, least=0))
    policy = None if policy is None else with_step(policy)
    horizon = None if horizon is None else checks.whole_number("horizon", horizon)
    core = peel(env)
    if type(core) is BlockEnv:
        horizon = step_limit(env, horizon) or core.horizon
        require_memory(episodes * (horizon + 1), core.observation_space)
        if policy is None and episodes > FEW_EPISODES:
            return run_side_by_side(core.model, episodes, horizon, rng)
    else:
        require_memory(2 * episodes, env.observation_space)  # if each took only one step
    return run_one_by_one(env, episodes, horizon, policy, rng)


def require_memory(rows: int, space: Any) -> None:
    """Refuse at once a request that would slowly fill the machine."""
    size = math.prod(space.shape or ()) * np.dtype(space.dtype).itemsize
    require_room(rows * (size + 24))  # with a state, an action and a reward


def peel(env: gym.Env) -> gym.Env:
    """What lies under the passive wrappers."""
    while isinstance(env, PASSIVE_WRAPPERS):
        env = env.env
    return env


def emission_of(env: gym.Env) -> Emission | None:
    core = peel(env)
    if isinstance(core, BlockEnv):
        return core.model.emission
    return core.emission if isinstance(core, BlockObservation) else None


def run_one_by_one(
    env: gym.Env,
    episodes: int,
    horizon: int | None,
    policy: Policy | None,
    rng: np.random.Generator,
) -> Rollouts:
    # A seed of its own, or the uniform policy would echo the environment's noise.
    reset_seed = int(rng.integers(2**31))
    space = env.action_space
    act = uniform_policy(space, rng) if policy is None else checked_policy(policy, space)
    observations, states, actions, rewards, endings = [], [], [], [], []

    def keep(observation: Any, info: dict[str, Any]) -> None:
        observations.append(snapshot(observation))
        states.append(info.get("latent_state"))

    for episode in track(range(episodes), "Simulating"):
        observation, info = env.reset(seed=None if episode else reset_seed)
        keep(observation, info)
        step, terminated, truncated = 0, False, False
        while not (terminated or truncated):
            action = act(observation, step)
            actions.append(snapshot(action))
            observation, reward, terminated, truncated, info = env.step(action)
            keep(observation, info)
            rewards.append(float(reward))
            step += 1
            truncated = truncated or step == horizon
        endings.append((step, terminated, truncated))
    lengths, terminations, truncations = np.array(endings, dtype=np.int64).T
    known = all(isinstance(state, INTEGERS) for state in states)
    return Rollouts(
        observations=stack(observations, env.observation_space),
        lengths=lengths,
        actions=stack(actions, env.action_space),
        rewards=np.array(rewards),
        terminated=terminations.astype(bool),
        truncated=truncations.astype(bool),
        observation_space=env.observation_space,
        action_space=env.action_space,
        latent_states=np.array(states, dtype=np.int64) if known else None,
        emission=emission_of(env),
    )


def snapshot(value: Any) -> Any:
    """A copy, because some environments and policies reuse one array."""
    return value if isinstance(value, INTEGERS) else copy.deepcopy(value)


def uniform_policy(space: gym.Space, rng: np.random.Generator) -> Policy:
    if isinstance(space, gym.spaces.Discrete):
        first, count = int(space.start), int(space.n)
        return lambda observation, step: first + int(rng.random() * count)
    space = copy.deepcopy(space)  # the user's own keeps its seed
    space.seed(int(rng.integers(2**31)))
    return lambda observation, step: space.sample()


def checked_policy(policy: Policy, space: gym.Space) -> Policy:
    known: set[Any] = set()  # `contains` takes longer than a step, and integers repeat

    def act(observation: Any, step: int) -> Any:
        action = policy(observation, step)
        is_integer = isinstance(action, INTEGERS)
        if is_integer and action in known:
            return action
        # Environments with continuous actions commonly take any float type, and clip.
        is_box = isinstance(space, gym.spaces.Box)
        if not (np.shape(action) == space.shape if is_box else space.contains(action)):
            raise ValueError(f"the policy chose {action!r}, which is not in {space}")
        if is_integer:
            known.add(action)
        return action

    return act
