"""The section that draws the states, and where each action leads from them."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import ConvexHull

from decoders.abstraction.result import Abstraction
from decoders.data import batches
from decoders.report.markup import Markup, note, section, tag
from decoders.report.observations import show_all
from decoders.report.pictures import state_colour
from decoders.report.survey import commonest
from decoders.report.timing import Groups, group_colour, group_name

MOST_STATES, MOST_ARROWS = 400, 1_600
ACTION_COLOURS = ("#1f6fb2", "#e06c00", "#1a9850", "#c2327f", "#7b52b8", "#8a6d1d", "#4d5966")
LIKELY, UNLIKELY = 0.25, 0.03
LAYOUT_ROUNDS, LAYOUT_PAIRS = 200, 3_000_000  # the most rounds, and pairs of states in them all
PARTING_ROUNDS = 20
WIDTH, MARGIN = 1_080, 50


class Graph(NamedTuple):
    """The commonest states and actions, the chances of the steps that are drawn, and a layout.

    `group` is each of these states' long-lived group, and 0 for all if there are none.
    """

    states: np.ndarray
    actions: np.ndarray
    chance: np.ndarray
    group: np.ndarray
    places: np.ndarray
    is_part: bool

    @classmethod
    def of(cls, abstraction: Abstraction, groups: Groups | None) -> "Graph":
        tried, transition = abstraction.pair_counts, abstraction.transition
        visits = np.maximum(tried.sum(axis=1), np.einsum("sa,sat->t", tried, transition))
        states = commonest(visits, min(int(np.count_nonzero(visits)), MOST_STATES))
        actions = commonest(tried.sum(axis=0), min(tried.any(axis=0).sum(), len(ACTION_COLOURS)))
        chance = (
            transition[np.ix_(states, actions, states)]
            * (tried[np.ix_(states, actions)] >= 0.5)[..., None]
        )
        # However unlikely a state is to be left, show where it is most often left for.
        leaving = chance * (1 - np.eye(len(states)))[:, None]
        likeliest = (leaving == leaving.max(axis=2, keepdims=True)) & (leaving >= UNLIKELY)
        chance *= likeliest | (chance >= LIKELY)
        is_part = len(states) * len(actions) < np.count_nonzero(visits) * tried.any(axis=0).sum()
        group = groups.of_state[states] if groups else np.zeros(len(states), int)
        places = _parted(_fitted(_layout(chance.any(axis=1), group)))
        return cls(states, actions, chance, group, places, is_part)


def latent_graph(abstraction: Abstraction, graph: Graph) -> Markup:
    states, actions, chance, group, places, is_part = graph
    radius, moves = _radius(len(states)), np.argwhere(chance)
    is_part |= len(moves) > MOST_ARROWS
    arrows = [
        _arrow(places[s], places[t], radius, a, len(actions), chance[s, a, t])
        for s, a, t in moves[commonest(chance[chance > 0], MOST_ARROWS)]
    ]
    nodes = [
        _node(state, place, radius, abstraction.terminal[state])
        for state, place in zip(states.tolist(), places, strict=True)
    ]
    hulls = [_hull(k, places[group == k], radius) for k in np.unique(group) if group.any()]
    width, height = places.real.max() + MARGIN, places.imag.max() + MARGIN
    picture = tag(
        "svg",
        hulls,
        arrows,
        nodes,
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        style=f"max-width:{width:.0f}px;font-size:{min(radius - 1, 12):.0f}px",
        class_="graph",
        role="img",
        aria_label="the graph of the states",
    )
    names = show_all(batches.take(abstraction.actions, actions))
    legend = [
        tag("span", tag("span", class_="key", style=f"background:{colour}"), name, class_="doubt")
        for colour, name in zip(ACTION_COLOURS, names, strict=False)
    ]
    return section(
        "graph",
        "The graph of the states",
        note(
            f"An arrow is an action's likeliest move, or one of at least {LIKELY:.0%}; "
            "thicker is likelier. A dot beside a state is a step that stays there.",
            " A ring marks a state that ends the episode." if abstraction.terminal.any() else None,
            " A shaded area is a group of states that is seldom left." if hulls else None,
            " Only the commonest states, actions and moves are drawn." if is_part else None,
        ),
        tag("p", "Actions: ", legend) if abstraction.n_actions > 1 else None,
        picture,
    )


def _layout(linked: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Points of the complex plane whose distances follow those in the graph, with groups apart.

    From Gansner, Koren and North, "Graph Drawing by Stress Majorization".
    """
    hops = shortest_path(linked, directed=False, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
    hops += (group[:, None] != group) * min(hops.max() / 4, 2)
    centred = hops**2 - (hops**2).mean(axis=0)
    values, vectors = np.linalg.eigh((centred.mean(axis=1, keepdims=True) - centred) / 2)
    axes = vectors * np.sqrt(np.abs(values))
    jitter = np.exp(2j * np.arange(len(hops))) / 10  # which parts states that would coincide
    places = axes[:, -1] + 1j * axes[:, -min(2, len(hops))] + jitter
    weight = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    for _ in range(min(LAYOUT_ROUNDS, LAYOUT_PAIRS // hops.size) * (len(hops) > 1)):
        apart = places[:, None] - places
        wanted = places + apart * (hops / (np.abs(apart) + 1e-9))
        places = (places + (weight * wanted).sum(axis=1) / weight.sum(axis=1)) / 2
    return places


def _fitted(places: np.ndarray) -> np.ndarray:
    """The layout laid along its long side, and scaled into the picture."""
    places = places - places.mean()
    places = places * np.exp(-0.5j * np.angle((places**2).sum()))
    places -= places.real.min() + 1j * places.imag.min()
    room = min(130 * np.sqrt(len(places)), WIDTH - 2 * MARGIN)
    scale = min(
        (WIDTH - 2 * MARGIN) / (places.real.max() + 1e-9), room / (places.imag.max() + 1e-9), 240
    )
    return places * scale


def _parted(places: np.ndarray) -> np.ndarray:
    """The places with room for an arrow between any two states, and a margin around them all."""
    for _ in range(PARTING_ROUNDS):
        distance = np.abs(apart := places[:, None] - places) + 1e-9
        lacking = (2 * _radius(len(places)) + 16 - distance).clip(0)
        places = places + (apart * (lacking / distance)).sum(axis=1) / 2
    return places - places.real.min() - 1j * places.imag.min() + MARGIN * (1 + 1j)


def _radius(n_states: int) -> float:
    return float(np.clip(110 / np.sqrt(n_states), 10, 20))


def _arrow(
    start: complex, end: complex, radius: float, action: int, n_actions: int, chance: float
) -> Markup:
    colour = ACTION_COLOURS[action]
    if start == end:
        dot = start + (radius + 5) * np.exp(2j * np.pi * (action / n_actions - 0.375))
        return tag(
            "circle",
            cx=f"{dot.real:.0f}",
            cy=f"{dot.imag:.0f}",
            r=f"{1.5 + 2 * chance:.1f}",
            fill=colour,
        )
    # Each action bends by its own amount, so that parallel arrows stay apart.
    bend = (start + end) / 2 + 1j * (end - start) * (0.08 + 0.3 * action / n_actions)
    leaving, arriving = (np.exp(1j * np.angle(line)) for line in (bend - start, end - bend))
    tip = end - (radius + 1) * arriving
    curve = f"M{_xy(start + radius * leaving)} Q{_xy(bend)} {_xy(tip - 6 * arriving)}"
    head = " ".join(_xy(tip + arriving * corner) for corner in (0, -8 + 3.5j, -8 - 3.5j))
    line = tag(
        "path", d=curve, stroke=colour, stroke_width=f"{0.5 + 1.8 * chance:.1f}", fill="none"
    )
    return tag("g", line, tag("polygon", points=head, fill=colour))


def _hull(group: int, places: np.ndarray, radius: float) -> Markup:
    around = (places[:, None] + (radius + 12) * np.exp(1j * np.arange(24) * np.pi / 12)).ravel()
    corners = around[ConvexHull(np.column_stack([around.real, around.imag])).vertices]
    top = corners[corners.imag.argmin()]
    return tag(
        "g",
        tag("polygon", points=" ".join(map(_xy, corners)), fill=group_colour(group), opacity=0.7),
        tag("text", group_name(group), x=f"{top.real:.0f}", y=f"{top.imag - 9:.0f}"),
        class_="hull",
    )


def _node(state: int, place: complex, radius: float, is_terminal: bool) -> Markup:
    at = {"cx": f"{place.real:.0f}", "cy": f"{place.imag:.0f}"}
    return tag(
        "g",
        tag("circle", **at, r=f"{radius + 3:.0f}", fill="none", stroke="#1c2430")
        if is_terminal
        else None,
        tag("circle", **at, r=f"{radius:.0f}", fill=state_colour(state)),
        tag("text", state, x=at["cx"], y=at["cy"]),
    )


def _xy(point: complex) -> str:
    return f"{point.real:.0f},{point.imag:.0f}"
