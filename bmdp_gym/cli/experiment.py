"""`bmdp experiment`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bmdp_gym.cli.options import Scheduler
from bmdp_gym.support import checks


def command(
    name: Annotated[str | None, Argument(help="Leave it out to list the experiments.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="Where results go; by default results/NAME.")
    ] = None,
    repeats: Annotated[int | None, Option(help="Runs of each setting and method.")] = None,
    sweep: Annotated[list[str] | None, Option(help="Run only this sweep. Repeatable.")] = None,
    method: Annotated[list[str] | None, Option(help="Run only this method. Repeatable.")] = None,
    seed: Annotated[int, Option(help="The seed of the whole experiment.")] = 0,
    jobs: Annotated[int | None, Option(help="The most cores to use; by default all.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Run an experiment, and write its results as CSV and a plot.

    After an interruption, the same command resumes it. So does one with more repeats.
    """
    from bmdp_gym import experiments
    from bmdp_gym.experiments.typesetting import Cell, as_text

    known = experiments.available()
    if name is None:
        for one in known.values():
            print(f"{one.name}: {one.summary}")
            print(f"  sweeps:  {', '.join(sweep.name for sweep in one.sweeps)}")
            print(f"  methods: {', '.join(one.methods)}\n  repeats: {one.repeats}")
        return

    experiment = known[checks.one_of("the experiment", name, known)]
    folder = out or Path("results", name)
    results = experiments.run(
        experiment,
        folder,
        repeats=repeats,
        seed=seed,
        sweeps=sweep,
        methods=method,
        jobs=jobs,
        scheduler=scheduler,
    )
    sweeps, methods = results.distinct("sweep"), results.distinct("method")
    for measure in results.measures:
        table = [[f"mean {measure}", *methods]]
        for sweep_name in sweeps:
            parts = (results.where(sweep=sweep_name, method=one) for one in methods)
            means = (f"{part.column(measure).mean():.3f}" if part else "" for part in parts)
            table.append([sweep_name, *means])
        print(as_text([[Cell(text) for text in row] for row in table], 1, ""), end="\n\n")
    plot = " and plot.png" if experiment.plot else ""
    print(f"Wrote results.csv, summary.csv{plot} in {folder}")
