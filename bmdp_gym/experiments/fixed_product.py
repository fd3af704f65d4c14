"""Many short episodes or a few long ones? The two-state problem at a fixed number of steps TH."""

import dataclasses
from typing import TYPE_CHECKING

from bmdp_gym.experiments import plots, two_state
from bmdp_gym.experiments.definition import Sweep
from bmdp_gym.experiments.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HORIZONS = (1, 2, 3, 5, 10, 20, 50, 100, 300)
EPSILON = 0.3


def sweep_of(steps: int) -> Sweep:
    settings = [{"episodes": steps // h, "horizon": h, "epsilon": EPSILON} for h in HORIZONS]
    return Sweep(f"{steps}-steps", settings)


def plot(results: Results) -> "Figure":
    sweeps = results.distinct("sweep")
    figure, grid = plots.panels(len(sweeps))
    for axes, name in zip(grid, sweeps, strict=True):
        part = results.where(sweep=name)
        two_state.draw_errors(axes, part, "horizon")
        pairs = list(zip(part.distinct("horizon"), part.distinct("episodes"), strict=True))
        axes.set_xticks(range(len(pairs)), [f"{h}\n{t}" for h, t in pairs])
        axes.set_title(f"TH = {pairs[0][0] * pairs[0][1]:,}", fontsize="medium")
        axes.set_xlabel("H: steps an episode, above T: episodes")
    figure.suptitle(f"The same number of steps, cut into episodes of any length (ε = {EPSILON})")
    plots.shared_legend(figure)
    return figure


EXPERIMENT = dataclasses.replace(
    two_state.EXPERIMENT,
    name="fixed-product",
    summary="Decoding error over T and H at a fixed product: many short episodes or few long ones",
    sweeps=[sweep_of(steps) for steps in (600, 900, 1500)],
    plot=plot,
)
