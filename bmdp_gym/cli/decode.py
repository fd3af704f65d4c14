"""`bmdp decode`."""

import json
import math
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import decoders
from decoders import Abstraction, Counts, Episodes
from decoders.abstraction.context_table import ContextTable
from decoders.support.files import check_writable
from decoders.support.limits import check_n_states

MOST_NAMED = 10  # distrusted episodes in the text; --json lists them all


def _column(what: str) -> Any:
    return typer.Option(metavar="COLUMN", help=f"The column of {what}")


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
        str, typer.Option(help="auto, counts, rich, two-phase or spectral.")
    ] = "auto",
    seed: Annotated[int, typer.Option(min=0, help="Fixes the result.")] = 0,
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
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained report.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    observation: Annotated[
        str | None, _column("observations; several, as x,y or 'x*', form a vector.")
    ] = None,
    next_observation: Annotated[
        str | None, _column("next observations, if each row is a transition.")
    ] = None,
    action: Annotated[str | None, _column("actions. Here and below, '' means none.")] = None,
    reward: Annotated[str | None, _column("rewards.")] = None,
    episode: Annotated[str | None, _column("episode ids.")] = None,
    time: Annotated[str | None, _column("times, which order each episode's rows.")] = None,
    terminated: Annotated[str | None, _column("flags for steps that end an episode.")] = None,
    truncated: Annotated[str | None, _column("flags for steps that cut one off.")] = None,
    keys: Annotated[
        str | None,
        typer.Option(metavar="KEY,...", help="The keys of dict observations that count."),
    ] = None,
    joined: Annotated[
        bool | None,
        typer.Option("--joined/--separate", help="Whether episodes run on from file to file."),
    ] = None,
    encoding: Annotated[str, typer.Option(help="The encoding of CSV files.")] = "utf-8",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Count large logs on this Dask cluster.")
    ] = None,
) -> None:
    """Find the hidden states behind the observations of datasets or tables."""
    from decoders.abstraction.labels import write_labels
    from decoders.decoding import METHODS
    from decoders.sources import gather

    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    if states is not None:
        check_n_states(states)
    _check_outputs([path for path in (out, labels, report) if path is not None], sources)
    load = decoders.read if method == "rich" else partial(gather, scheduler=scheduler)
    data = load(
        sources,
        observation=_columns(observation),
        next_observation=_columns(next_observation),
        action=_name(action),
        reward=_name(reward),
        episode=_name(episode),
        time=_name(time),
        terminated=_name(terminated),
        truncated=_name(truncated),
        keys=None if keys is None else _split(keys),
        joined=joined,
        encoding=encoding,
    )
    abstraction = decoders.decode(
        data, states, method=method, seed=seed, robust=robust, kmedians=kmedians
    )

    if out is not None:
        abstraction.save(out)
    if labels is not None:
        if isinstance(data, Counts) or isinstance(abstraction.classifier, ContextTable):
            write_labels(abstraction, labels)
        else:
            write_labels(abstraction, labels, data.observations)
    if report is not None:
        from decoders.report import write_report

        others = f" and {len(sources) - 1} more" if len(sources) > 1 else ""
        write_report(abstraction, data, report, title=f"States of {sources[0]}{others}")
    summary = _summarise(abstraction, data)
    print(json.dumps(summary, indent=2) if as_json else _describe(summary))


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def _name(column: str | None) -> str | bool | None:
    return False if column == "" else column


def _columns(names: str | None) -> Any:
    return _split(names) if names and "," in names else _name(names)


def _check_outputs(outputs: list[Path], sources: list[str]) -> None:
    """Fail before the long work, and never write over what is being read."""
    from decoders.sources.locating import input_paths

    inputs = [path.resolve() for source in sources for path in input_paths(source)]
    resolved = [check_writable(path).resolve() for path in outputs]
    for output, path in zip(outputs, resolved, strict=True):
        if resolved.count(path) > 1:
            raise ValueError(f"{output} is named for two outputs")
        if any(
            path.is_relative_to(read) or (path.exists() and path.samefile(read)) for read in inputs
        ):
            raise ValueError(f"{output} is part of the input; choose another name")


def _summarise(abstraction: Abstraction, data: Episodes | Counts) -> dict[str, Any]:
    from decoders.sources.logs import episode_names

    verdict, distrusted = abstraction.verdict, None
    if isinstance(data, Episodes) and abstraction.episode_reliability is not None:
        distrusted = episode_names(data)[abstraction.distrusted_episodes].tolist()
    has_contexts = isinstance(abstraction.classifier, ContextTable)
    evidence = abstraction.state_evidence.items()
    return {
        "n_states": abstraction.n_states,
        "n_actions": abstraction.n_actions,
        "n_contexts": len(abstraction.visits) if has_contexts else None,
        "n_episodes": data.n_episodes if isinstance(data, Episodes) else int(data.starts.sum()),
        "n_transitions": data.n_steps if isinstance(data, Episodes) else data.n_transitions,
        "method": abstraction.method,
        "verdict": None if verdict is None else asdict(verdict) | {"text": str(verdict)},
        "expected_error": abstraction.expected_error,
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
    if summary["expected_error"] is not None:
        error = f"{summary['expected_error']:.1%} of observations"
        lines.append(f"Expected error, if the data is a block MDP with these states: {error}.")
    if distrusted := summary["distrusted_episodes"]:
        names = ", ".join(map(repr, distrusted[:MOST_NAMED]))
        rest = ", ... (--json lists all)" if len(distrusted) > MOST_NAMED else ""
        lines.append(f"Distrusted episodes ({len(distrusted):,}): {names}{rest}")
    return "\n".join(lines)
