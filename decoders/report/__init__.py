"""One self-contained web page about an abstraction. It has no scripts and loads nothing."""

import os
from importlib.resources import files
from typing import Any

from decoders.abstraction.loading import load
from decoders.abstraction.result import Abstraction
from decoders.data.episodes import Episodes
from decoders.decoding import assess
from decoders.encoders.base import StateMap
from decoders.report import (
    checks,
    control,
    dynamics,
    findings,
    graph,
    partition,
    states,
    strips,
    timing,
)
from decoders.report.markup import Markup, tag
from decoders.report.survey import Survey
from decoders.sources import gather, stream
from decoders.support.files import PathLike, replacing

__all__ = ["write_report"]

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(
    abstraction: StateMap | PathLike,
    data: Any,
    path: PathLike,
    *,
    title: str | None = None,
    **options: Any,
) -> None:
    """Write the report on an abstraction and the data that it was decoded from.

    The data is any source that `decode` takes, with the `options` of `decoders.read`. The page
    quotes some of the observations. `title` can name their source. Any other state map is
    first given to `decoders.assess`.
    """
    with replacing(path) as temporary:
        if isinstance(abstraction, str | os.PathLike):
            abstraction = load(abstraction)
        data = (stream if getattr(abstraction, "has_memory", False) else gather)(data, **options)
        if not isinstance(abstraction, Abstraction):
            abstraction = assess(data, abstraction)
        prepared = abstraction.prepare(data) if isinstance(data, Episodes) else data
        survey, groups = Survey.of(abstraction, prepared), timing.Groups.of(abstraction)
        drawing = graph.Graph.of(abstraction, groups)
        title = title or "Decoded states"
        head = tag(
            "head",
            tag("meta", charset="utf-8"),
            tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("title", title),
            tag("style", Markup(files(__name__).joinpath("style.css").read_text("utf-8"))),
        )
        body = tag(
            "body",
            tag("h1", title),
            findings.overview(abstraction, data),
            findings.verdict(abstraction),
            checks.checks(abstraction.verdict),
            graph.latent_graph(abstraction, drawing),
            strips.strips(abstraction, data, groups),
            timing.timescales(abstraction, groups),
            partition.partition(survey, drawing),
            states.state_table(abstraction, survey),
            control.rewards_and_coverage(abstraction),
            dynamics.count_matrices(survey),
            dynamics.latent_transitions(abstraction),
            findings.number_of_states(abstraction),
            findings.distrusted_episodes(abstraction, data),
            tag("footer", "Written by bmdp-gym."),
        )
        temporary.write_text(f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n", "utf-8")
