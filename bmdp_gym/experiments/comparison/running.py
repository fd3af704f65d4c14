"""`compare`: every method on every problem, kept in an experiment's journal."""

import importlib
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import numpy as np

import decoders
from bmdp_gym.envs.naming import is_own
from bmdp_gym.experiments import isolation
from bmdp_gym.experiments.comparison import trial
from bmdp_gym.experiments.comparison.catalogue import PROBLEM_GROUPS, PROBLEMS, named
from bmdp_gym.experiments.comparison.instances import MEASURES
from bmdp_gym.experiments.comparison.problem import Problem
from bmdp_gym.experiments.comparison.summary import Comparison
from bmdp_gym.experiments.definition import Outcome, Row, Run
from bmdp_gym.experiments.journal import COMPARE, Journal, new_header
from bmdp_gym.experiments.provenance import UNKNOWN, Workplace, digest
from bmdp_gym.experiments.runner import MAX_RUNS, complete
from bmdp_gym.support import checks
from bmdp_gym.support.policies import takes
from decoders.data.copies import fingerprints
from decoders.support.files import PathLike
from decoders.support.inputs import locate
from decoders.support.limits import require_at_most

BASELINES = ["kmeans", "pca-kmeans", "cca-kmeans", "svd-kmeans"]
METHOD_GROUPS = {
    "standard": ["auto", "neural", *BASELINES, "two-phase", "inverse-model"],
    "quick": ["auto", *BASELINES],
    "baselines": BASELINES,
    "memory": list(trial.WITH_MEMORY),
}
LONGEST_LIMIT = 10**7  # seconds
ACCIDENTS = isolation.CRASHED, "MemoryError"


class Entrant(NamedTuple):
    """A method or a problem as workers get it.

    Attributes:
        key: What stands for it in the journal.
        owner: Whose code it is. Runs of different owners share no sandbox, so that a change to
            your method leaves the runs of the baselines valid.
        told: Whether a method is told the number of states.
    """

    pickled: bytes
    key: Any
    owner: str
    told: bool = False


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
    scheduler: str | None = None,
) -> Comparison:
    """Score methods on problems, with `seeds` seeds from `first_seed` on.

    Args:
        problems: Names from `PROBLEMS`, "standard", "quick", "memory", "drawn" or "all"; Gymnasium
            ids; Minari datasets or their ids; or a `Problem` of your own.
        methods: Built-in names, `module:function`, functions, "standard", "quick", "memory" or
            "baselines". A dict gives each a label.
        out: Keeps the runs, so that a later call does only those that are missing, and gets the
            tables and the figure. A run is done again once a module, a file or an environment
            variable that it used has changed.
        steps, n_states: Replace each problem's budget, and the number that methods are told.
        hide_states: Give your own methods `n_states=None`.
        time_limit: Seconds for one decoding, after which it counts as the worst result.
        jobs: The most cores to use; by default all. Each run has one.
        scheduler: The address of a Dask scheduler, whose workers then do the runs. They need the
            same libraries, and your modules and datasets at the same paths.
    """
    changes: dict[str, Any] = {"steps": steps, "n_states": n_states}
    changes = {name: value for name, value in changes.items() if value is not None}
    chosen = [replace(problem, **changes).with_score() for problem in _problems(problems)]
    entrants = _entrants(methods, checks.flag("hide_states", hide_states))
    limit = checks.number("time_limit", time_limit, least=0.001, most=LONGEST_LIMIT)
    jobs = None if jobs is None else checks.whole_number("jobs", jobs)
    n_runs = checks.whole_number("seeds", seeds) * len(chosen) * len(entrants)
    require_at_most(n_runs, MAX_RUNS, "runs")
    first = checks.whole_number("first_seed", first_seed, least=0)
    packed = {problem.name: _packed(problem) for problem in chosen}
    # Seed by seed, so that an interrupted comparison is evenly sampled.
    runs = {
        (name, label, seed): Run.of(
            {"problem": problem.key, "told": method.told, "time_limit": limit}, method.key, seed
        )
        for seed in range(first, first + seeds)
        for name, problem in packed.items()
        for label, method in entrants.items()
    }
    header = new_header(COMPARE, trial.REVISION, MEASURES)
    journal = Journal(None, header, {}) if out is None else Journal.open(Path(out), header)
    cast = {run: (packed[name], entrants[label]) for (name, label, _), run in runs.items()}
    _complete(journal, cast, jobs=jobs, scheduler=scheduler)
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


def _complete(journal: Journal, cast: dict[Run, tuple[Entrant, Entrant]], **where: Any) -> None:
    """Do the runs that the journal lacks, whose inputs have changed, or that the machine failed."""
    changed = _changed_inputs(journal, cast)
    pending = [
        run
        for run in cast
        if changed.get(run, True) or journal.outcomes[run].failure.startswith(ACCIDENTS)
    ]
    pending.sort(key=lambda run: [one.owner for one in cast[run]])
    cells = {run[:2]: cast[run] for run in pending}
    with closing(isolation.Isolation()) as sandboxes:
        complete(journal, pending, partial(_attempt, sandboxes, cells), threads=True, **where)
    if names := sorted(set().union(*_changed_inputs(journal, pending).values())):
        text = f"some runs used another {', '.join(names[:5])} than is here now"
        warnings.warn(f"{text}, so they will not be reused", stacklevel=3)


def _changed_inputs(journal: Journal, runs: Iterable[Run]) -> dict[Run, list[str]]:
    """For those of the runs that have finished, the inputs that are no longer surely the same."""
    importlib.invalidate_caches()
    stamp = cache(Workplace.here().stamp)
    return {
        run: [name for name, old in outcome.inputs.items() if old == UNKNOWN or old != stamp(name)]
        for run in runs
        if (outcome := journal.outcomes.get(run)) and outcome.inputs
    }


def _attempt(
    sandboxes: isolation.Isolation, cells: dict[Any, tuple[Entrant, Entrant]], run: Run
) -> Outcome:
    problem, method = cells[run[:2]]
    group, arguments = (problem.owner, method.owner), (problem.pickled, method.pickled, run)
    value, stopped, inputs = sandboxes.call(group, trial.attempt, *arguments)
    if not stopped:
        return value._replace(inputs=inputs)
    if value is None:
        raise ChildProcessError(f"the problem {problem.key['name']} cannot be set up: {stopped}")
    ending = {"status": trial.FAILED}
    if stopped == isolation.TIMED_OUT:
        ending = {"status": trial.TIMED_OUT, "seconds": json.loads(run.setting)["time_limit"]}
    return Outcome([value | ending], stopped, inputs)


def _expanded(kind: str, wanted: Any, groups: Mapping[str, list[str]]) -> list[Any]:
    is_one = isinstance(wanted, str) or hasattr(wanted, "episode_indices")
    listed = list(wanted) if isinstance(wanted, Iterable) and not is_one else [wanted]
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
        if isinstance(one, str | os.PathLike):
            one = named(os.fspath(one))
        elif hasattr(one, "episode_indices"):
            one = Problem(one.id, dataset=one)
        elif not isinstance(one, Problem):
            raise ValueError(f"a problem is a name, a Minari dataset or a Problem, not {one!r}")
        if problems.setdefault(one.name, one) != one:
            raise ValueError(f"two different problems are named {one.name!r}")
    return list(problems.values())


def _packed(problem: Problem) -> Entrant:
    key: Row = {one.name: getattr(problem, one.name) for one in fields(problem)}
    is_built_in = problem.name in PROBLEMS and PROBLEMS[problem.name].env == problem.env
    if problem.env is None:
        if isinstance(problem.dataset, str | os.PathLike):  # a worker may have another store
            problem = replace(problem, dataset=locate(problem.dataset).absolute())
        log, states = problem.read()
        facts = fingerprints(log), log.has_terminated, log.is_start, log.episode_of_run, states
        key["dataset"] = digest([np.asarray(one).tolist() for one in facts])
    elif (
        isinstance(problem.env, str)
        and problem.env in gym.registry
        and not (is_built_in or is_own(problem.env))
    ):
        # A worker's registry lacks what a script has registered.
        key["env"] = partial(gym.make, gym.spec(problem.env), max_episode_steps=problem.horizon)
        problem = replace(problem, env=key["env"])
    pickled = _pickled(problem, f"the problem {problem.name}")
    key |= {name: digest(value) for name, value in key.items() if callable(value)}
    key |= {name: dict(value) for name, value in key.items() if isinstance(value, Mapping)}
    return Entrant(pickled, key, "" if is_built_in else problem.name)


def _pickled(value: Any, what: str) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise ValueError(f"{what} cannot be sent to a worker: {error}") from None


def _entrants(wanted: Any, hide_states: bool) -> dict[str, Entrant]:
    if isinstance(wanted, Mapping) and wanted:
        return {
            str(label): _entrant(str(label), method, hide_states)
            for label, method in wanted.items()
        }
    methods: dict[str, Any] = {}
    for one in _expanded("method", wanted, METHOD_GROUPS):
        label = one if isinstance(one, str) else getattr(one, "__name__", type(one).__name__)
        if methods.setdefault(label, one) != one:
            raise ValueError(f"two different methods are named {label!r}: label them in a dict")
    return _entrants(methods, hide_states)


def _entrant(label: str, method: Any, hide_states: bool) -> Entrant:
    owner, told = "", not hide_states
    if isinstance(method, str) and method in decoders.METHODS:
        told = not decoders.METHODS[method].is_complete
    elif isinstance(method, str) and method in trial.WITH_MEMORY:
        told = "method" in trial.WITH_MEMORY[method]
    elif isinstance(method, str) and ":" not in method:
        names = ", ".join([*decoders.METHODS, *METHOD_GROUPS])
        raise ValueError(f"unknown method {method!r}; choose from {names}, or give module:function")
    else:
        function = trial.function_of(method)
        if not callable(function) or not takes(function, 3):
            raise ValueError(f"the method {method!r} is no f(episodes, n_states, seed)")
        # A name is looked up again in the sandbox, as this process may hold an older import.
        is_named = isinstance(method, str) and not method.startswith("__main__:")
        method = method if is_named else function
        owner = str(getattr(getattr(function, "func", function), "__module__", label))
    pickled = _pickled(method, f"the method {label}")
    return Entrant(pickled, f"{label} {digest(method)}", owner, told)
