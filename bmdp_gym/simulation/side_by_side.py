"""Run many episodes of the uniform policy at once, as arrays."""

from collections.abc import Iterable, Iterator

import gymnasium as gym
import numpy as np

from bmdp_gym.model import BlockMDP
from bmdp_gym.simulation.rollouts import Rollouts
from decoders.support.progress import track

GROUP = 4096  # episodes at a time: few enough for a step's arrays to stay in the cache
LONG_WORK = 10**6  # steps, from which a progress bar is worth drawing


def run_side_by_side(
    model: BlockMDP, episodes: int, horizon: int, group: int, rng: np.random.Generator
) -> Iterator[Rollouts]:
    """The episodes, a `group` at a time."""
    starts: Iterable[int] = range(0, episodes, group)
    steps: Iterable[int] = range(horizon)
    if episodes > group:
        starts = track(starts, "Simulating")
    elif episodes * horizon >= LONG_WORK:
        steps = track(steps, "Simulating")
    return (run_group(model, min(group, episodes - at), horizon, steps, rng) for at in starts)


def run_group(
    model: BlockMDP, episodes: int, horizon: int, steps: Iterable[int], rng: np.random.Generator
) -> Rollouts:
    emission = model.emission
    running = np.arange(episodes)
    states = model.draw_starts(episodes, rng)
    memory = emission.new_memory(episodes, rng)
    # Each list gets an array a step, with a row for each episode that was still running.
    owners, seen, visited, taken, paid = (
        [running],
        [emission.emit(states, rng, memory)],
        [states],
        [],
        [],
    )
    lengths = np.zeros(episodes, dtype=np.int64)
    terminated = np.zeros(episodes, dtype=bool)
    for step in steps:
        actions = rng.integers(model.n_actions, size=len(running))
        states, rewards = model.draw_steps(states, actions, rng)
        owners.append(running)
        seen.append(emission.emit(states, rng, memory))
        visited.append(states)
        taken.append(actions)
        paid.append(rewards)
        if (ended := model.terminal[states]).any():
            lengths[running[ended]], terminated[running[ended]] = step + 1, True
            running, states, memory = running[~ended], states[~ended], memory[~ended]
            if not len(running):
                break
    lengths[running] = len(taken)
    return Rollouts(
        observations=by_episode(seen, owners, lengths + 1),
        lengths=lengths,
        actions=by_episode(taken, owners[1:], lengths),
        rewards=by_episode(paid, owners[1:], lengths),
        terminated=terminated,
        truncated=lengths == horizon,
        observation_space=emission.space(),
        action_space=gym.spaces.Discrete(model.n_actions),
        latent_states=by_episode(visited, owners, lengths + 1),
        emission=emission,
    )


def by_episode(steps: list[np.ndarray], owners: list[np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """Reorder rows from step by step to episode by episode, and empty `steps` to free them."""
    firsts = np.cumsum(sizes) - sizes
    flat = np.empty((sizes.sum(), *steps[0].shape[1:]), steps[0].dtype)
    for step in reversed(range(len(steps))):
        flat[firsts[owners[step]] + step] = steps.pop()
    return flat
