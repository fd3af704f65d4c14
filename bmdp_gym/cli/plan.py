"""`bmdp plan`."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import decoders
from bmdp_gym import agents
from bmdp_gym.agents.offline.action_table import action_rows, as_text, write_rows
from bmdp_gym.agents.offline.span import Span
from bmdp_gym.cli.reading import check_outputs, read_sources, with_reading_options
from decoders import Abstraction, Episodes
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.vocabulary import Vocabulary

MOST_SHOWN = 20  # rows of the table on the screen; --out writes them all


@with_reading_options
def command(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...", help="Minari ids or paths, tables, or folders of them."
        ),
    ],
    horizon: Annotated[
        int | None,
        typer.Option(min=1, help="Steps to plan for. Without --discount, the longest episode's."),
    ] = None,
    discount: Annotated[
        float, typer.Option(min=0, max=1, help="What a reward is worth one step later.")
    ] = 1.0,
    abstraction: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Saved states. By default they are decoded.")
    ] = None,
    states: Annotated[
        int | None, typer.Option(help="The number of states. By default the data decides.")
    ] = None,
    memory: Annotated[
        bool, typer.Option("--memory", help="Let states depend on the whole past.")
    ] = False,
    history: Annotated[int, typer.Option(help="How many observations a state may depend on.")] = 1,
    action_bins: Annotated[
        int | None, typer.Option(help="Cut continuous actions into so many bins.")
    ] = None,
    pessimism: Annotated[
        float | None, typer.Option(min=0, help="A fixed penalty for rarely tried actions.")
    ] = None,
    track: Annotated[
        bool, typer.Option("--track", help="Act on the state given the episode so far.")
    ] = False,
    robust: Annotated[
        bool, typer.Option("--robust", help="Leave out the distrusted episodes.")
    ] = False,
    start: Annotated[
        list[str] | None,
        typer.Option(help="An observation that episodes start in, if the log does not show it."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the result.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the table of actions.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Choose an action for each observation of a log, and estimate what that would earn."""
    if abstraction is not None and (states is not None or memory or history != 1):
        raise ValueError(
            "--states, --memory and --history are for decoding, and --abstraction is decoded"
        )
    check_outputs([out] if out else [], sources + [str(abstraction)] * bool(abstraction))
    found = None if abstraction is None else decoders.load(abstraction)
    with _recording_warnings() as raised:
        episodes = read_sources(sources, reading, as_episodes=True)
        assert isinstance(episodes, Episodes)
        for role, column in ("action", episodes.actions), ("reward", episodes.rewards):
            if column is None:
                raise ValueError(f"the source has no {role}s to plan with: name them with --{role}")
        if horizon is None and discount == 1:
            if not episodes.is_start.any():
                raise ValueError("the log does not show where its episodes start: give --horizon")
            horizon = int(max(episodes.step_numbers.max(initial=0) + 1, episodes.lengths.max()))
        span = Span.of(horizon, discount)
        found = found or decoders.decode(
            episodes, states, seed=seed, memory=memory, history=history, action_bins=action_bins
        )
        shared: dict[str, Any] = {"horizon": horizon, "discount": discount, "robust": robust}
        shared["action_bins"], firsts = action_bins, _observations(start, episodes)
        policy = agents.plan(episodes, found, pessimism=pessimism, track=track, **shared)
        estimate = agents.evaluate(episodes, policy, found, start=firsts, seed=seed, **shared)

    observations = None if policy.tracker else _listed(episodes, found)
    if out is not None:
        write_rows(action_rows(policy, observations), out)
    rows = action_rows(policy, observations)
    if as_json:
        header = next(rows)
        summary = {"n_states": found.n_states, "horizon": horizon, "discount": discount}
        table = [dict(zip(header, row, strict=True)) for row in rows]
        result = summary | asdict(estimate) | {"warnings": raised, "actions": table}
        print(json.dumps(result, indent=2, default=np.ndarray.tolist))
        return
    terms = [f"{span.steps:,} step{'s' * (span.steps > 1)}"] * bool(horizon)
    terms += [f"a discount of {discount:g}"] * (discount < 1)
    beyond = ", and on observations where they differ" if policy.by_context else ""
    print(f"Planned for {' and '.join(terms)} on {found.n_states:,} states{beyond}.")
    print(f"Estimated return of the plan: {estimate}")
    if estimate.logged is not None:
        print(f"Mean return of the log:       {estimate.logged:.4g}")
    if out is None:
        print(f"\n{_table(list(islice(rows, MOST_SHOWN + 1)))}")
        if next(rows, None):
            print("... (--out FILE.csv writes every row)")


@contextmanager
def _recording_warnings() -> Iterator[list[str]]:
    """Gives a list of the warnings' texts, and shows them as usual."""
    raised: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def record(message: Any, *rest: Any, **keywords: Any) -> None:
            raised.append(str(message))
            show(message, *rest, **keywords)

        warnings.showwarning = record
        yield raised


def _observations(texts: list[str] | None, episodes: Episodes) -> list[Any] | None:
    """Observations from the way that the table of actions writes them."""
    if not texts or getattr(episodes.observations, "dtype", None) == np.dtype(object):
        return texts or None
    try:
        return [json.loads(text) for text in texts]
    except ValueError:
        raise ValueError(f"--start takes a number or a JSON list here, not {texts}") from None


def _listed(episodes: Episodes, abstraction: Abstraction) -> Batch | None:
    """The observations in which the log acts, or None if there is no list of them."""
    if not abstraction.has_contexts:
        return None
    acted = episodes.before_and_after(np.arange(batches.length(episodes.observations)))[0]
    return Vocabulary.encode(batches.take(episodes.observations, acted[acted >= 0]))[0].values


def _table(rows: list[list[Any]]) -> str:
    cells = [
        [text if text.isprintable() else repr(text) for text in map(as_text, row)] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
