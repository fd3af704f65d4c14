"""Accuracy on the two-state problem.

The 28 clean points of the published sweeps over H, T and ε, with 100 contexts and 60 runs a point.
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
    abstraction = decoders.decode(data, 2, seed=seed)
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


def at_most(case, value, target, detail=""):
    return Row(case, f"{value:.4f}{detail}")


def run(repeats=60, outlier_runs=1_000):
    results = measure(trial, CHANCE, CLEAN_SWEEPS, ("two-phase", "auto", "oracle"), repeats)
    two_phase, auto, oracle = (results.where(method=name) for name in results.distinct("method"))
    easy = two_phase.where(sweep="horizon", horizon=100)
    yield at_most(
        "`two-phase`, mean error (published: 0.175)", two_phase.column("error").mean(), 0.17
    )
    yield at_most("`two-phase` at T = 20, H = 100, ε = 0.3", easy.column("error").mean(), 0.005)
    yield at_most("`auto`, mean error", auto.column("error").mean(), 0.085)
    yield Row("The oracle, mean error", f"{oracle.column('error').mean():.4f}")

    points = auto.summary()
    gaps = np.array([abs(point["claimed"] - point["error"]) for point in points])
    worst = points[gaps.argmax()]
    runs = auto.where(**{key: worst[key] for key in ("sweep", "episodes", "horizon", "epsilon")})
    spread = (runs.column("claimed") - runs.column("error")).std() / np.sqrt(len(runs))
    detail = (
        f" ± {spread:.3f}"
        + " (claimed {claimed:.3f}, actual {error:.3f} at T = {episodes}, H = {horizon}, "
    )
    detail = (detail + "ε = {epsilon})").format(**worst)
    yield at_most("`auto`, claimed against actual error, mean gap of a point", gaps.mean(), 0.03)
    yield at_most("The same at the worst point", gaps.max(), 0.03, detail)

    errors = measure(trial, CHANCE, [OUTLIER_SWEEP], ("auto",), outlier_runs).column("error")
    outliers = np.count_nonzero(errors > 0.1)
    yield Row(
        f"`auto`, runs with error over 0.1, of {outlier_runs:,} at T = 15, H = 100, ε = 0.3",
        f"{outliers} (the worst has {errors.max():.2f})",
    )
