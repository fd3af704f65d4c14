"""Planning from offline data.

Exact returns of `plan` at its defaults, for logs of two sizes from a uniform logger and two from
an expert that acts at random a fifth of the time; means of 4 logs (12 on FrozenLake). The decoder
is told a number of states, except on FrozenLake. Each rival figure is the better of two plans on
plain means, on the raw table (t) and on the states alone (s). "Deviating" is a block MDP of 200
contexts and 5 states in which a share of each context's moves and rewards is its own. The first
row is the share of the gain over random play that is missed on `Random` (2,000 contexts, 5 states).
After ± is the standard error of the difference from the rival.
"""

from functools import partial
from importlib.util import find_spec

import gymnasium as gym
import numpy as np

import bmdp_gym
import decoders
from benchmarks import _tabular_problems as problems
from benchmarks.harness import Row
from bmdp_gym.agents import plan

# The problem of a seed, the states that the decoder is told, the logs, and their episodes.
CASES = {
    "Taxi": (lambda _: problems.toy_text("Taxi"), 10, 4, (30, 150, 50, 500)),
    "Blackjack": (lambda _: problems.blackjack(), 8, 4, (1_000, 10_000) * 2),
    "FrozenLake": (lambda _: problems.toy_text("FrozenLake"), None, 12, (300, 3_000, 30, 300)),
    **{
        f"Deviating by {share}": (partial(problems.deviating, share), 5, 4, (400, 3_000) * 2)
        for share in (0, 0.4, 0.8)
    },
}
RANDOMNESS = 1, 1, 0.2, 0.2
FIRST_SEED = 100


class RawTable:
    def __init__(self, n_contexts):
        self.n_states = n_contexts

    def predict(self, contexts):
        return contexts


def tables(log, n_contexts, n_states, horizon, seed):
    """The actions of the default plan, of the raw table and of the states alone."""
    abstraction = decoders.decode(log, n_states, seed=seed, robust=False)
    plain = partial(plan, log, horizon=horizon, pessimism=0, by_observation=False)
    plans = plan(log, abstraction, horizon=horizon), plain(RawTable(n_contexts)), plain(abstraction)
    return [policy.choices(np.arange(n_contexts)).T.astype(int) for policy in plans]


def returns(problem, logger, episodes, n_states, seed):
    log = problem.log(logger, episodes, seed)
    return [*map(problem.value, tables(log, len(problem.start), n_states, problem.horizon, seed))]


def losses(seed):
    env = gym.make("bmdp_gym/Random-v0", n_contexts=2_000, horizon=20, instance_seed=seed)
    model, log = env.unwrapped.model, bmdp_gym.simulate(env, 2_000, seed=seed).episodes
    best, uniform = model.optimal_value(20), model.policy_value(None, 20)
    values = [model.policy_value(table, 20) for table in tables(log, 2_000, 5, 20, seed)]
    return (best - np.array(values)) / (best - uniform)


def compared(values):
    """Our mean with the standard error of its lead, and the better rival's mean."""
    means = values.mean(axis=0)
    rival = 1 + means[1:].argmax()
    error = (values[:, 0] - values[:, rival]).std(ddof=1) / np.sqrt(len(values))
    return f"{means[0]:.3g} ± {error:.1g}", f"{means[rival]:.3g} {'ts'[rival - 1]}"


def run():
    ours, table, _ = np.mean([losses(seed) for seed in range(10)], axis=0)
    yield Row("Loss at 20 transitions a context", f"{ours:.2%}", f"{table:.0%} t")
    for name, (problem_of, n_states, n_logs, sizes) in CASES.items():
        cells, seeds = [], range(FIRST_SEED, FIRST_SEED + n_logs)
        for randomness, episodes in zip(RANDOMNESS, sizes, strict=True):
            values = [
                returns(problem, problem.logger(randomness), episodes, n_states, seed)
                for seed, problem in zip(seeds, map(problem_of, seeds), strict=True)
            ]
            cells.append(compared(np.array(values)))
        yield Row(
            f"{name}: {'; '.join(f'{n:,}' for n in sizes)} episodes",
            *map("; ".join, zip(*cells, strict=True)),
        )
    if find_spec("icu_sepsis"):
        seeds = range(FIRST_SEED, FIRST_SEED + 4)
        values = [returns(*problems.sepsis(), 10_000, None, seed) for seed in seeds]
        case = "ICU-Sepsis: 10,000 episodes of the clinicians, who earn 0.78; S not given"
        yield Row(case, *compared(np.array(values)))
