"""Stable-Baselines3 through `DecodeObservation`.

`examples/stable_baselines3_ppo.py` on instances 0 to 4 of `Random`, with 1,000 contexts. The
decoder gets 20,000 uniform steps, and PPO 10,240 of its own. Each figure is the share of the gain
from the uniform to the optimal policy, by the exact model. It runs only where Stable-Baselines3 is
installed, and takes some minutes.
"""

import importlib.util

import numpy as np

from benchmarks.harness import Row


def run():
    if importlib.util.find_spec("stable_baselines3") is None:
        return
    from examples.stable_baselines3_ppo import compare

    runs = [compare(seed) for seed in range(5)]
    values = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    uniform, optimal = values.pop("uniform policy"), values.pop("optimal policy")
    for name, value in values.items():
        share = (value - uniform) / (optimal - uniform)
        yield Row(name, f"{share.mean():.0%} ({share.min():.0%} to {share.max():.0%})")
