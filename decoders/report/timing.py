"""The section on the slow processes of the states, and the long-lived groups between them."""

from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.model.timescales import long_lived_groups
from decoders.report.markup import Markup, bar, note, percent, section, table, tag
from decoders.report.pictures import state_chip
from decoders.verdict.separation import LEAST_GAP

GROUP_COLOURS = ("#c9dff2", "#fbdcc0", "#cdebd6", "#e6d5f0", "#f7efb9", "#f8d3dc", "#dde1e6")
SHORTEST_STAY = 10  # steps, in a group that is worth showing
MOST_PROCESSES, MOST_MEMBERS = 8, 12


class Groups(NamedTuple):
    """What `coarsen` would make of the states: the group of each, and each group's mean stay."""

    of_state: np.ndarray
    stay: np.ndarray

    @classmethod
    def of(cls, abstraction: Abstraction) -> "Groups | None":
        """None unless the groups are fewer than the states, lie at a gap, and all last."""
        model = abstraction.latent_model
        if abstraction.has_memory or not model.moves.any():
            return None
        shares, slow, fast = long_lived_groups(model, None)
        labels = shares.argmax(axis=1)
        member = np.equal.outer(labels, list(dict.fromkeys(labels))).astype(float)
        flows = member.T @ model.moves @ member
        steps = flows.sum(axis=1)
        left = steps - flows.diagonal()
        stay = np.divide(steps, left, out=np.full(len(steps), np.inf), where=left >= 0.5)
        is_few = 1 < len(stay) <= min(model.n_states - 1, len(ascii_uppercase))
        if not is_few or slow < LEAST_GAP * fast or np.minimum(stay, steps).min() < SHORTEST_STAY:
            return None
        return cls(member.argmax(axis=1), stay)


def group_name(group: int) -> str:
    return ascii_uppercase[group]


def group_colour(group: int) -> str:
    return GROUP_COLOURS[group % len(GROUP_COLOURS)]


def timescales(abstraction: Abstraction, groups: Groups | None) -> Markup | None:
    if not len(times := abstraction.timescales[:MOST_PROCESSES]):
        return None
    times = np.where(times < abstraction.pair_counts.sum(), times, np.inf)
    longest = max(times[np.isfinite(times)].max(initial=0), 1)
    rows = [[k, _steps(time), bar(time / longest)] for k, time in enumerate(times, 1)]
    return section(
        "timescales",
        "Timescales",
        note(
            "How many steps each of the slowest processes lasts under the logged policy. After a "
            "few times the first, the state says little of where it began. ",
            "One that outlasts the log is a cycle, or a part of the states that is never left. "
            if np.isinf(times[0])
            else None,
            "The states fall into long-lived groups, which decoders.coarsen turns into states."
            if groups
            else None,
        ),
        tag(
            "div",
            table(["Process", "Steps", ""], rows, "figures"),
            groups and _group_table(abstraction, groups),
            class_="matrices",
        ),
    )


def _group_table(abstraction: Abstraction, groups: Groups) -> Markup:
    occupancy = abstraction.latent_model.occupancy
    rows: list[list[Any]] = []
    for group, stay in enumerate(groups.stay):
        states = np.flatnonzero(groups.of_state == group).tolist()
        chips = [(state_chip(state), " ") for state in states[:MOST_MEMBERS]]
        more = f"and {len(states) - MOST_MEMBERS:,} more" if states[MOST_MEMBERS:] else None
        style = f"background:{group_colour(group)}"
        name = tag("b", group_name(group), class_="group", style=style)
        rows.append([name, percent(occupancy[states].sum()), _steps(stay), (chips, more)])
    return table(["Group", "Share of visits", "Steps a stay", "States"], rows)


def _steps(time: float) -> str:
    return "outlasts the log" if np.isinf(time) else f"{time:,.{int(time < 100)}f}"
