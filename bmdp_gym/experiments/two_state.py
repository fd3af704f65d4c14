"""The six sweeps of Lee and Yun, "Preliminary Empirical Analyses of Clustering in Block MDPs"."""

from typing import TYPE_CHECKING, Any

import decoders
from bmdp_gym import theory
from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.envs import BlockEnv
from bmdp_gym.experiments import plots
from bmdp_gym.experiments.definition import Experiment, Row, Sweep
from bmdp_gym.experiments.results import Results
from bmdp_gym.simulation.playing import simulate
from bmdp_gym.theory.contexts import decoding_error, without_rewards

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DECODERS = ("spectral", "two-phase", "auto")
SYMBOLS = {"episodes": "T", "horizon": "H", "epsilon": "ε"}
SYMBOLS |= {"delta1": "δ₁", "delta2": "δ₂", "delta3": "δ₃"}
MEANINGS = {
    "episodes": "episodes",
    "horizon": "steps an episode",
    "epsilon": "effect of an action",
    "delta1": "share of episodes corrupted",
    "delta2": "share of their contexts replaced",
    "delta3": "share of their actions replaced",
}

CLEAN = {"episodes": 20, "horizon": 100, "epsilon": 0.3, "delta1": 0, "delta2": 0, "delta3": 0}
CORRUPTED = CLEAN | {"episodes": 30, "epsilon": 0.35, "delta1": 0.7, "delta2": 0.2, "delta3": 0.2}
TENTHS = [step / 10 for step in range(10)]
SWEEPS = (
    Sweep.over("horizon", range(20, 101, 10), **CLEAN),
    Sweep.over("episodes", range(5, 46, 5), **CLEAN),
    Sweep.over("epsilon", [k / 20 for k in range(10)], **CLEAN | {"episodes": 30, "horizon": 50}),
    Sweep.over("delta1", TENTHS, **CORRUPTED),
    Sweep.over("delta2", TENTHS, **CORRUPTED),
    Sweep.over("delta3", TENTHS, **CORRUPTED),
)


def draw_data(
    seed: int,
    *,
    episodes: int,
    horizon: int,
    epsilon: float,
    delta1: float = 0,
    delta2: float = 0,
    delta3: float = 0,
) -> tuple[BlockEnv, decoders.Episodes]:
    env = BlockEnv("TwoState", horizon, epsilon=epsilon, instance_seed=seed)
    rollouts = simulate(env, episodes, seed=seed)
    noisy = corrupt_rollouts(rollouts, episodes=delta1, contexts=delta2, actions=delta3, seed=seed)
    return env, without_rewards(noisy)


def trial(method: str, seed: int, **setting: Any) -> Row:
    env, data = draw_data(seed, **setting)
    if method == "oracle":
        return {"error": theory.oracle_error(env.model, data)}
    abstraction = decoders.decode(data, 2, method=method, seed=seed, verdict=False)
    return {"error": decoding_error(env.model, abstraction)}


def chance(**setting: Any) -> Row:
    return {"error": 0.5}


def draw_errors(axes: "Axes", results: Results, x: str) -> None:
    """Boxes of the decoders' errors, between chance above and the oracle and the bound below."""
    plots.boxes(axes, results, x, "error", dict(zip(DECODERS, plots.COLOURS, strict=False)))
    points = [results.where(**{x: value}) for value in results.distinct(x)]
    is_clean = not any(row.get("delta1") for row in results.rows)
    oracles = [point.where(method="oracle") for point in points]
    if all(oracles):
        means = [oracle.column("error").mean() for oracle in oracles]
        label, colour = ("oracle", "k") if is_clean else ("oracle, unaware of corruption", "0.55")
        axes.plot(means, color=colour, marker="o", markersize=3, linewidth=1.2, label=label)
    if is_clean:
        bounds = [_lower_bound(point.rows[0]) for point in points]
        axes.plot(bounds, color="k", linestyle="--", linewidth=1.2, label="lower bound")
    axes.axhline(0.5, color="0.55", linestyle=":", label="chance")
    # Linear up to one wrong context in a hundred, and logarithmic from there.
    axes.set_yscale("symlog", linthresh=0.01, linscale=0.3)
    ticks = [0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.set(ylim=(-0.001, 0.6), ylabel="misclassified fraction")


def _lower_bound(row: Row) -> float:
    model = BlockEnv("TwoState", row["horizon"], epsilon=row["epsilon"]).model
    return theory.lower_bound(model, row["episodes"], row["horizon"])


def plot(results: Results) -> "Figure":
    sweeps = results.distinct("sweep")
    figure, grid = plots.panels(len(sweeps))
    for axes, name in zip(grid, sweeps, strict=True):
        part = results.where(sweep=name)
        draw_errors(axes, part, name)
        first = part.rows[0]
        fixed = [f"{SYMBOLS[key]} = {first[key]}" for key in SYMBOLS if key != name and first[key]]
        axes.set_title(", ".join(fixed), fontsize="medium")
        axes.set_xlabel(f"{SYMBOLS[name]}: {MEANINGS[name]}")
    figure.suptitle("Decoding the two-state problem, with 100 contexts")
    plots.shared_legend(figure)
    return figure


EXPERIMENT = Experiment(
    name="two-state",
    summary="Decoding error over the six published sweeps: H, T, ε and three kinds of corruption",
    sweeps=SWEEPS,
    methods=(*DECODERS, "oracle"),
    trial=trial,
    measures=("error",),
    if_failed=chance,
    plot=plot,
    repeats=100,
)
