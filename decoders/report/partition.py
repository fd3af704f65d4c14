"""The section that shows how the states divide the space of observations."""

import numpy as np

from decoders.abstraction.diagnostics.cells import features
from decoders.data import batches
from decoders.data.vectors import Layout
from decoders.methods.routing import are_measurements
from decoders.report import pictures
from decoders.report.markup import Markup, counted, note, section, tag
from decoders.report.survey import Survey

MOST_POINTS = 6_000
MOST_PLAIN = 4  # with more coordinates, the observations are projected
MOST_NAMED = 16


def partition(survey: Survey) -> Markup | None:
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
        points = _projected(features(items, np.arange(len(rows))), states)
        names = [f"direction {k}" for k in range(points.shape[1])]
        words = (
            f"Each point is an observation of {counted(layout.width, 'number')}, projected on the "
            "directions that part the states most"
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


def _projected(vectors: np.ndarray, states: np.ndarray) -> np.ndarray:
    """On the leading directions of the states' means, and with few states of the rest too."""
    vectors = np.pad(vectors - vectors.mean(axis=0), ((0, 0), (0, 2)))
    members = [vectors[states == state] for state in np.unique(states)]
    means = [own.mean(axis=0) * np.sqrt(len(own)) for own in members]
    spanned = np.vstack([*means, vectors[:200] / 100])
    return vectors @ np.linalg.svd(spanned, full_matrices=False)[2][: 2 if len(means) <= 3 else 4].T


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
