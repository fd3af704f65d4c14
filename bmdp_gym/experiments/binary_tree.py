"""Realizability is not enough: a class that holds Q* saves nothing on `BinaryTree`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from bmdp_gym.agents import UCBVI, BiLinUCB, QClass
from bmdp_gym.experiments import plots
from bmdp_gym.experiments.definition import Experiment, Row, Sweep
from bmdp_gym.experiments.results import Results
from bmdp_gym.simulation.playing import simulate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("uniform", "UCB-VI", "BiLinUCB")
PATIENCE = 20  # episodes a leaf, after which a run counts as it stands


def leaf_values(depth: int, leaves: np.ndarray, nodes: list[Any], step: int) -> np.ndarray:
    """Q* of the tree that pays at each leaf: 1 for the moves to that leaf's ancestors."""
    ancestors = ((2**depth + leaves) >> (depth - step - 1)) - 1
    children = 2 * np.array(nodes)[:, None] + [1, 2]
    return (ancestors[:, None, None] == children).astype(float)


def trial(method: str, seed: int, *, depth: int) -> Row:
    """The tree is deterministic, so the first episode that is paid solves it."""
    env = gym.make("bmdp_gym/BinaryTree-v0", horizon=depth, instance_seed=seed)
    enough = 2**depth + 1  # for an agent that tries no leaf twice, after one look at the root
    # A seed of their own keeps the first moves unrelated to the choice of the leaf.
    if method == "uniform":
        returns = simulate(env, PATIENCE * 2**depth, seed=seed + 1).returns
    elif method == "UCB-VI":
        returns = UCBVI().learn(env, episodes=enough, seed=seed + 1).returns
    else:
        # One episode refutes a function here, so the agent is told to spend no more on each.
        q_class = QClass(2**depth, depth, partial(leaf_values, depth))
        agent = BiLinUCB(q_class, beta=0.0, iterations=enough)
        returns = agent.learn(env, episodes=enough, seed=seed + 1).returns
    return {"episodes": 1 + returns.argmax()} if returns.any() else if_failed(depth=depth)


def if_failed(*, depth: int) -> Row:
    return {"episodes": PATIENCE * 2**depth}


def plot(results: Results) -> "Figure":
    figure, (axes,) = plots.panels(1)
    plots.curves(axes, results, "depth", "episodes", METHODS)
    depths = np.array(results.distinct("depth"))
    floor = "the least possible mean, (2ᴴ + 1) / 2"
    axes.plot(depths, (2.0**depths + 1) / 2, ":", color="0.3", label=floor)
    axes.set(yscale="log", xlabel="depth H", ylabel="episodes until the reward is found")
    axes.set_title("BinaryTree: BiLinUCB is given a class of 2ᴴ functions that holds Q*")
    plots.shared_legend(figure)
    return figure


EXPERIMENT = Experiment(
    name="binary-tree",
    summary="Episodes to solve BinaryTree as it deepens, with and without a class that holds Q*",
    sweeps=[Sweep.over("depth", range(2, 10))],
    methods=METHODS,
    trial=trial,
    measures=("episodes",),
    if_failed=if_failed,
    plot=plot,
    repeats=20,
)
