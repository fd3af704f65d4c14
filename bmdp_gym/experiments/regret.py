"""What decoding saves online. Every episode counts, including those spent on decoding first."""

import math
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

import decoders
from bmdp_gym.agents import UCBVI, DecodingAgent
from bmdp_gym.experiments import plots
from bmdp_gym.experiments.definition import Experiment, Row, Sweep
from bmdp_gym.experiments.results import Results
from bmdp_gym.simulation import RecordRegret, simulate
from bmdp_gym.wrappers import DecodeObservation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RAW, FIRST, TRUE, ONLINE = METHODS = (
    "raw contexts",
    "decoded states",
    "true states",
    "decoding agent",
)
HORIZON, N_STATES = 10, 5
POINTS = 20  # on each curve
# To decode first, uniform episodes are doubled from this many steps a context, until the decoder
# expects to err this rarely.
FIRST_STEPS, SURE_ENOUGH = 5, 0.05


def sizes(most_contexts: int) -> list[int]:
    return [10**power for power in range(2, int(math.log10(most_contexts)) + 1)]


def checkpoints(episodes: int) -> list[int]:
    return np.unique(np.linspace(1, episodes, POINTS + 1, dtype=int)).tolist()


def decode_first(env: gym.Env, n_contexts: int, episodes: int, seed: int) -> int:
    """Play uniformly, decode, and leave the other episodes to UCB-VI. Gives the uniform ones."""
    parts: list[decoders.Episodes] = []
    played, wanted = 0, FIRST_STEPS * n_contexts // HORIZON
    while wanted < episodes:
        parts.append(simulate(env, wanted - played, seed=seed + wanted).episodes)
        played, wanted = wanted, 2 * wanted
        data = decoders.Episodes.concatenate(parts)
        abstraction = decoders.decode(data, N_STATES, seed=seed, verdict=False)
        if (abstraction.expected_error or 0) <= SURE_ENOUGH:
            seen = DecodeObservation(env, abstraction)
            UCBVI().learn(seen, episodes=episodes - played, seed=seed)
            return played
    simulate(env, episodes - played, seed=seed)
    return episodes


def regrets(method: str, env: Any, episodes: int, seed: int) -> tuple[np.ndarray, int]:
    """The regret of each episode, and how many were spent on decoding alone."""
    meter, model, spent = RecordRegret(env), env.unwrapped.model, 0
    if method == FIRST:
        spent = decode_first(meter, model.n_contexts, episodes, seed)
    elif method == TRUE:
        states = gym.spaces.Discrete(N_STATES)
        seen = gym.wrappers.TransformObservation(meter, model.decoding.item, states)
        UCBVI().learn(seen, episodes=episodes, seed=seed)
    else:
        agent = DecodingAgent() if method == ONLINE else UCBVI()
        agent.learn(meter, episodes=episodes, seed=seed)
    assert len(meter.regrets) == episodes
    return np.array(meter.regrets), spent


def make_env(n_contexts: int, seed: int) -> Any:
    keywords: Row = {"n_states": N_STATES, "n_contexts": n_contexts, "instance_seed": seed}
    return gym.make("bmdp_gym/Random-v0", horizon=HORIZON, **keywords)


def trial(method: str, seed: int, *, most_contexts: int, episodes: int) -> list[Row]:
    """All sizes share one latent model and one stream of noise, so that they can be compared."""
    rows = []
    for n_contexts in sizes(most_contexts):
        model = (env := make_env(n_contexts, seed)).unwrapped.model
        each, spent = regrets(method, env, episodes, seed)
        uniform_regret = model.optimal_value(HORIZON) - model.policy_value(None, HORIZON)
        rows += [
            {"n_contexts": n_contexts, "episode": episode, "regret": each[:episode].sum()}
            | {"uniform_regret": episode * uniform_regret, "decoding_episodes": spent}
            for episode in checkpoints(episodes)
        ]
    return rows


def if_failed(*, most_contexts: int, episodes: int) -> list[Row]:
    return [
        {"n_contexts": n_contexts, "episode": episode}
        | dict.fromkeys(("regret", "uniform_regret"), episode * HORIZON)
        | {"decoding_episodes": episodes}
        for n_contexts in sizes(most_contexts)
        for episode in checkpoints(episodes)
    ]


def plot(results: Results) -> "Figure":
    figure, (over_time, over_size) = plots.panels(2)
    sizes = results.distinct("n_contexts")
    middle = results.where(n_contexts=sizes[len(sizes) // 2])
    last = results.where(episode=max(results.distinct("episode")))
    for axes, part, x in ((over_time, middle, "episode"), (over_size, last, "n_contexts")):
        plots.curves(axes, part, x, "regret", METHODS)
        uniform = [part.where(**{x: at}).column("uniform_regret").mean() for at in part.distinct(x)]
        axes.plot(part.distinct(x), uniform, ":", color="0.4", label="uniform policy")
        axes.set(yscale="log", ylabel="regret of all episodes")
    over_time.set_title(f"{middle.rows[0]['n_contexts']:,} contexts")
    over_size.set(title=f"After {last.rows[0]['episode']:,} episodes", xscale="log")
    over_size.set_xlabel("contexts")
    figure.suptitle(f"Random, with {N_STATES} states and {HORIZON} steps an episode")
    plots.shared_legend(figure)
    return figure


EXPERIMENT = Experiment(
    name="regret",
    summary="Regret of DecodingAgent, and of UCB-VI on raw contexts, decoded states and true ones",
    sweeps=[Sweep("contexts", [{"most_contexts": 10_000, "episodes": 2_000}])],
    methods=METHODS,
    trial=trial,
    measures=("regret", "uniform_regret", "decoding_episodes"),
    if_failed=if_failed,
    plot=plot,
    revision=2,
)
