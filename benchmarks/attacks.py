"""Decoding under attack.

With two states: the budget, as a share of all observations, at which the mean error of 16 runs of
`bmdp experiment attacks` first reaches 0.1, interpolated. The oracle knows the true model and the
true state of every other context, but not that there is an attack. With eight states: the error at
one budget. The problems and what decoders are told are as under random corruption.
[Corruption](corruption.md#where-no-decoder-can-win) says which attacks cannot be beaten.
"""

import dataclasses
import tempfile

from benchmarks.corruption import eight_state_row
from benchmarks.harness import Row
from bmdp_gym import experiments
from bmdp_gym.corruption.adversaries import ADVERSARIES
from bmdp_gym.experiments import attacks

EIGHT_STATES = {"rewire": 0.02, "decoy-block": 0.1, "hubs": 0.1, "decoy-episodes": 0.35}


def run(repeats=16):
    experiment = dataclasses.replace(attacks.EXPERIMENT, plot=None)
    with tempfile.TemporaryDirectory() as folder:
        results = experiments.run(experiment, folder, repeats=repeats, sweeps=list(ADVERSARIES))
    for attack in ADVERSARIES:
        yield row_of(attack, results.where(sweep=attack))
    for attack, budget in EIGHT_STATES.items():
        yield eight_state_row(f"under `{attack}` at {budget}", attack=attack, budget=budget)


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
    rivals = "two-phase {two-phase}, plain {plain}, oracle {oracle}".format(**shown)
    return Row(f"2 states, budget of `{attack}`", shown["robust"], rivals)
