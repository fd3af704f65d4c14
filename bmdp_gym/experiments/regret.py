"""What an abstraction saves online: UCB-VI on raw contexts, decoded states and true states."""

import math
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

import decoders
from bmdp_gym.agents import UCBVI
from bmdp_gym.experiments import plots
from bmdp_gym.experiments.definition import Experiment, Row, Sweep
from bmdp_gym.experiments.results import Results
from bmdp_gym.simulation.playing import simulate
from bmdp_gym.simulation.regret import RecordRegret
from bmdp_gym.wrappers import DecodeObservation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("raw contexts", "decoded states", "true states")
HORIZON, N_STATES = 10, 5
POINTS = 20  # on each curve
# Uniform episodes are added until the decoder expects to err this rarely, or they reach the last
# of these numbers of steps a context.
SURE_ENOUGH = 5e-4
STEPS_A_CONTEXT = (10, 20, 40, 80, 160, 320)


def sizes(most_contexts: int) -> list[int]:
    return [10**power for power in range(2, int(math.log10(most_contexts)) + 1)]


def checkpoints(episodes: int) -> list[int]:
    return np.unique(np.linspace(1, episodes, POINTS + 1, dtype=int)).tolist()


def decode_until_sure(env: gym.Env, n_contexts: int, seed: int) -> tuple[Any, int]:
    """An abstraction, and the number of episodes that it took."""
    parts: list[decoders.Episodes] = []
    played = 0
    for index, steps in enumerate(STEPS_A_CONTEXT):
        more = steps * n_contexts // HORIZON - played
        parts.append(simulate(env, more, seed=seed + 1 + index).episodes)
        played += more
        abstraction = decoders.decode(decoders.Episodes.concatenate(parts), N_STATES, seed=seed)
        if abstraction.expected_error is not None and abstraction.expected_error <= SURE_ENOUGH:
            break
    return abstraction, played


def trial(method: str, seed: int, *, most_contexts: int, episodes: int) -> list[Row]:
    """All sizes share one latent model and one stream of noise, so that they can be compared."""
    rows = []
    for n_contexts in sizes(most_contexts):
        keywords: Row = {"n_states": N_STATES, "n_contexts": n_contexts, "instance_seed": seed}
        env: Any = gym.make("bmdp_gym/Random-v0", horizon=HORIZON, **keywords)
        model, decoding_episodes = env.unwrapped.model, 0
        seen: gym.Env = (meter := RecordRegret(env))
        if method == "true states":
            states = gym.spaces.Discrete(N_STATES)
            seen = gym.wrappers.TransformObservation(meter, model.decoding.item, states)
        elif method == "decoded states":
            abstraction, decoding_episodes = decode_until_sure(env, n_contexts, seed)
            seen = DecodeObservation(meter, abstraction)
        UCBVI().learn(seen, episodes=episodes, seed=seed)
        regret = np.cumsum(meter.regrets)
        uniform_regret = model.optimal_value(HORIZON) - model.policy_value(None, HORIZON)
        rows += [
            {"n_contexts": n_contexts, "episode": episode, "regret": regret[episode - 1]}
            | {"uniform_regret": episode * uniform_regret, "decoding_episodes": decoding_episodes}
            for episode in checkpoints(episodes)
        ]
    return rows


def if_failed(*, most_contexts: int, episodes: int) -> list[Row]:
    return [
        {"n_contexts": n_contexts, "episode": episode}
        | dict.fromkeys(("regret", "uniform_regret"), episode * HORIZON)
        | {"decoding_episodes": STEPS_A_CONTEXT[-1] * n_contexts // HORIZON}
        for n_contexts in sizes(most_contexts)
        for episode in checkpoints(episodes)
    ]


def plot(results: Results) -> "Figure":
    figure, (over_time, over_size, cost) = plots.panels(3)
    largest = results.where(n_contexts=max(results.distinct("n_contexts")))
    last = results.where(episode=max(results.distinct("episode")))
    for axes, part, x in ((over_time, largest, "episode"), (over_size, last, "n_contexts")):
        plots.curves(axes, part, x, "regret", METHODS)
        for line in axes.lines:  # decoded and true states often coincide
            line.set_linewidth(4 if line.get_label() == METHODS[1] else 1.5)
        uniform = [part.where(**{x: at}).column("uniform_regret").mean() for at in part.distinct(x)]
        axes.plot(part.distinct(x), uniform, ":", color="0.4", label="uniform policy")
        axes.set(yscale="log", ylabel="cumulative regret")
    plots.curves(cost, last.where(method=METHODS[1]), "n_contexts", "decoding_episodes", METHODS)
    over_time.set_title(f"{largest.rows[0]['n_contexts']:,} contexts")
    over_size.set(title=f"After {last.rows[0]['episode']:,} episodes", xscale="log")
    cost.set(title="Uniform episodes spent on decoding first", xscale="log", ylabel="episodes")
    cost.set_yscale("log")
    for axes in (over_size, cost):
        axes.set_xlabel("contexts")
    figure.suptitle(f"UCB-VI on Random, with {N_STATES} states and {HORIZON} steps an episode")
    plots.shared_legend(figure)
    return figure


EXPERIMENT = Experiment(
    name="regret",
    summary="Regret of UCB-VI on raw contexts, decoded states and true states",
    sweeps=[Sweep("contexts", [{"most_contexts": 10_000, "episodes": 1_000}])],
    methods=METHODS,
    trial=trial,
    measures=("regret", "uniform_regret", "decoding_episodes"),
    if_failed=if_failed,
    plot=plot,
)
