"""The figure of a comparison."""

from typing import TYPE_CHECKING

from bmdp_gym.experiments.definition import Row
from bmdp_gym.experiments.plots import COLOURS, shared_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PALETTE = (COLOURS[2], COLOURS[4], *COLOURS[:2], COLOURS[3], COLOURS[5], "#555555", "#999933")
MARKERS = "oDs^vPX"


def dot_plot(summary: list[Row]) -> "Figure":
    """One panel for all accuracies, and one for each other score, as those have no common scale."""
    from matplotlib.figure import Figure

    methods = list(dict.fromkeys(line["method"] for line in summary))
    scores = {line["problem"]: line["score"] for line in summary}
    panels = [[problem] for problem, score in scores.items() if score != "accuracy"]
    if by_accuracy := [problem for problem, score in scores.items() if score == "accuracy"]:
        panels.insert(0, by_accuracy)
    height = len(scores) * (0.2 + 0.065 * len(methods)) + 0.55 * len(panels) + 0.7
    figure = Figure(figsize=(8.5, height), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=list(map(len, panels)))
    for axes, problems in zip(grid[:, 0], panels, strict=True):
        _draw(axes, [line for line in summary if line["problem"] in problems], problems, methods)
    if any(line[line["score"]] is not None for line in summary):
        shared_legend(figure, [_plain(method) for method in methods])
    return figure


def _draw(axes: "Axes", lines: list[Row], problems: list[str], methods: list[str]) -> None:
    score = lines[0]["score"]
    for line in lines:
        if line[score] is None:
            continue
        index = methods.index(line["method"])
        place = problems.index(line["problem"]) + 0.8 * ((index + 0.5) / len(methods) - 0.5)
        axes.errorbar(
            line[score],
            place,
            xerr=line[f"{score}_standard_error"],
            fmt=MARKERS[index % len(MARKERS)],
            color=PALETTE[index % len(PALETTE)],
            markersize=5,
            linewidth=1,
            label=_plain(line["method"]),
        )
        if faults := line["failed"] + line["timed_out"]:
            note = f"{faults} of {line['runs']} gave no answer"
            beside = {"xytext": (7, 0), "textcoords": "offset points", "va": "center"}
            axes.annotate(note, (line[score], place), fontsize=6, **beside)  # type: ignore[arg-type]
    for row in range(0, len(problems), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.96", zorder=0)
    axes.set_yticks(range(len(problems)), list(map(_plain, problems)))
    axes.set(ylim=(len(problems) - 0.5, -0.5), xlabel=f"{score} on fresh episodes")
    if score == "accuracy":
        axes.set_xlim(-0.02, 1.02)
    axes.grid(axis="x", color="0.88")
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _plain(text: str) -> str:
    """Matplotlib reads dollars as mathematics, and hides a label that starts with `_`."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")
