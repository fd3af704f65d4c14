"""Decoding error against an adversary's budget, on the two-state problem."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

import decoders
from bmdp_gym import theory
from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.envs import BlockEnv
from bmdp_gym.experiments import plots
from bmdp_gym.experiments.definition import Experiment, Row, Sweep
from bmdp_gym.experiments.results import Results
from bmdp_gym.experiments.two_state import CORRUPTED, chance
from bmdp_gym.simulation.playing import simulate
from bmdp_gym.theory.contexts import decoding_error, without_rewards

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EPISODES, HORIZON, EPSILON = (
    int(CORRUPTED["episodes"]),
    int(CORRUPTED["horizon"]),
    CORRUPTED["epsilon"],
)
DECODERS: dict[str, dict[str, Any]] = {
    "two-phase": {"method": "two-phase"},
    "plain": {"robust": False},
    "robust": {},
}
BROKEN = 0.1  # the error at which a decoder counts as beaten

TARGETED = (0, 0.005, 0.01, 0.015, 0.02, 0.025, 0.03, 0.04, 0.06, 0.1)
PLANTED = (0, 0.005, 0.01, 0.015, 0.02, 0.025, 0.03, 0.045, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
# Each of these pays for a whole number of episodes.
WHOLE_EPISODES = (0, *(round(count / EPISODES, 3) for count in (4, 7, *range(8, 17), 18)))
BUDGETS = {
    "rewire": TARGETED,
    "greedy": TARGETED,
    "decoy-episodes": WHOLE_EPISODES,
    "decoy-block": PLANTED,
    "hubs": PLANTED,
    "random": (0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5),
}


def draw_data(seed: int, attack: str, budget: float) -> tuple[BlockEnv, decoders.Episodes]:
    """Attacked episodes without rewards, which neither the adversary nor the decoder sees.

    The attack "random" is the baseline: that share of every episode's contexts, chosen blindly.
    """
    env = BlockEnv("TwoState", HORIZON, epsilon=EPSILON, instance_seed=seed)
    clean = simulate(env, EPISODES, seed=seed)
    clean = dataclasses.replace(clean, rewards=np.zeros_like(clean.rewards))
    if attack == "random":
        return env, without_rewards(corrupt_rollouts(clean, contexts=budget, seed=seed))
    return env, without_rewards(corrupt_rollouts(clean, attack=attack, budget=budget, seed=seed))


def trial(method: str, seed: int, attack: str, budget: float) -> Row:
    env, data = draw_data(seed, attack, budget)
    if method == "oracle":
        return {"error": theory.oracle_error(env.model, data)}
    abstraction = decoders.decode(data, 2, seed=seed, verdict=False, **DECODERS[method])
    return {"error": decoding_error(env.model, abstraction)}


def mean_errors(results: Results) -> np.ndarray:
    """The budgets of one attack and method, and the mean error at each, as two rows."""
    return np.array(sorted((line["budget"], line["error"]) for line in results.summary())).T


def breaking_budget(results: Results) -> float | None:
    """Where the mean error of one attack and method first reaches 0.1, if it does.

    It is interpolated between the two nearest budgets that were tried.
    """
    budgets, errors = mean_errors(results)
    if errors.max() < BROKEN:
        return None
    first = int(np.argmax(errors >= BROKEN))
    around = slice(max(first - 1, 0), first + 1)
    return float(np.interp(BROKEN, errors[around], budgets[around]))


def plot(results: Results) -> "Figure":
    attacks = results.distinct("sweep")
    figure, grid = plots.panels(len(attacks))
    for axes, attack in zip(grid, attacks, strict=True):
        part = results.where(sweep=attack)
        plots.curves(axes, part, "budget", "error", list(DECODERS))
        for line, width in zip(axes.lines[::-1], (1.3, 2.6, 4), strict=False):
            line.set_linewidth(width)  # so that curves that coincide all show
        if oracle := part.where(method="oracle"):
            label = "oracle, unaware of corruption"
            axes.plot(*mean_errors(oracle), color="0.45", linewidth=1, label=label)
        axes.axhline(BROKEN, color="k", linestyle="--", linewidth=0.8, label=f"error {BROKEN}")
        axes.axhline(0.5, color="0.55", linestyle=":", label="chance")
        if BUDGETS[attack] is PLANTED:
            axes.set_xscale("symlog", linthresh=0.01, linscale=0.4)
            ticks = [0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5]
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set(xlim=(0, BUDGETS[attack][-1]), ylim=(-0.01, 0.52), title=attack)
        axes.set(xlabel="budget: share of observations rewritten", ylabel="misclassified fraction")
    figure.suptitle(
        f"Attacks on the two-state problem: T = {EPISODES}, H = {HORIZON}, ε = {EPSILON}"
    )
    plots.shared_legend(figure)
    return figure


EXPERIMENT = Experiment(
    name="attacks",
    summary="Decoding error against the budget of each adversary, with and without the defences",
    sweeps=[
        Sweep(attack, [{"attack": attack, "budget": budget} for budget in budgets])
        for attack, budgets in BUDGETS.items()
    ],
    methods=(*DECODERS, "oracle"),
    trial=trial,
    measures=("error",),
    if_failed=chance,
    plot=plot,
    repeats=20,
)
