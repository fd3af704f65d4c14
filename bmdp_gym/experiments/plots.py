"""Plots that experiments share. Matplotlib is loaded by the first of them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bmdp_gym.experiments.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#E69F00", "#CC79A7", "#0072B2", "#009E73", "#D55E00", "#56B4E9")


def panels(count: int, columns: int = 3) -> "tuple[Figure, list[Axes]]":
    """A figure with `count` panels. It needs no screen, and pyplot never learns of it."""
    from matplotlib.figure import Figure

    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(5.4 * columns, 8), 3.9 * rows + 0.9), layout="constrained")
    cells = figure.add_gridspec(rows, columns, hspace=0.08, wspace=0.04)
    grid = [figure.add_subplot(cells[index]) for index in range(count)]
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
        axes.set_axisbelow(True)
    return figure, grid


def shared_legend(figure: "Figure", order: Sequence[str] = ()) -> None:
    """One legend under the panels, with each label once. Those in `order` come first."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    entries = {label: entries[label] for label in order if label in entries} | entries
    columns = min(len(entries), int(figure.get_figwidth() / 2))
    place = {"loc": "outside lower center", "ncols": columns, "frameon": False}
    figure.legend(entries.values(), entries, **place)  # type: ignore[call-overload]


def boxes(axes: "Axes", results: Results, x: str, y: str, colours: dict[str, str]) -> None:
    """For each method in `colours`, a box of `y` at the position of each distinct `x`."""
    values = results.distinct(x)
    methods = [method for method in colours if results.where(method=method)]
    for index, method in enumerate(methods):
        width, colour = 0.8 / len(methods), colours[method]
        samples = [results.where(method=method, **{x: value}).column(y) for value in values]
        axes.boxplot(
            samples,
            positions=np.arange(len(values)) + (index - (len(methods) - 1) / 2) * width,
            widths=0.8 * width,
            label=method,
            manage_ticks=False,
            patch_artist=True,
            showcaps=False,
            boxprops={"facecolor": (colour, 0.45), "edgecolor": colour},
            medianprops={"color": colour, "linewidth": 2},
            whiskerprops={"color": colour},
            flierprops={"marker": ".", "markersize": 3, "markeredgecolor": colour},
        )
    axes.set_xticks(range(len(values)), [str(value) for value in values])
    axes.set_xlim(-0.6, len(values) - 0.4)


def curves(axes: "Axes", results: Results, x: str, y: str, methods: Sequence[str]) -> None:
    """For each method, the mean of `y` against `x`, in a band of one standard error."""
    for index, method in enumerate(methods):
        if summary := results.where(method=method).summary():
            colour = COLOURS[index % len(COLOURS)]
            positions, means = np.array([(line[x], line[y]) for line in summary]).T
            spread = np.array([line[f"{y}_standard_error"] or 0 for line in summary])
            axes.plot(positions, means, color=colour, label=method)
            axes.fill_between(positions, means - spread, means + spread, color=(colour, 0.2), lw=0)
    axes.set(xlabel=x, ylabel=y)
