"""The section that shows how the states divide the space of observations."""

import numpy as np

from decoders.data import batches
from decoders.data.log import are_measurements
from decoders.data.vectors import Layout
from decoders.report import pictures
from decoders.report.graph import Graph
from decoders.report.markup import Markup, counted, note, section, tag
from decoders.report.survey import Survey
from decoders.verdict.cells import features

MOST_POINTS = 6_000
MOST_PLAIN = 4  # with more coordinates, the observations are projected
MOST_NAMED = 16
RIDGE = 10.0


def partition(survey: Survey, graph: Graph) -> Markup | None:
    """None for ids and text, which have no space."""
    if not are_measurements(survey.items):
        return None
    rows = np.arange(0, len(survey.state), -(-len(survey.state) // MOST_POINTS))
    items, states = batches.take(survey.items, rows), survey.state[rows]
    try:
        layout = Layout.of(items)
    except ValueError:  # only a user's encoder or map can read these observations
        return None
    if layout.width <= MOST_PLAIN:
        points, words = layout.vectors(items).astype(float), "Each point is an observation"
        names = [f"coordinate {k}" for k in range(layout.width)]
    else:
        points, states = _projected(features(items, np.arange(len(rows))), states, graph)
        names = ["first direction", "second direction"]
        words = (
            f"Each point is an observation of {counted(layout.width, 'number')}, under the linear "
            "projection that best matches the graph above on other observations"
        )
    if points.shape[1] == 1:
        points, names = np.column_stack([points, states]), [*names, "state"]
    pairs = [(0, 1)] if len(names) == 2 else [(0, 1), (len(names) - 2, len(names) - 1)]
    figures = [_scatter(points[:, pair], states, [names[k] for k in pair]) for pair in pairs]
    return section(
        "partition",
        "The partition",
        note(
            f"{words}, in the colour of its state. States that overlap here may be apart in other "
            f"directions, and colours repeat after {len(pictures.STATE_COLOURS)} states."
        ),
        tag("div", figures, class_="pairs"),
    )


def _projected(
    vectors: np.ndarray, states: np.ndarray, graph: Graph
) -> tuple[np.ndarray, np.ndarray]:
    """Half of the points and their states. The other half fits the projection."""
    fitted = np.flatnonzero(np.isin(states, graph.states) & (np.arange(len(states)) % 2 == 1))
    places = graph.places[np.searchsorted(graph.states, states[fitted])].conj()
    wanted = np.column_stack([places.real, places.imag]) / np.abs(graph.places).max()
    inputs = np.column_stack([vectors, np.ones(len(vectors))])
    ridge = inputs[fitted].T @ inputs[fitted] + RIDGE * np.eye(inputs.shape[1])
    return inputs[::2] @ np.linalg.solve(ridge, inputs[fitted].T @ wanted), states[::2]


def _scatter(points: np.ndarray, states: np.ndarray, names: list[str]) -> Markup:
    low, high = points.min(axis=0), points.max(axis=0)
    scaled = 0.03 + 0.94 * (points - low) / np.where(high > low, high - low, 1)
    labels = []
    if len(present := np.unique(states)) <= MOST_NAMED:
        for state in present.tolist():
            x, y = np.median(scaled[states == state], axis=0)
            labels.append(
                tag("span", pictures.state_chip(state), style=f"left:{x:.1%};top:{1 - y:.1%}")
            )
    across, up = (
        f"{name}, {a:.3g} to {b:.3g}" for name, a, b in zip(names, low, high, strict=True)
    )
    plot = tag("div", pictures.scatter(scaled, states), labels, class_="scatter")
    return tag("figure", plot, tag("small", f"Across: {across}. Up: {up}."))
