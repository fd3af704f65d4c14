"""Accuracy on the two-state problem.

The 28 clean points of the published sweeps over H, T and ε, with 100 contexts and 30 runs a point.
Every method meets the same data, without rewards, and is told that there are two states. The error
is over all contexts, seen or not, and a run that raises counts as 0.5. The published figure is the
mean of the runs that Lee and Yun released, whose second phase reads the true labels of neighbours.
A figure after ± is a standard error.
"""

import dataclasses
import tempfile

import numpy as np

import decoders
from benchmarks.harness import Row
from bmdp_gym import experiments
from bmdp_gym.experiments import Sweep, two_state
from bmdp_gym.theory.contexts import decoding_error

CLEAN_SWEEPS = two_state.SWEEPS[:3]
OUTLIER_SWEEP = Sweep.over("episodes", [15], **two_state.CLEAN)
CHANCE = {"error": 0.5, "claimed": 0}


def trial(method, seed, **setting):
    if method != "auto":
        return two_state.trial(method, seed, **setting) | {"claimed": 0}
    env, data = two_state.draw_data(seed, **setting)
    abstraction = decoders.decode(data, 2, seed=seed, verdict=False)
    return {"error": decoding_error(env.model, abstraction), "claimed": abstraction.expected_error}


def measure(trial, chance, sweeps, methods, repeats):
    """Run a trial over sweeps. `chance` has each of its measures, as a failed run scores them."""
    experiment = dataclasses.replace(
        two_state.EXPERIMENT,
        sweeps=sweeps,
        methods=methods,
        trial=trial,
        measures=tuple(chance),
        if_failed=lambda **setting: chance,
        plot=None,
    )
    with tempfile.TemporaryDirectory() as folder:
        return experiments.run(experiment, folder, repeats=repeats)


def mean_error(results):
    """Over the points of a sweep, with the standard error that their runs leave."""
    points = {}
    for row in results.rows:
        point = tuple(row[key] for key in ("sweep", *two_state.CLEAN))
        points.setdefault(point, []).append(row["error"])
    variance = np.mean([np.var(errors, ddof=1) for errors in points.values()]) / len(results)
    return f"{results.column('error').mean():.3f} ± {np.sqrt(variance):.3f}"


def run(repeats=30, outlier_runs=200):
    methods = "two-phase", "auto", "oracle"
    results = measure(trial, CHANCE, CLEAN_SWEEPS, methods, repeats)
    two_phase, auto, oracle = (results.where(method=name) for name in methods)
    yield Row("`auto`, mean error", mean_error(auto), f"the oracle {mean_error(oracle)}")
    yield Row("`two-phase`, mean error", mean_error(two_phase), "published 0.175")

    gaps = [abs(point["claimed"] - point["error"]) for point in auto.summary()]
    measured = f"{np.mean(gaps):.3f} on average, {max(gaps):.3f} at most"
    yield Row("`auto`, gap between a point's claimed and actual error", measured)

    errors = measure(trial, CHANCE, [OUTLIER_SWEEP], ("auto",), outlier_runs).column("error")
    yield Row(
        f"`auto`, runs with error over 0.1, of {outlier_runs:,} at T = 15, H = 100, ε = 0.3",
        f"{np.sum(errors > 0.1)} (the worst has {errors.max():.2f})",
    )
