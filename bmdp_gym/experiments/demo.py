"""The whole pipeline on one small problem, and a picture of it."""

import os
import tempfile
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import decoders
from bmdp_gym.agents import plan
from bmdp_gym.model import BlockMDP
from bmdp_gym.recording.datasets import record
from bmdp_gym.theory.contexts import decoding_error
from decoders.support.colours import STATE_COLOURS
from decoders.support.files import PathLike, replacing

PROBLEM: dict[str, Any] = {
    "n_contexts": 1_200,
    "n_states": 6,
    "concentration": 0.3,
    "instance_seed": 0,
}
EPISODES, HORIZON = 400, 20
DECODED = "Planned on decoded states"
INK, GREY = "#1c2430", "#aab3bf"


@dataclass(frozen=True, eq=False)
class Demo:
    model: BlockMDP
    episodes: decoders.Episodes
    abstraction: decoders.Abstraction
    n_right: int
    values: dict[str, float]


def run(seed: int = 0) -> Demo:
    env = gym.make("bmdp_gym/Random-v0", horizon=HORIZON, **PROBLEM)
    with tempfile.TemporaryDirectory() as store, patch.dict(os.environ, MINARI_DATASETS_PATH=store):
        dataset = record(env, "bmdp/demo-v0", episodes=EPISODES, seed=seed)
        episodes = decoders.read(dataset)
    abstraction = decoders.decode(episodes, seed=seed)
    policies = {
        "Random actions": None,
        "Planned on observations": plan(episodes, RawObservations(), horizon=HORIZON),
        DECODED: plan(episodes, abstraction, horizon=HORIZON),
    }

    model = env.get_wrapper_attr("model")  # the truth, for scoring only
    values = {name: model.policy_value(policy, HORIZON) for name, policy in policies.items()}
    values["Best possible"] = model.optimal_value(HORIZON)
    n_right = round(model.n_contexts * (1 - decoding_error(model, abstraction)))
    return Demo(model, episodes, abstraction, n_right, values)


class RawObservations:
    """No abstraction at all: every observation is a state of its own."""

    n_states = PROBLEM["n_contexts"]

    def predict(self, observations: Any) -> np.ndarray:
        return np.asarray(observations)


def draw(demo: Demo, path: PathLike) -> None:
    figure = Figure(figsize=(16, 5))
    left, middle, right = figure.subplots(1, 3, gridspec_kw={"wspace": 0.14})
    n_contexts, episodes = demo.model.n_contexts, demo.episodes
    before, after = (
        contexts[episodes.actions == 0]
        for contexts in episodes.before_and_after(episodes.observations)
    )
    _draw_steps(left, before, after, n_contexts, "#4d5966")
    left.set(xlabel="next observation", ylabel="observation")
    _heading(left, "1  Record", f"{n_contexts:,} observations; each dot is a step of one action")

    states = demo.abstraction.predict(np.arange(n_contexts))
    place = np.argsort(np.argsort(states, kind="stable"))
    colours = np.take(STATE_COLOURS, states[before], mode="wrap")
    _draw_steps(middle, place[before], place[after], n_contexts, colours)
    middle.set(xlabel="next observation, by state", ylabel="observation, by state")
    found = f"{demo.abstraction.n_states} states, {demo.n_right:,} labels right"
    _heading(middle, "2  Decode", f"The same dots, sorted: {found}")

    _draw_values(right, demo.values)
    _heading(right, "3  Plan", "The expected return of an episode")
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=120, bbox_inches="tight", pad_inches=0.2)


def _draw_steps(
    axes: Axes, before: np.ndarray, after: np.ndarray, size: int, colours: str | np.ndarray
) -> None:
    axes.scatter(after, before, s=5, c=colours, linewidths=0)
    axes.set(xlim=(0, size), ylim=(size, 0), xticks=[], yticks=[], box_aspect=1)
    axes.spines[:].set_color(GREY)


def _draw_values(axes: Axes, values: dict[str, float]) -> None:
    colours = [STATE_COLOURS[0] if name == DECODED else GREY for name in values]
    bars = axes.barh(range(len(values)), list(values.values()), height=0.42, color=colours)
    axes.bar_label(bars, fmt="%.1f", padding=5, color=INK, fontsize=11)
    for row, name in enumerate(values):
        weight = "bold" if name == DECODED else "normal"
        axes.text(0, row - 0.29, name, color=INK, fontsize=11, weight=weight)
    limits = {"xlim": (0, 1.13 * max(values.values())), "ylim": (len(values) - 0.65, -0.65)}
    axes.set(box_aspect=1, **limits)
    axes.set_axis_off()


def _heading(axes: Axes, title: str, subtitle: str) -> None:
    axes.set_title(title, loc="left", pad=24, color=INK, fontsize=15, weight="bold")
    axes.text(0, 1.025, subtitle, transform=axes.transAxes, color="#5a6675", fontsize=10)
