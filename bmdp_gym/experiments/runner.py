"""The one runner, of experiments and comparisons."""

import json
import signal
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from bmdp_gym.experiments.definition import Experiment, Outcome, Row, Run, as_json
from bmdp_gym.experiments.isolation import described
from bmdp_gym.experiments.journal import Journal, header_of
from bmdp_gym.experiments.results import Results, write_csv
from bmdp_gym.support import checks
from decoders.support.files import PathLike, replacing
from decoders.support.limits import require_at_most
from decoders.support.parallel import map_in_order
from decoders.support.progress import track

MAX_RUNS = 5_000_000


def run(
    experiment: Experiment,
    folder: PathLike,
    *,
    repeats: int | None = None,
    seed: int = 0,
    sweeps: Collection[str] | None = None,
    methods: Collection[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Do the runs that `folder` lacks, then write results.csv, summary.csv and a plot there.

    The results cover every run in the folder, so a later call can add repeats, sweeps or methods.
    They do not depend on `jobs`, the number of local cores, or on a Dask `scheduler`.
    """
    seed = checks.whole_number("seed", seed, least=0)
    jobs = None if jobs is None else checks.whole_number("jobs", jobs)
    runs = _plan(experiment, experiment.repeats if repeats is None else repeats, sweeps, methods)
    folder = Path(folder)
    journal = Journal.open(folder, header_of(experiment, seed))
    work = partial(_attempt, experiment.trial, experiment.if_failed, experiment.measures, seed)
    pending = [one for one in runs if one not in journal.outcomes]
    complete(journal, pending, work, jobs=jobs, scheduler=scheduler)

    if failures := [one.failure for one in journal.outcomes.values() if one.failure]:
        warnings.warn(
            f"{len(failures):,} of {len(journal.outcomes):,} runs failed, and count as the worst "
            f"result; the first raised {failures[0]}",
            stacklevel=2,
        )
    results = Results.of(journal)
    write_csv(results.rows, folder / "results.csv")
    write_csv(results.summary(), folder / "summary.csv")
    if experiment.plot is not None:
        with replacing(folder / "plot.png") as temporary:
            experiment.plot(results).savefig(temporary, dpi=130)
    return results


def complete(
    journal: Journal, runs: Sequence[Run], work: Callable[[Run], Outcome], **where: Any
) -> None:
    """Do runs, and keep each as it finishes. The keywords are those of `map_in_order`."""
    if not runs:
        return
    journal.prepare_to_append()
    with _ignoring_interrupts():
        finished = map_in_order(lambda run: (run, work(run)), runs, by_finishing=True, **where)
    try:
        with closing(finished):
            for run, outcome in track(finished, journal.header["experiment"], len(runs)):
                journal.append(run, outcome)
    except BrokenExecutor as error:
        message = "a worker was killed, perhaps for lack of memory; resume with fewer jobs"
        raise ChildProcessError(message) from error


@contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """Workers that start now leave Ctrl-C to this process, instead of printing tracebacks."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _plan(
    experiment: Experiment,
    repeats: int,
    sweeps: Collection[str] | None,
    methods: Collection[str] | None,
) -> list[Run]:
    """The runs to do, repeat by repeat, so that an interrupted experiment is evenly sampled."""
    sweeps = _chosen("sweep", sweeps, [sweep.name for sweep in experiment.sweeps])
    methods = _chosen("method", methods, experiment.methods)
    settings = [
        one for sweep in experiment.sweeps if sweep.name in sweeps for one in sweep.settings
    ]
    first = dict.fromkeys(Run.of(setting, method, 0) for setting in settings for method in methods)
    require_at_most(len(first) * checks.whole_number("repeats", repeats), MAX_RUNS, "runs")
    return [one._replace(repeat=repeat) for repeat in range(repeats) for one in first]


def _chosen(kind: str, wanted: Collection[str] | None, known: Sequence[str]) -> Sequence[str]:
    names = [wanted] if isinstance(wanted, str) else wanted or known
    return [checks.one_of(f"the {kind}", name, known) for name in names]


def _attempt(
    trial: Callable[..., Row | list[Row]],
    if_failed: Callable[..., Row | list[Row]],
    measures: Sequence[str],
    seed: int,
    run: Run,
) -> Outcome:
    setting = json.loads(run.setting)
    try:
        with threadpool_limits(1):  # sums split over threads round differently
            return Outcome(_as_rows(trial(run.method, run.seed(seed), **setting), measures))
    except Exception as error:
        return Outcome(_as_rows(if_failed(**setting), measures), described(error))


def _as_rows(measured: Row | list[Row], measures: Sequence[str]) -> list[Row]:
    """Rows exactly as the journal will give them back. NaN raises, so it cannot hide in a mean."""
    rows = json.loads(as_json([measured] if isinstance(measured, dict) else measured))
    if not rows:
        raise ValueError("the trial measured nothing")
    return [row | {name: float(row[name]) for name in measures} for row in rows]
