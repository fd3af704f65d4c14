"""Accuracy near the statistical limit.

The default decoder on 100-step episodes of the uniform policy, with rewards withheld, since the
oracle does not use them. The oracle knows the model and the true state of every other context. On
`Random`, S is 3, 5, 8, 12, 16 or 20, with 100 contexts a state and two instances of each, and a run
enters a row if the oracle's own error on it is under that row's bound. That knowledge is worth more
than 0.01 near the bound, so a second yardstick is a sampler that starts from the true labels.
"""

from collections.abc import Iterator
from functools import partial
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
EFFORT = 4


def trial(setting: dict[str, Any]) -> dict[str, float]:
    keywords = dict(setting)
    name, per_context, seed = (keywords.pop(key) for key in ("name", "per_context", "seed"))
    env = BlockEnv(name, 100, instance_seed=seed, **keywords)
    model = env.model
    data = without_rewards(bmdp_gym.simulate(env, model.n_contexts * per_context // 100, seed=seed))
    decode = partial(decoders.decode, data, seed=seed, verdict=False)
    abstraction, oracle = decode(model.n_states), oracle_error(model, data)
    error, is_random = decoding_error(model, abstraction), name == "Random"
    is_lost = is_random and oracle < 0.05 and error > 0.1
    return {
        "n_states": model.n_states,
        "per_context": per_context,
        "oracle": oracle,
        "sampler": sampler_error(model, data, seed) if is_random else 0.0,
        "error": error,
        "claimed": abstraction.expected_error,
        "chosen": decode().n_states if is_random and oracle < 0.02 else 0,
        "patient": decoding_error(model, decode(model.n_states, effort=EFFORT)) if is_lost else 0.0,
    }


def sampler_error(model: bmdp_gym.BlockMDP, data: decoders.Episodes, seed: int) -> float:
    counts, rng = decoders.Counts.from_episodes(data), np.random.default_rng(seed)
    truth = model.decoding[counts.contexts.values]
    start = Partition(Fitter.of(counts, model.n_states, 1, rng).graph(), truth)
    return decoders.misclassification(truth, sample(start, 100, rng).proba.argmax(1))


def measure(settings: list[dict[str, Any]]) -> np.recarray:
    runs = list(map_in_order(trial, settings))
    return np.rec.fromrecords([tuple(run.values()) for run in runs], names=list(runs[0]))


def two_state_rows() -> Iterator[Row]:
    for per_context in 4, 3:
        setting = {"name": "TwoState", "n_contexts": 10**4, "per_context": per_context}
        runs = measure([setting | {"seed": seed} for seed in range(6)])
        case = f"`TwoState`, n = 10⁴, ε = 0.3, {per_context} transitions a context, 6 runs"
        measured = f"{runs.error.mean():.3f} (claimed {runs.claimed.mean():.3f})"
        yield Row(case, measured, f"the oracle {runs.oracle.mean():.3f}")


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
        by_sampler = np.sum(kept.error - kept.sampler <= 0.01)
        measured = f"within 0.01 in {np.sum(gap <= 0.01)} of {len(gap)} runs"
        yield Row(case, measured, f"within 0.01 of the sampler in {by_sampler}")

    if len(lost := runs[(runs.oracle < 0.05) & (runs.error > 0.1)]):
        measured = f"{len(lost)}, which claim errors of {lost.claimed.min():.2f} or more"
        patient = f"{np.sum(lost.patient > 0.1)} with `effort={EFFORT}`"
        yield Row("Those runs with an error over 0.1", measured, patient)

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
