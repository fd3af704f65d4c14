"""The policies that log a problem's data, and a loop that plays many episodes side by side.

These policies are part of the simulated world, so they may know the true state.
"""

import zlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.experiments.comparison.actions import Numbered
from bmdp_gym.simulation.rollouts import Rollouts
from bmdp_gym.support.policies import checked_actions, with_step
from bmdp_gym.support.spaces import from_vector_env
from decoders.data import batches

# From the observations, the true states if any, the previous actions and the number of each step,
# to the actions. The step is ENDED where the action will be ignored.
Behaviour = Callable[[Any, Any, np.ndarray, np.ndarray], np.ndarray]
ENDED = -1


def uniform(envs: Any, rng: np.random.Generator) -> Behaviour:
    return lambda *_: rng.integers(envs.single_action_space.n, size=envs.num_envs)


def persistent(envs: Any, rng: np.random.Generator) -> Behaviour:
    """Repeats its last action, which builds up the momentum that control tasks need."""
    return lambda observations, states, previous, steps: previous


def greedy(envs: Any, rng: np.random.Generator) -> Behaviour:
    """Takes one of the best actions of the true state."""
    if not hasattr(envs, "model"):
        raise ValueError("a greedy policy needs an environment with an exact model")
    q = envs.model.optimal_q(envs.horizon)[0]
    best = np.isclose(q, q.max(axis=1, keepdims=True))
    return lambda _, states, *__: (best[states] * rng.random(q[states].shape)).argmax(axis=1)


def habitual(envs: Any, rng: np.random.Generator) -> Behaviour:
    """Uniform on half of all models. On the others, each state has odds of its own."""
    if not hasattr(envs, "model"):
        raise ValueError("a habitual policy needs an environment with an exact model")
    # The habits belong to the instance, so that fresh episodes share them with the log.
    habits = np.random.default_rng(zlib.crc32(envs.model.transition.tobytes()))
    log_odds = habits.normal(0, 0.7 * habits.integers(2), envs.model.reward.shape)
    return lambda _, states, *__: rng.gumbel(log_odds[states]).argmax(axis=1)


def distracted(envs: Any, rng: np.random.Generator) -> Behaviour:
    """Counts the positive numbers at the end of the observation, where distractors are."""
    watched = envs.single_action_space.n - 1

    def act(observations: Any, *_: Any) -> np.ndarray:
        numbers = batches.leaves(observations)[-1].reshape(envs.num_envs, -1)
        return (numbers[:, ::-1][:, :watched] > 0).sum(axis=1)

    return act


BEHAVIOURS = {one.__name__: one for one in (uniform, persistent, greedy, habitual, distracted)}


def following(policy: Callable[..., Any], envs: Any) -> Behaviour:
    """A user's policy in a single copy. It gives the environment's own actions."""
    [env], policy = envs.envs, with_step(policy)

    def act(observations: Any, states: Any, previous: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if steps[0] == ENDED:
            return previous
        [observation] = batches.rows(batches.take(observations, [0]), keep_arrays=True)
        action = policy(observation, int(steps[0]))
        number = env.number(action) if isinstance(env, Numbered) else action
        return checked_actions([number], env.action_space.n, 1)

    return act


def play(envs: Any, quotas: np.ndarray, policy: Any, epsilon: float, seed: int) -> Rollouts:
    """Take `quotas[i]` steps in copy i, each a uniformly random one with probability `epsilon`."""
    rng, space = np.random.default_rng([seed, 4]), envs.single_observation_space
    intended = following(policy, envs) if callable(policy) else BEHAVIOURS[policy](envs, rng)
    explore: Callable[..., np.ndarray] = uniform(envs, rng)
    observations, info = envs.reset(seed=seed)
    observations, states, actions = from_vector_env(observations, space), _states(info), explore()
    left, steps, ended = quotas.copy(), 0 * quotas, np.zeros(len(quotas), bool)
    rows = [(~ended, ~ended, observations, states, actions, 0.0 * left, ended)]
    while left.any():
        exploring = rng.random(len(left)) < epsilon
        chosen = intended(observations, states, actions, steps)
        actions = np.where(exploring, explore(), chosen)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        observations, states = from_vector_env(observations, space), _states(info)
        # A copy whose episode had ended has started again: that was no step.
        starting, ended, wanted = ended, terminated | truncated, left > 0
        rows.append((wanted, starting, observations, states, actions, rewards, terminated))
        left -= wanted & ~starting
        steps = np.where(ended, ENDED, steps + 1)
    return _as_rollouts(envs, *zip(*rows, strict=True))


def _states(info: dict[str, Any]) -> np.ndarray | None:
    """The true states, if every copy gives one as a whole number."""
    states = np.asarray(info.get("latent_state"))
    is_known = (
        states.ndim == 1 and states.dtype.kind in "iub" and np.all(info.get("_latent_state", 1))
    )
    return states if is_known else None


def _as_rollouts(envs: Any, wanted: Any, starting: Any, observations: Any, *rest: Any) -> Rollouts:
    """Lay the copies end to end. Each argument has an array for each tick of the clock."""
    kept = np.stack(wanted, axis=1)

    def flat(ticks: Any) -> np.ndarray:
        return batches.apply(lambda *parts: np.stack(parts, axis=1)[kept], *ticks)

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
        latent_states=None if any(tick is None for tick in states) else flat(states),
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
        batch = from_vector_env(observations, envs.single_observation_space)
        actions[running] = act(batches.take(batch, running), step)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += running * rewards
        running &= ~(terminated | truncated)
        if not running.any():
            break
    return returns
