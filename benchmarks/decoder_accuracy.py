"""Accuracy near the statistical limit.

The default decoder on 100-step episodes of the uniform policy, with rewards withheld, since the
oracle does not use them. The oracle knows the model and the true state of every other context. On
`Random`, each S has 100 contexts a state and two instances at each of several amounts of data,
and a run enters a row if the oracle's own error on it is under that row's bound.

The oracle's knowledge is worth more than 0.01 near that bound, so a second yardstick is a sampler
of the posterior that starts from the true labels. What it gets wrong is left open by the data.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

import bmdp_gym
import decoders
from benchmarks.harness import Row
from bmdp_gym.envs import BlockEnv
from bmdp_gym.theory import oracle_error
from bmdp_gym.theory.contexts import decoding_error, without_rewards
from decoders.methods.counting.fitting import Fitter
from decoders.methods.counting.partition import Partition
from decoders.methods.counting.posterior import sample
from decoders.support.parallel import map_in_order

STATES = (3, 5, 8, 12, 16, 20)
TRANSITIONS = (10, 15, 20, 30)


def trial(setting: dict[str, Any]) -> dict[str, float]:
    keywords = dict(setting)
    name, per_context, seed = (keywords.pop(key) for key in ("name", "per_context", "seed"))
    env = BlockEnv(name, 100, instance_seed=seed, **keywords)
    model = env.model
    data = without_rewards(bmdp_gym.simulate(env, model.n_contexts * per_context // 100, seed=seed))
    abstraction = decoders.decode(data, model.n_states, seed=seed)
    oracle = oracle_error(model, data)
    is_judged = name == "Random" and oracle < 0.02
    return {
        "n_states": model.n_states,
        "per_context": per_context,
        "oracle": oracle,
        "sampler": sampler_error(model, data, seed) if name == "Random" else 0,
        "error": decoding_error(model, abstraction),
        "claimed": abstraction.expected_error,
        "chosen": decoders.decode(data, seed=seed).n_states if is_judged else 0,
    }


def sampler_error(model: bmdp_gym.BlockMDP, data: decoders.Episodes, seed: int) -> float:
    counts, rng = decoders.Counts.from_episodes(data), np.random.default_rng(seed)
    truth = model.decoding[counts.contexts.values]
    start = Partition(Fitter.of(counts, model.n_states, 1, rng).graph(), truth)
    return decoders.misclassification(truth, sample(start, 100, rng)[0].argmax(1))


def measure(settings: list[dict[str, Any]]) -> np.recarray:
    runs = list(map_in_order(trial, settings))
    return np.rec.fromrecords([tuple(run.values()) for run in runs], names=list(runs[0]))


def two_state_rows() -> Iterator[Row]:
    for per_context, _target in (4, 0.16), (3, 0.25):
        setting = {"name": "TwoState", "n_contexts": 10**4, "per_context": per_context}
        runs = measure([setting | {"seed": seed} for seed in range(6)])
        case = f"`TwoState`, n = 10⁴, ε = 0.3, {per_context} transitions a context, 6 runs"
        measured = f"{runs.error.mean():.3f} (claimed {runs.claimed.mean():.3f})"
        yield Row(case, measured)


def random_rows() -> Iterator[Row]:
    runs = measure(
        [
            {"name": "Random", "n_states": n, "n_contexts": 100 * n, "per_context": k, "seed": seed}
            for n, k, seed in product(STATES, TRANSITIONS, range(2))
        ]
    )
    for per_context in TRANSITIONS:
        kept = runs[(runs.oracle < 0.05) & (runs.per_context == per_context)]
        gap = kept.error - kept.oracle
        case = f"`Random`, {per_context} transitions a context, oracle under 0.05: error above it"
        measured = f"within 0.01 in {np.sum(gap <= 0.01)} of {len(gap)} runs"
        if np.any(gap > 0.01):
            missed = ", ".join(map(str, np.unique(kept.n_states[gap > 0.01])))
            measured += (
                f"; median {np.median(gap):.3f}, worst {gap.max():.3f}; misses at S = {missed}"
            )
        yield Row(case, measured)

    kept = runs[runs.oracle < 0.05]
    gap = kept.error - kept.sampler
    measured = f"within 0.01 in {np.sum(gap <= 0.01)} of {len(gap)} runs"
    if len(far := kept[gap > 0.01]):
        measured += f"; the others claim errors of {far.claimed.min():.2f} or more"
    yield Row("The same runs: error above the sampler's", measured)

    kept = runs[runs.oracle < 0.02]
    is_right = kept.chosen == kept.n_states
    measured = f"{is_right.mean():.1%} of {len(kept)} runs"
    yield Row("`Random`, oracle under 0.02: S chosen", measured)
    gap = np.abs(runs.claimed - runs.error)
    measured = f"within 0.03 in {np.sum(gap <= 0.03)} of {len(gap)} runs; worst {gap.max():.3f}"
    yield Row("`Random`: claimed against actual error", measured)


def run() -> Iterator[Row]:
    yield from two_state_rows()
    yield from random_rows()
