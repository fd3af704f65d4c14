"""Estimating a return from a log.

`Random` with 100 contexts, 3 states, 3 actions and 10 steps an episode; a new instance and log
for each run, decoded with S given. Coverage is the share of runs whose 95% interval holds the
exact value. Errors are root mean squares. The rivals get the same log: self-normalised
per-decision importance sampling, told the logger's true propensities, and the raw table's model.
"""

import warnings

import gymnasium as gym
import numpy as np

import bmdp_gym
import decoders
from benchmarks.harness import Row
from bmdp_gym import agents

HORIZON, N_CONTEXTS, N_ACTIONS = 10, 100, 3
RUNS, SIZES = 100, (100, 300)
POLICIES = ("The plan from the same log", "A policy that goes by the context")


def importance_sampling(log, table):
    contexts, actions, rewards = (
        column.reshape(log.n_episodes, -1)
        for column in (log.observations, log.actions, log.rewards)
    )
    weights = np.cumprod(table[np.arange(HORIZON), contexts[:, :-1]] == actions, axis=1)
    matches = weights.sum(axis=0)
    means = (weights * rewards).sum(axis=0)[matches > 0] / matches[matches > 0]
    return HORIZON * means.mean()  # steps that no episode reaches count like the others


def raw_table(log, table):
    source, target = log.before_and_after(log.observations)
    cell, size = source * N_ACTIONS + log.actions, N_CONTEXTS * N_ACTIONS
    tried, value = np.bincount(cell, minlength=size), np.zeros(N_CONTEXTS)
    for actions in table[::-1]:
        returns = log.rewards + value[target]
        q = np.where(tried, np.bincount(cell, returns, size) / np.maximum(tried, 1), returns.mean())
        value = q[np.arange(N_CONTEXTS) * N_ACTIONS + actions]
    return value[log.observations[log.first_rows]].mean()


def one_run(episodes, seed):
    """For each policy: whether it is covered, our error, the rivals', and whether we warned."""
    sizes = {"n_contexts": N_CONTEXTS, "n_states": 3, "horizon": HORIZON}
    env = gym.make("bmdp_gym/Random-v0", instance_seed=seed, **sizes)
    model, log = env.unwrapped.model, bmdp_gym.simulate(env, episodes, seed=seed).episodes
    abstraction = decoders.decode(log, 3, seed=seed)
    plan = agents.plan(log, abstraction, horizon=HORIZON)
    rng = np.random.default_rng(seed)
    best = model.optimal_q(HORIZON)[0].argmax(axis=1)[model.decoding]
    mixed = np.where(rng.random(N_CONTEXTS) < 0.3, rng.integers(N_ACTIONS, size=N_CONTEXTS), best)
    tables = plan.choices(np.arange(N_CONTEXTS)).T, np.tile(mixed, (HORIZON, 1))
    for policy, table in zip((plan, lambda context: mixed[context]), tables, strict=True):
        exact = model.policy_value(table.astype(int), HORIZON)
        with warnings.catch_warnings(action="ignore"):
            found = agents.evaluate(log, policy, abstraction, horizon=HORIZON)
        values = found.value, importance_sampling(log, table), raw_table(log, table)
        yield found.low <= exact <= found.high, *np.subtract(values, exact), bool(found.warnings)


def run():
    for episodes in SIZES:
        runs = np.array([list(one_run(episodes, seed)) for seed in range(RUNS)])
        for name, results in zip(POLICIES, runs.swapaxes(0, 1), strict=True):
            ours, sampling, table = np.sqrt(np.mean(results[:, 1:4] ** 2, axis=0))
            covered, warned = results[:, [0, 4]].mean(axis=0)
            yield Row(
                f"{name}, {episodes} episodes, {RUNS} runs",
                f"covers {covered:.1%}, error {ours:.3f}, warns in {warned:.0%}",
                f"importance sampling {sampling:.3f}, raw table {table:.3f}",
            )
