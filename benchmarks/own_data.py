"""Datasets of Gymnasium's toy-text environments.

Uniform random play, written by Minari's `create_dataset_from_buffers` and decoded by id with
default settings. None of these is a block MDP with few states, so what matters is that the verdict
says how much the states are worth. It is checked on as many fresh episodes again, by the mean
log-likelihood of the next observation under the abstraction, under one state, and under a count
table that is smoothed towards one state with the weight that suits the fresh episodes best.
"""

import warnings

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

import decoders
from benchmarks.harness import Row

CASES = {"Taxi": 300, "CliffWalking": 300, "Blackjack": 3000}


def record(name, episodes, seed):
    version = max(spec.version for spec in gym.registry.values() if spec.name == name)
    env = gym.make(f"{name}-v{version}", max_episode_steps=200)
    env.action_space.seed(seed)
    buffers = []
    for episode in range(episodes):
        observations, steps = [env.reset(seed=seed + episode)[0]], []
        while not steps or not any(steps[-1][2:]):
            action = env.action_space.sample()
            observation, *outcome, _ = env.step(action)
            observations.append(observation)
            steps.append((action, *outcome))
        if isinstance(observation, tuple):
            observations = tuple(map(list, zip(*observations, strict=True)))
        names = "actions", "rewards", "terminations", "truncations"
        columns = dict(zip(names, map(list, zip(*steps, strict=True)), strict=True))
        buffers.append(EpisodeBuffer(observations=observations, infos={}, **columns))
    with warnings.catch_warnings(action="ignore"):  # about the author and so on
        return minari.create_dataset_from_buffers(f"toy/{name}-v{seed}", buffers, env).id


def fresh_gains(abstraction, counts, fresh):
    """The abstraction's and the table's gain over one state, on steps between known contexts."""
    x, y = fresh.before_and_after(counts.contexts.lookup(fresh.observations))
    known = (x >= 0) & (y >= 0)
    x, a, y = x[known], counts.actions.lookup(fresh.actions)[known], y[known]
    table = np.zeros((counts.n_contexts, counts.n_actions, counts.n_contexts))
    table[counts.source, counts.action, counts.target] = counts.count
    arrivals = table.sum(axis=(0, 1)) + 0.5
    one_state = (arrivals / arrivals.sum())[y]

    states = abstraction.predict(counts.contexts.values)
    between = counts.between_states(states, abstraction.n_states) + 0.01
    between /= between.sum(axis=2, keepdims=True)
    emission = arrivals / np.bincount(states, arrivals)[states]
    blocks = between[states[x], a, states[y]] * emission[y]
    tables = [
        (table[x, a, y] + weight * one_state) / (table.sum(axis=2)[x, a] + weight)
        for weight in np.geomspace(0.01, 1000, 16)
    ]
    return np.log(blocks / one_state).mean(), max(np.log(t / one_state).mean() for t in tables)


def run():
    for name, episodes in CASES.items():
        dataset, fresh = record(name, episodes, 0), decoders.read(record(name, episodes, 10**6))
        for n_states in (None, 4):
            abstraction = decoders.decode(dataset, n_states)
            blocks, table = fresh_gains(abstraction, decoders.count(dataset), fresh)
            outcome = abstraction.verdict.outcome
            how = "given" if n_states else "chosen"
            yield Row(
                f"{name}, {episodes:,} episodes, {abstraction.n_states} states ({how})",
                f'"{outcome}"; gains {blocks:.2f}',
                f"the table gains {table:.2f}",
            )
