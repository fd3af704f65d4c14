"""Experiments: sweeps as data, and one runner for them all.

Each module of this package that defines `EXPERIMENT` is an experiment of the same name.
"""

import importlib
import pkgutil

from bmdp_gym.experiments.comparison.catalogue import PROBLEMS
from bmdp_gym.experiments.comparison.problem import Problem
from bmdp_gym.experiments.comparison.running import compare
from bmdp_gym.experiments.comparison.scores import held_out_gain, is_truthful, planning_success
from bmdp_gym.experiments.comparison.summary import Comparison
from bmdp_gym.experiments.definition import Experiment, Sweep
from bmdp_gym.experiments.results import Results
from bmdp_gym.experiments.runner import run

__all__ = [
    "PROBLEMS",
    "Comparison",
    "Experiment",
    "Problem",
    "Results",
    "Sweep",
    "available",
    "compare",
    "held_out_gain",
    "is_truthful",
    "planning_success",
    "run",
]


def available() -> dict[str, Experiment]:
    """The built-in experiments, by name."""
    names = (module.name for module in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return {m.EXPERIMENT.name: m.EXPERIMENT for m in modules if hasattr(m, "EXPERIMENT")}
