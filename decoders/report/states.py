"""The section that says what each state consists of."""

import math
from typing import Any

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.data import batches
from decoders.report.markup import Markup, bar, counted, folded, note, percent, section, table, tag
from decoders.report.observations import show_all, show_windows
from decoders.report.pictures import THUMBNAIL, state_chip
from decoders.report.survey import Survey

OPEN_STATES = 30
TYPICAL, DOUBTFUL = 8, 3
MOST_EXAMPLES, MOST_PIXELS = 4_000, 5_000_000
SURE = 0.9995


def state_table(abstraction: Abstraction, survey: Survey) -> Markup:
    n_states = abstraction.n_states
    has_doubts = bool((survey.confidence < SURE).any())
    ranks_rarity = not has_doubts and not survey.is_sample
    typical, doubtful = _examples(survey, n_states, ranks_rarity)
    picked = np.concatenate(typical + doubtful)
    items = batches.take(survey.items, picked)
    drawn = show_windows(items, abstraction.actions) if abstraction.history > 1 else show_all(items)
    shown = dict(zip(picked, drawn, strict=True))

    def with_doubt(item: int) -> Markup:
        rarity = f"×{survey.visits[item]:,}"
        doubt = tag("small", rarity if ranks_rarity else percent(survey.confidence[item]))
        return tag("span", shown[item], doubt, class_="doubt")

    shares = np.bincount(survey.state, survey.visits, n_states) / survey.visits.sum()
    sizes = np.bincount(survey.state, minlength=n_states)
    flows = np.einsum("sa,sat->st", abstraction.pair_counts, abstraction.transition)
    rows: list[list[Any]] = [
        [
            state_chip(state),
            (bar(shares[state] / shares.max()), percent(shares[state])),
            f"{sizes[state]:,}",
            "the end" if abstraction.terminal[state] else _successors(flows[state]),
            dict.fromkeys(shown[item] for item in typical[state]),
            dict.fromkeys(map(with_doubt, doubtful[state])),
        ]
        for state in range(n_states)
    ]
    header = ["State", "Share of visits", "Sampled" if survey.is_sample else "Contexts"]
    header += ["Leads to", "Typical", "Least seen" if ranks_rarity else "Least certain"]
    if not (lists_doubts := any(map(len, doubtful))):
        header, rows = header[:-1], [row[:-1] for row in rows]
    rest = []
    if n_states > OPEN_STATES:
        rows = [rows[state] for state in np.argsort(-shares, kind="stable")]
        rows, rest = rows[:OPEN_STATES], rows[OPEN_STATES:]

    doubts = "Beside each of the least certain is the probability that it belongs to the state."
    if not lists_doubts:
        doubts = "The method doubts none of them."
    elif ranks_rarity:
        doubts = "The method doubts no context, so the least seen are listed instead."
    return section(
        "states",
        "The states",
        note(
            f"Typical {survey.noun}s are the surest",
            ". " if survey.is_sample else " of the most visited. ",
            doubts,
        ),
        table(header, rows, "states"),
        folded(counted(len(rest), "rarer state"), table(header, rest, "states")) if rest else None,
    )


def _examples(
    survey: Survey, n_states: int, ranks_rarity: bool
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The typical items of each state, and its least certain or least seen ones."""
    pixels = sum(min(part[:1].size, 3 * THUMBNAIL**2) for part in batches.leaves(survey.items))
    room = min(MOST_EXAMPLES, MOST_PIXELS / max(pixels, 1))
    scale = min(room / (n_states * (TYPICAL + DOUBTFUL)), 1)
    typical, doubtful = [], []
    order = np.argsort(survey.state, kind="stable")
    for members in np.split(order, np.searchsorted(survey.state[order], np.arange(1, n_states))):
        visits, confidence = survey.visits[members], survey.confidence[members]
        best = np.argsort(-visits * confidence, kind="stable")[: math.ceil(TYPICAL * scale)]
        worst = np.argsort(visits if ranks_rarity else confidence, kind="stable")
        worst = worst[~np.isin(worst, best) if ranks_rarity else confidence[worst] < SURE]
        typical.append(members[best])
        doubtful.append(members[worst[: math.ceil(DOUBTFUL * scale)]])
    return typical, doubtful


def _successors(flows: np.ndarray) -> list[Markup]:
    """The states that follow most often."""
    return [
        tag("span", state_chip(state), tag("small", f"{share:.0%}"), class_="doubt")
        for state in np.argsort(-flows, kind="stable")[:2]
        if (share := flows[state] / (flows.sum() or 1)) >= 0.005
    ]
