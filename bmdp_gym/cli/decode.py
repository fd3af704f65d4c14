"""`bmdp decode`."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import decoders
from bmdp_gym.cli.reading import check_outputs, read_sources, with_reading_options
from decoders import METHODS, Abstraction, Counts, Episodes, Finding
from decoders.support.limits import check_n_states

MOST_NAMED = 10  # distrusted episodes in the text; --json lists them all


@with_reading_options
def command(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...", help="Minari ids or paths, tables, or folders of them."
        ),
    ],
    states: Annotated[
        int | None, typer.Option(help="The number of states. By default the data decides.")
    ] = None,
    method: Annotated[
        str, typer.Option(help=f"{', '.join(METHODS)}, or your own as MODULE:FUNCTION.")
    ] = "auto",
    seed: Annotated[int, typer.Option(min=0, help="Fixes the result.")] = 0,
    memory: Annotated[
        bool, typer.Option("--memory", help="Let states depend on the whole past.")
    ] = False,
    history: Annotated[int, typer.Option(help="How many observations a state may depend on.")] = 1,
    action_bins: Annotated[
        int | None, typer.Option(help="Cut continuous actions into so many bins.")
    ] = None,
    effort: Annotated[
        float | None, typer.Option(help="Search this many times as long for faint states.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="Where neural methods train, such as cuda.")
    ] = None,
    robust: Annotated[
        bool, typer.Option("--robust/--no-robust", help="Whether to guard against corruption.")
    ] = True,
    kmedians: Annotated[
        str, typer.Option(help="The K-medians of the two-phase method: numpy or pyclustering.")
    ] = "numpy",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the abstraction.")] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write each observation's state.")
    ] = None,
    steps: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write each step's smoothed state.")
    ] = None,
    coarsen: Annotated[
        bool,
        typer.Option(
            "--coarsen",
            help="Group the states into a few long-lived ones. --states then counts the groups.",
        ),
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained report.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Find the hidden states behind the observations of datasets or tables."""
    if method not in METHODS and ":" not in method:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    if states is not None:
        check_n_states(states)
    check_outputs([path for path in (out, labels, steps, report) if path is not None], sources)
    chooses = method not in METHODS or METHODS[method].is_complete
    takes_counts = method in METHODS and METHODS[method].takes_counts
    data = read_sources(
        sources,
        reading,
        as_episodes=not takes_counts or history > 1 or bool(memory or action_bins or steps),
    )
    abstraction = decoders.decode(
        data,
        None if coarsen and chooses else states,
        method=method,
        seed=seed,
        memory=memory,
        history=history,
        action_bins=action_bins,
        robust=robust,
        effort=effort,
        device=device,
        kmedians=kmedians,
    )

    if coarsen:
        abstraction = decoders.coarsen(data, abstraction, states if chooses else None)
    if out is not None:
        abstraction.save(out)
    if labels is not None:
        if isinstance(data, Counts) or abstraction.has_contexts:
            abstraction.write_labels(labels)
        elif abstraction.history == 1 and (
            ids := getattr(abstraction.encoder.memoryless, "contexts", None)
        ):
            abstraction.write_labels(labels, ids.values)
        else:
            abstraction.write_labels(labels, abstraction.prepare(data).observations)
    if steps is not None:
        abstraction.write_steps(steps, data)
    if report is not None:
        from decoders.report import write_report

        others = f" and {len(sources) - 1} more" if len(sources) > 1 else ""
        write_report(
            abstraction, data, report, title=f"States of {_without_folders(sources[0])}{others}"
        )
    summary = _summarise(abstraction, data)
    print(json.dumps(summary, indent=2) if as_json else _describe(summary))


def _without_folders(source: str) -> str:
    """A report is passed around, and a local path is nobody else's business. An id is."""
    path = Path(source).expanduser()
    return path.resolve().name if path.exists() else source


def _summarise(abstraction: Abstraction, data: Episodes | Counts) -> dict[str, Any]:
    verdict, distrusted = abstraction.verdict, None
    if isinstance(data, Episodes) and abstraction.episode_reliability is not None:
        distrusted = data.episode_names[abstraction.distrusted_episodes].tolist()
    visits = getattr(abstraction.encoder.memoryless, "visits", None)
    evidence = abstraction.state_evidence.items()
    return {
        "n_states": abstraction.n_states,
        "n_actions": abstraction.n_actions,
        "n_contexts": None if visits is None else len(visits),
        "n_episodes": int(data.episode_of_run[-1]) + 1
        if isinstance(data, Episodes)
        else int(data.starts.sum()),
        "n_transitions": data.n_steps if isinstance(data, Episodes) else data.n_transitions,
        "method": abstraction.method,
        "verdict": None if verdict is None else asdict(verdict) | {"text": str(verdict)},
        "expected_error": abstraction.expected_error,
        "timescales": [
            time if math.isfinite(time) else None
            for time in abstraction.timescales[:MOST_NAMED].tolist()
        ],
        "state_evidence": {int(n): float(nats) for n, nats in evidence if math.isfinite(nats)},
        "distrusted_episodes": distrusted,
    }


def _describe(summary: dict[str, Any]) -> str:
    def amount(key: str, noun: str) -> str:
        return f"{summary[key]:,} {noun}{'' if summary[key] == 1 else 's'}"

    observations = "observations that do not repeat"
    if summary["n_contexts"] is not None:
        observations = amount("n_contexts", "distinct observation")
    lines = [
        f"Read {amount('n_transitions', 'transition')} in {amount('n_episodes', 'episode')}: "
        f"{observations}, {amount('n_actions', 'action')}.",
        f"Decoded {amount('n_states', 'state')} (method: {summary['method']}).",
    ]
    if summary["verdict"] is not None:
        lines.append(summary["verdict"]["text"])
        lines += [f"- {Finding(**finding)}" for finding in summary["verdict"]["findings"]]
        lines.append(
            f"This much data can show about {summary['verdict']['visible_states']:,} states."
        )
    if summary["expected_error"] is not None and summary["n_states"] > 1:
        error = f"{summary['expected_error']:.1%} of observations"
        lines.append(f"Expected error, if the data is a block MDP with these states: {error}.")
    if distrusted := summary["distrusted_episodes"]:
        names = ", ".join(map(repr, distrusted[:MOST_NAMED]))
        rest = ", ... (--json lists all)" if len(distrusted) > MOST_NAMED else ""
        lines.append(f"Distrusted episodes ({len(distrusted):,}): {names}{rest}")
    return "\n".join(lines)
