"""Run a policy in an environment."""

import copy
import math
import shutil
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.emissions import Emission
from bmdp_gym.envs import BlockEnv
from bmdp_gym.simulation.limits import require_single_env, step_limit
from bmdp_gym.simulation.rollouts import Rollouts
from bmdp_gym.simulation.side_by_side import GROUP, run_side_by_side
from bmdp_gym.support import checks
from bmdp_gym.support.policies import Policy, with_step
from bmdp_gym.support.spaces import parts_of, stack
from bmdp_gym.wrappers import BlockObservation
from decoders.data import batches, streaming
from decoders.data.pile import Pile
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
PART_BYTES = 1 << 26  # of the observations of a large run that are simulated before they are stored
# A state, an action and a reward in arrays; a step as Python objects; and an episode's HDF5 groups.
STEP_BYTES, OBJECT_BYTES, EPISODE_BYTES = 24, 200, 1_000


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
    parts = played(env, episodes, policy, seed, horizon, store=None)
    return Rollouts.joined(parts, Pile(room=np.inf))


def played(
    env: gym.Env,
    episodes: int,
    policy: Callable[..., Any] | None,
    seed: int,
    horizon: int | None,
    store: Path | None,
) -> Iterator[Rollouts]:
    """The episodes of `simulate`, a few at a time. They must fit in the folder `store`, if any."""
    require_single_env(env)
    episodes = checks.whole_number("episodes", episodes)
    rng = np.random.default_rng(checks.whole_number("seed", seed, least=0))
    policy = None if policy is None else with_step(policy)
    horizon = None if horizon is None else checks.whole_number("horizon", horizon)
    core, space = peel(env), env.observation_space
    rows = fewest = 2  # of an episode, if it took only one step
    if type(core) is BlockEnv:
        horizon = step_limit(env, horizon) or core.horizon
        rows, fewest = horizon + 1, 2 if core.model.terminal.any() else horizon + 1
    if store is None:
        require_memory(episodes * rows, space)
    else:
        require_disk(episodes * (fewest * (bytes_of(space) + STEP_BYTES) + EPISODE_BYTES), store)
        require_room(min(episodes, GROUP) * rows * STEP_BYTES)
    if type(core) is BlockEnv and policy is None:
        size = rows * bytes_of(space) * bool(space.shape)  # of an episode's vectors or images
        is_large = episodes * size > streaming.HELD_BYTES
        group = min(PART_BYTES // size if is_large else GROUP, GROUP, episodes)
        if group > FEW_EPISODES:
            return run_side_by_side(core.model, episodes, rows - 1, group, rng)
    return run_one_by_one(env, episodes, horizon, policy, rng, store)


def bytes_of(space: gym.Space) -> int:
    """The size of one value in a batch."""
    parts = batches.leaves(parts_of(space))
    return sum(math.prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts)


def require_memory(rows: int, space: Any) -> None:
    """Refuse at once a request that would slowly fill the machine."""
    require_room(rows * (bytes_of(space) + STEP_BYTES))


def require_disk(n_bytes: int, folder: Path) -> None:
    if n_bytes > (free := shutil.disk_usage(folder).free):
        raise ValueError(
            f"the data takes at least {n_bytes / 1e9:,.1f} GB, and the disk of {folder} has "
            f"{free / 1e9:,.1f} GB free"
        )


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
    store: Path | None,
) -> Iterator[Rollouts]:
    # A seed of its own, or the uniform policy would echo the environment's noise.
    reset_seed = int(rng.integers(2**31))
    space = env.action_space
    act = uniform_policy(space, rng) if policy is None else checked_policy(policy, space)
    most_rows = PART_BYTES // (bytes_of(env.observation_space) + OBJECT_BYTES) + 1
    remaining = iter(track(range(episodes), "Simulating"))

    def run_part(first: int) -> Rollouts:
        observations: list[Any] = []
        states, actions, rewards, endings = [], [], [], []
        pile = Pile(np.inf if store is None else 2 * PART_BYTES, store)  # for a very long episode

        def keep(observation: Any, info: dict[str, Any]) -> None:
            if len(observations) == most_rows:
                pile.add(stack(observations, env.observation_space))
                observations.clear()
            observations.append(snapshot(observation))
            states.append(info.get("latent_state"))

        for episode in chain([first], remaining):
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
            if len(states) >= most_rows:
                break
        pile.add(stack(observations, env.observation_space))
        lengths, terminations, truncations = np.array(endings, dtype=np.int64).T
        known = all(isinstance(state, INTEGERS) for state in states)
        return Rollouts(
            observations=pile.joined(),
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

    return map(run_part, remaining)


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
