"""Planning from offline data.

`Random` with 2,000 contexts, 5 states, 3 actions and 20 steps an episode; instances 0 to 9. The
loss is the share of the gain from the uniform to the optimal policy that a plan misses, by the
exact model. The raw table is the same planner with every context as a state of its own.
"""

import gymnasium as gym
import numpy as np

import bmdp_gym
import decoders
from benchmarks.harness import Row
from bmdp_gym.agents import plan

SEEDS, N_CONTEXTS, HORIZON = range(10), 2_000, 20
EPISODES = 20 * N_CONTEXTS // HORIZON
DECODED, RAW = (0.25, 0.5, 1), (1, 2, 5, 10, 20, 40)  # multiples of those episodes


class RawTable:
    n_states = N_CONTEXTS

    def predict(self, contexts):
        return contexts


def losses(seed):
    env = gym.make("bmdp_gym/Random-v0", n_contexts=N_CONTEXTS, horizon=HORIZON, instance_seed=seed)
    model, policies = env.unwrapped.model, []
    for multiple in DECODED:
        data = bmdp_gym.simulate(env, int(multiple * EPISODES), seed=seed).episodes
        policies.append(plan(data, decoders.decode(data, 5, seed=seed), horizon=HORIZON))
    for multiple in RAW:
        data = bmdp_gym.simulate(env, multiple * EPISODES, seed=seed).episodes
        policies.append(plan(data, RawTable(), horizon=HORIZON).q.argmax(axis=2))
    best, uniform = model.optimal_value(HORIZON), model.policy_value(None, HORIZON)
    return [(best - model.policy_value(policy, HORIZON)) / (best - uniform) for policy in policies]


def needed(loss, multiples, curve):
    """Interpolated on logarithmic scales, and never beyond the multiples that were measured."""
    return np.exp(np.interp(-np.log(loss), -np.log(curve), np.log(multiples)))


def run():
    table = np.array([losses(seed) for seed in SEEDS])
    decoded, raw = np.split(table.mean(axis=0), [len(DECODED)])
    measured = f"{decoded[-1]:.2%} (worst {table[:, len(DECODED) - 1].max():.2%})"
    yield Row("Loss of `plan`, 20 transitions a context", measured)
    for name, multiples, curve in (("`plan`", DECODED, decoded), ("the raw table", RAW, raw)):
        points = ", ".join(f"{m}×: {loss:.2%}" for m, loss in zip(multiples, curve, strict=True))
        yield Row(f"Loss of {name}, by multiple of that data", points)
    same = needed(decoded[-1], RAW, raw)
    measured = f"{'over ' * bool(raw[-1] > decoded[-1])}{same:.0f} times"
    yield Row("Data that the raw table needs to lose as little", measured)
    ratio = needed(0.05, RAW, raw) / needed(0.05, DECODED, decoded)
    case = "Data that the raw table needs to lose 5%, over what `plan` needs for that"
    yield Row(case, f"{ratio:.1f} times")
