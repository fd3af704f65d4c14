"""`compare`: every method on every problem, kept in an experiment's journal."""

import hashlib
import inspect
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

import decoders
from bmdp_gym.experiments.comparison import trial
from bmdp_gym.experiments.comparison.catalogue import PROBLEM_GROUPS, PROBLEMS
from bmdp_gym.experiments.comparison.problem import Problem
from bmdp_gym.experiments.comparison.summary import Comparison
from bmdp_gym.experiments.definition import Run
from bmdp_gym.experiments.journal import Journal, new_header
from bmdp_gym.experiments.runner import MAX_RUNS
from bmdp_gym.support import checks
from decoders.support.files import PathLike
from decoders.support.limits import require_at_most
from decoders.support.progress import track

BASELINES = ["kmeans", "pca-kmeans", "cca-kmeans", "svd-kmeans"]
METHOD_GROUPS = {
    "standard": ["auto", "neural", *BASELINES, "two-phase", "inverse-model"],
    "quick": ["auto", *BASELINES],
    "baselines": BASELINES,
    "memory": list(trial.WITH_MEMORY),
}
LONGEST_LIMIT = 10**7  # seconds


class Entrant(NamedTuple):
    """A method, whether it is told S, and its name in the journal."""

    method: Any
    told: bool
    key: str


def compare(
    problems: Any = "standard",
    methods: Any = "standard",
    *,
    seeds: int = 5,
    first_seed: int = 0,
    out: PathLike | None = None,
    steps: int | None = None,
    n_states: int | None = None,
    hide_states: bool = False,
    time_limit: float = trial.TIME_LIMIT,
    jobs: int | None = None,
) -> Comparison:
    """Score methods on problems, with `seeds` seeds from `first_seed` on.

    Args:
        problems: Names from `PROBLEMS`, a `Problem` of your own, "standard", "quick", "memory"
            or "all".
        methods: Built-in names, `module:function`, functions, "standard", "quick", "memory" or
            "baselines". A dict gives each a label.
        out: Keeps the runs, so that a later call does only those that are missing, and gets the
            tables and the figure. A method of yours runs again once its source file changes.
        steps, n_states: Replace each problem's budget, and the number that methods are told.
        hide_states: Give your own methods `n_states=None`.
        time_limit: Seconds for one decoding, after which it counts as the worst result.
        jobs: The most cores to use; by default all. Each run has one.
    """
    changes: dict[str, Any] = {"steps": steps, "n_states": n_states}
    changes = {name: value for name, value in changes.items() if value is not None}
    chosen = [replace(problem, **changes) for problem in _problems(problems)]
    entrants = _entrants(methods, checks.flag("hide_states", hide_states))
    limit = checks.number("time_limit", time_limit, least=0.001, most=LONGEST_LIMIT)
    jobs = None if jobs is None else checks.whole_number("jobs", jobs)
    n_runs = checks.whole_number("seeds", seeds) * len(chosen) * len(entrants)
    require_at_most(n_runs, MAX_RUNS, "runs")
    first = checks.whole_number("first_seed", first_seed, least=0)
    # Seed by seed, so that an interrupted comparison is evenly sampled.
    runs = {
        (problem.name, label, seed): Run.of(
            {"problem": asdict(problem), "told": entrant.told, "time_limit": limit},
            entrant.key,
            seed,
        )
        for seed in range(first, first + seeds)
        for problem in chosen
        for label, entrant in entrants.items()
    }
    with tempfile.TemporaryDirectory() as scratch:
        journal = _complete(Path(scratch if out is None else out), runs.values(), entrants, jobs)
    rows = [
        {"problem": problem.name, "score": problem.score, "method": label, "told": entrant.told}
        | {"seed": seed, **outcome.rows[0], "reason": outcome.failure}
        for problem in chosen
        for label, entrant in entrants.items()
        for seed in range(first, first + seeds)
        for outcome in [journal.outcomes[runs[problem.name, label, seed]]]
    ]
    comparison = Comparison(rows)
    if out is not None:
        comparison.save(out)
    return comparison


def _complete(
    folder: Path, runs: Iterable[Run], entrants: dict[str, Entrant], jobs: int | None
) -> Journal:
    from bmdp_gym.experiments.isolation import Stopped, isolated

    header = new_header("compare", trial.REVISION, trial.MEASURES)
    journal = Journal.open(folder, header)
    # What lacked a module is tried again, since that may have been installed by now.
    done = {r for r, one in journal.outcomes.items() if "ModuleNotFound" not in one.failure}
    if pending := [run for run in dict.fromkeys(runs) if run not in done]:
        journal.prepare_to_append(header["release"])
        work = partial(trial.attempt, {one.key: one.method for one in entrants.values()})
        for run, outcome in track(isolated(work, pending, jobs), "Comparing", len(pending)):
            if isinstance(outcome, Stopped):
                outcome = trial.stopped(run, outcome.value, timed_out=outcome is Stopped.TIMED_OUT)
            journal.append(run, outcome)
    return journal


def _expanded(kind: str, wanted: Any, groups: Mapping[str, list[str]]) -> list[Any]:
    listed = (
        list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    )
    if not listed:
        raise ValueError(f"there is no {kind} to compare")
    return [
        part
        for one in listed
        for part in (groups.get(one, [one]) if isinstance(one, str) else [one])
    ]


def _problems(wanted: Any) -> list[Problem]:
    problems: dict[str, Problem] = {}
    for one in _expanded("problem", wanted, PROBLEM_GROUPS):
        if not isinstance(one, Problem):
            one = PROBLEMS[checks.one_of("the problem", one, [*PROBLEMS, *PROBLEM_GROUPS])]
        if problems.setdefault(one.name, one) != one:
            raise ValueError(f"two different problems are named {one.name!r}")
    return list(problems.values())


def _entrants(wanted: Any, hide_states: bool) -> dict[str, Entrant]:
    if isinstance(wanted, Mapping) and wanted:
        return {str(label): _entrant(method, hide_states) for label, method in wanted.items()}
    methods: dict[str, Any] = {}
    for one in _expanded("method", wanted, METHOD_GROUPS):
        label = one if isinstance(one, str) else getattr(one, "__name__", type(one).__name__)
        if methods.setdefault(label, one) != one:
            raise ValueError(f"two different methods are named {label!r}: label them in a dict")
    return _entrants(methods, hide_states)


def _entrant(method: Any, hide_states: bool) -> Entrant:
    if isinstance(method, str) and method in decoders.METHODS:
        return Entrant(method, not decoders.METHODS[method].is_complete, method)
    if isinstance(method, str) and method in trial.WITH_MEMORY:
        return Entrant(method, "method" in trial.WITH_MEMORY[method], method)
    if isinstance(method, str) and ":" not in method:
        names = ", ".join([*decoders.METHODS, *METHOD_GROUPS])
        raise ValueError(f"unknown method {method!r}; choose from {names}, or give module:function")
    function = trial.function_of(method)
    try:
        inspect.signature(function).bind("episodes", "n_states", "seed")
    except (TypeError, ValueError):
        raise ValueError(f"the method {method!r} is no f(episodes, n_states, seed)") from None
    try:
        digest = hashlib.sha256(cloudpickle.dumps(function))
    except Exception as error:
        raise ValueError(f"the method {method!r} cannot be sent to a worker: {error}") from None
    with suppress(OSError, TypeError):  # as in a notebook, where the pickle holds the code
        module: Any = inspect.getmodule(getattr(function, "func", function))
        digest.update(inspect.getsource(module).encode())
    name = getattr(function, "__name__", type(function).__name__)
    return Entrant(method, not hide_states, f"{name} {digest.hexdigest()[:16]}")
