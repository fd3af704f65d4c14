"""`bmdp compare`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from bmdp_gym.cli.options import Scheduler

SEEDS, QUICK_SEEDS = 5, 2


def command(
    problem: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A problem, a group, a Gymnasium id or a Minari dataset. Repeatable.",
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A method, a group, or MODULE:FUNCTION. Repeatable."),
    ] = None,
    seeds: Annotated[
        int | None, Option(metavar="K", help=f"Runs of each cell; by default {SEEDS}.")
    ] = None,
    first_seed: Annotated[int, Option(metavar="K", help="Start at other instances.")] = 0,
    out: Annotated[Path, Option(metavar="FOLDER", help="Where results go.")] = Path(
        "results/compare"
    ),
    quick: Annotated[
        bool, Option("--quick", help=f"Default to the quick groups, and {QUICK_SEEDS} seeds.")
    ] = False,
    steps: Annotated[int | None, Option(metavar="N", help="Replace each budget.")] = None,
    states: Annotated[
        int | None, Option(metavar="S", help="Tell baselines this number, not the true one.")
    ] = None,
    hide_states: Annotated[
        bool, Option("--hide-states", help="Give your own methods n_states=None.")
    ] = False,
    time_limit: Annotated[float, Option(metavar="SECONDS", help="For one decoding.")] = 600,
    median: Annotated[bool, Option("--median", help="Show medians instead of means.")] = False,
    jobs: Annotated[int | None, Option(help="The most cores to use; by default all.")] = None,
    scheduler: Scheduler = None,
    listing: Annotated[bool, Option("--list", help="List the problems and methods.")] = False,
) -> None:
    """Compare decoders, yours included, on standard problems or your own.

    After an interruption, the same command resumes. So does one with more seeds or methods.
    """
    from bmdp_gym.experiments import compare

    if listing:
        _list()
        return
    group = "quick" if quick else "standard"
    comparison = compare(
        problem or group,
        method or ("memory" if problem == ["memory"] else group),
        seeds=(QUICK_SEEDS if quick else SEEDS) if seeds is None else seeds,
        first_seed=first_seed,
        out=out,
        steps=steps,
        n_states=states,
        hide_states=hide_states,
        time_limit=time_limit,
        jobs=jobs,
        scheduler=scheduler,
    )
    if median:
        comparison.save(out, median=True)
    for remark in comparison.remarks():
        print(remark, file=sys.stderr)
    print(comparison.details(median=median), comparison.table(median=median), sep="\n\n")
    print(f"\nWrote results.csv, summary.csv, table.md, table.tex and figure.png in {out}")


def _list() -> None:
    from bmdp_gym.experiments.comparison.catalogue import PROBLEM_GROUPS, PROBLEMS
    from bmdp_gym.experiments.comparison.running import METHOD_GROUPS
    from bmdp_gym.experiments.typesetting import Cell, as_text
    from decoders import METHODS

    rows = [("Problem", "Groups", "Environment", "Policy", "Score", "Steps")]
    for name, one in PROBLEMS.items():
        groups = " ".join(
            key for key, names in PROBLEM_GROUPS.items() if name in names and key != "all"
        )
        rows.append((name, groups, str(one.env), str(one.policy), str(one.score), f"{one.steps:,}"))
    print(as_text([[Cell(text) for text in row] for row in rows], 5, ""))
    print(f"\nMethods: {', '.join(METHODS)}")
    for group, names in METHOD_GROUPS.items():
        print(f"  {group}: {', '.join(names)}")
