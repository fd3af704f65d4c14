"""Decoding under attack.

The budget, as a share of all observations, at which the mean error first reaches 0.1, from the runs
of `bmdp experiment attacks`: the two-state problem with 100 contexts at T = 30, H = 100, ε = 0.35,
without rewards. It is interpolated between the budgets that were tried. Every decoder meets the
same data and is told that there are two states, and a run that raises counts as 0.5. The oracle
knows the true model and the true state of every other context, but not that there is an attack.
[Corruption](corruption.md#where-no-decoder-can-win) says why some targets are out of reach.
"""

import dataclasses
import tempfile

from benchmarks.harness import Row
from bmdp_gym import experiments
from bmdp_gym.corruption.adversaries import ADVERSARIES
from bmdp_gym.experiments import attacks


def run(repeats=16):
    experiment = dataclasses.replace(attacks.EXPERIMENT, plot=None)
    with tempfile.TemporaryDirectory() as folder:
        results = experiments.run(experiment, folder, repeats=repeats, sweeps=list(ADVERSARIES))
    for attack in ADVERSARIES:
        yield row_of(attack, results.where(sweep=attack))
    failed = sum(map(bool, results.column("failure")))
    yield Row(f"Runs that raised, of {len(results):,}", str(failed))


def row_of(attack, results):
    largest = attacks.BUDGETS[attack][-1]
    budgets = {
        method: attacks.breaking_budget(results.where(method=method))
        for method in attacks.EXPERIMENT.methods
    }
    shown = {
        method: f"over {largest}" if budget is None else f"{budget:.3f}"
        for method, budget in budgets.items()
    }
    case = "`{}`: robust (two-phase {two-phase}, plain {plain}, oracle {oracle})"
    case = case.format(attack, **shown)
    if budgets["two-phase"] is None:
        return Row(case, shown["robust"])
    held = largest if budgets["robust"] is None else budgets["robust"]
    ratio = held / budgets["two-phase"]
    return Row(case, f"{shown['robust']}, {ratio:.1f} × two-phase")
