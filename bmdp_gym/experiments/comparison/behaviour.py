"""The policies that log a problem's data, and a loop that plays many episodes side by side.

These policies are part of the simulated world, so they may know the true state.
"""

import zlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.simulation.rollouts import Rollouts

# From the observations, the true states if any, and the previous actions, to the actions.
Behaviour = Callable[[np.ndarray, Any, np.ndarray], np.ndarray]


def uniform(envs: Any, rng: np.random.Generator) -> Behaviour:
    return lambda observations, *_: rng.integers(envs.single_action_space.n, size=len(observations))


def persistent(envs: Any, rng: np.random.Generator) -> Behaviour:
    """Repeats its last action, which builds up the momentum that control tasks need."""
    return lambda observations, states, previous: previous


def greedy(envs: Any, rng: np.random.Generator) -> Behaviour:
    """Takes one of the best actions of the true state."""
    if not hasattr(envs, "model"):
        raise ValueError("a greedy policy needs an environment with an exact model")
    q = envs.model.optimal_q(envs.horizon)[0]
    best = np.isclose(q, q.max(axis=1, keepdims=True))
    return lambda _, states, previous: (best[states] * rng.random(q[states].shape)).argmax(axis=1)


def habitual(envs: Any, rng: np.random.Generator) -> Behaviour:
    """Uniform on half of all models. On the others, each state has odds of its own."""
    if not hasattr(envs, "model"):
        raise ValueError("a habitual policy needs an environment with an exact model")
    # The habits belong to the instance, so that fresh episodes share them with the log.
    habits = np.random.default_rng(zlib.crc32(envs.model.transition.tobytes()))
    log_odds = habits.normal(0, 0.7 * habits.integers(2), envs.model.reward.shape)
    return lambda _, states, previous: rng.gumbel(log_odds[states]).argmax(axis=1)


def distracted(envs: Any, rng: np.random.Generator) -> Behaviour:
    """Counts the positive numbers at the end of the observation, where distractors are."""
    watched = envs.single_action_space.n - 1

    def act(observations: np.ndarray, *_: Any) -> np.ndarray:
        return (observations.reshape(len(observations), -1)[:, ::-1][:, :watched] > 0).sum(axis=1)

    return act


BEHAVIOURS = {one.__name__: one for one in (uniform, persistent, greedy, habitual, distracted)}


def play(envs: Any, quotas: np.ndarray, policy: str, epsilon: float, seed: int) -> Rollouts:
    """Take `quotas[i]` steps in copy i, each a uniformly random one with probability `epsilon`."""
    rng = np.random.default_rng([seed, 4])
    intended, explore = BEHAVIOURS[policy](envs, rng), uniform(envs, rng)
    observations, info = envs.reset(seed=seed)
    actions = explore(observations, None, quotas)
    left, ended = quotas.copy(), np.zeros(len(quotas), bool)
    rows = [(~ended, ~ended, observations, info.get("latent_state"), actions, 0.0 * left, ended)]
    while left.any():
        exploring = rng.random(len(left)) < epsilon
        chosen = intended(observations, info.get("latent_state"), actions)
        actions = np.where(exploring, explore(observations, None, actions), chosen)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        # A copy whose episode had ended has started again: that was no step.
        starting, ended, wanted = ended, terminated | truncated, left > 0
        states = info.get("latent_state")
        rows.append((wanted, starting, observations, states, actions, rewards, terminated))
        left -= wanted & ~starting
    return _as_rollouts(envs, *zip(*rows, strict=True))


def _as_rollouts(envs: Any, wanted: Any, starting: Any, observations: Any, *rest: Any) -> Rollouts:
    """Lay the copies end to end. Each argument has an array for each tick of the clock."""
    kept = np.stack(wanted, axis=1)

    def flat(ticks: Any) -> np.ndarray:
        return np.stack(ticks, axis=1)[kept]

    states, actions, rewards, terminations = rest
    first = flat(starting)
    lengths = np.diff([*np.flatnonzero(first), len(first)]) - 1
    terminated = flat(terminations)[np.cumsum(lengths + 1) - 1]
    return Rollouts(
        observations=flat(observations),
        lengths=lengths,
        actions=flat(actions)[~first],
        rewards=flat(rewards)[~first],
        terminated=terminated,
        truncated=~terminated,
        observation_space=envs.single_observation_space,
        action_space=envs.single_action_space,
        latent_states=None if states[0] is None else flat(states),
        emission=envs.model.emission if hasattr(envs, "model") else None,
    )


def returns_of(
    envs: gym.vector.VectorEnv, act: Callable[[Any, int], Any], horizon: int, seed: int
) -> np.ndarray:
    """The return of one episode in each copy. `act(observations, step)` takes a batch."""
    observations, _ = envs.reset(seed=seed)
    returns, running = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    actions = np.zeros(envs.num_envs, np.int64)
    for step in range(horizon):
        actions[running] = act(observations[running], step)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += running * rewards
        running &= ~(terminated | truncated)
        if not running.any():
            break
    return returns
