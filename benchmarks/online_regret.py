"""Regret on raw contexts, decoded states and true states.

`bmdp experiment regret`: UCB-VI for 1,000 episodes of 10 steps on 10 instances of `Random` with 5
states. Regret sums the exact gaps V* − Q* of the actions taken. An instance keeps its latent model
and its noise at every size, so the agent on true states meets the same problem each time. The
decoder first gets uniform episodes, doubled until it expects to err on 0.05% of the contexts or
has had 320 steps a context. Their regret is listed apart.
"""

import tempfile

from benchmarks.harness import Row
from bmdp_gym import experiments
from bmdp_gym.experiments.regret import EXPERIMENT, METHODS


def run():
    with tempfile.TemporaryDirectory() as folder:
        last = experiments.run(EXPERIMENT, folder, jobs=1).where(episode=1000)
    for n in last.distinct("n_contexts"):
        runs = [last.where(n_contexts=n, method=method) for method in METHODS]
        raw, decoded, true = (part.column("regret").mean() for part in runs)
        yield Row(f"n = {n:,}: raw, decoded, true", f"{raw:,.0f}, {decoded:.1f}, {true:.1f}")
        yield Row(f"n = {n:,}: decoded / true", f"{decoded / true:.2f}")
        spent = runs[1].column("decoding_episodes")
        cost = (spent * runs[1].column("uniform_regret") / 1000).mean()
        yield Row(
            f"n = {n:,}: episodes spent on decoding", f"{spent.mean():,.0f} (regret {cost:,.0f})"
        )
