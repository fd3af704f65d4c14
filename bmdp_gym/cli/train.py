"""`bmdp train`."""

import json
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import typer

import decoders
from bmdp_gym import agents
from bmdp_gym.agents.interaction import horizon_of
from bmdp_gym.cli import options
from bmdp_gym.model import BlockMDP
from bmdp_gym.model.emissions import keywords_of
from bmdp_gym.simulation.playing import simulate
from bmdp_gym.simulation.regret import RecordRegret
from bmdp_gym.support import checks
from bmdp_gym.wrappers import DecodeObservation
from decoders.support.files import check_writable, replacing

AGENTS: dict[str, Any] = {
    "ucbvi": agents.UCBVI,
    "lsvi-ucb": agents.LSVIUCB,
    "bilin-ucb": agents.BiLinUCB,
    "explorer": agents.Explorer,
}
EVALUATION_EPISODES = 500
MAX_EXACT_CALLS = 10**6  # of the policy; past this, its value is estimated from episodes


def command(
    env: options.EnvName,
    agent: Annotated[str, typer.Option(metavar="NAME", help=f"{', '.join(AGENTS)}.")] = "ucbvi",
    episodes: Annotated[int, typer.Option(help="How many episodes to learn from.")] = 1000,
    horizon: Annotated[
        int | None, typer.Option(help="Steps in an episode; for other environments, at most.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the result.")] = 0,
    abstraction: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Show the agent the states of a saved abstraction."),
    ] = None,
    q_tables: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.npy", help="For bilin-ucb: (functions, horizon, observations, actions)."
        ),
    ] = None,
    candidates: Annotated[
        int, typer.Option(min=1, max=10_000, help="For bilin-ucb: the size of the default class.")
    ] = 100,
    max_states: Annotated[
        int | None, typer.Option(help="For explorer: the most states that a level can have.")
    ] = None,
    agent_settings: Annotated[
        list[str] | None,
        typer.Option("--option", metavar="KEY=VALUE", help="A keyword of the agent. Repeatable."),
    ] = None,
    settings: options.Settings = None,
    block: options.BlockSettings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write each episode's return.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Let an agent learn in an environment, and say how good its policy is.

    lsvi-ucb takes the environment's own features if it has any, and otherwise one-hot ones.
    The default class of bilin-ucb holds Q* of this instance and of others, in random order.
    """
    name = agent_name(agent)
    keywords, known = options.parse_settings(agent_settings), keywords_of(AGENTS[name])
    if unknown := sorted(keywords.keys() - known.keys()):
        raise ValueError(
            f"{name} has no option {unknown[0]!r}; it takes {', '.join(known) or 'none'}"
        )
    if q_tables is not None and name != "bilin-ucb":
        raise ValueError("--q-tables is for --agent bilin-ucb")
    if (max_states is None) == (name == "explorer"):
        raise ValueError("--agent explorer needs --max-states, and no other agent takes it")
    if out is not None:
        check_writable(out)
    made = options.make_env(env, settings, block)
    if horizon is not None and hasattr(made.unwrapped, "horizon"):
        made = options.make_env(env, [*(settings or ()), f"horizon={horizon}"], block)
    horizon = horizon_of(made, horizon)
    model = getattr(made.unwrapped, "model", None)
    model = model if isinstance(model, BlockMDP) else None
    decoder = None if abstraction is None else decoders.as_state_map(abstraction)

    def as_seen(env: gym.Env) -> gym.Env:
        return env if decoder is None else DecodeObservation(env, decoder)

    meter = None if model is None else RecordRegret(made, horizon)
    seen = as_seen(meter or made)
    own_model = None if decoder or block else model  # which the agent's observations belong to
    arguments: list[Any] = [] if max_states is None else [max_states]
    if name == "lsvi-ucb":
        features = getattr(own_model, "features", None)
        arguments = [features or agents.StateFeatures(seen.observation_space, seen.action_space)]
    elif name == "bilin-ucb":
        if q_tables is None and not (own_model and own_model.has_contexts):
            raise ValueError("here bilin-ucb needs a class of Q functions: --q-tables FILE.npy")
        arguments = [read_tables(q_tables) if q_tables else instances(made, candidates, seed)]
    learner = AGENTS[name](*arguments, **keywords)
    learned = learner.learn(seen, episodes=episodes, horizon=horizon, seed=seed)

    columns = {"return": learned.returns} | ({"regret": np.array(meter.regrets)} if meter else {})
    if out is not None:
        write_columns(columns, out)
    result: dict[str, Any] = {"agent": name, "episodes": len(learned.returns), "horizon": horizon}
    result["mean_return"] = learned.returns.mean()
    if model and model.has_contexts and not block and model.n_contexts * horizon <= MAX_EXACT_CALLS:
        contexts = np.arange(model.n_contexts)
        state = (contexts if decoder is None else decoder.predict(contexts)).tolist()
        value = model.policy_value(lambda x, step: learned.policy(state[x], step), horizon)
        result |= {"policy_value": value, "standard_error": 0.0}
    else:
        result |= estimated_value(as_seen(made), learned.policy, horizon, seed + 1)
    if model is not None:
        result["optimal_value"] = model.optimal_value(horizon)
        result["uniform_value"] = model.policy_value(None, horizon)
        result["regret"] = columns["regret"].sum()
    print(json.dumps(result) if as_json else describe(result))


def agent_name(typed: str) -> str:
    """`UCB-VI`, `ucb_vi` and `UCBVI` all mean `ucbvi`."""
    folded = typed.lower().replace("-", "").replace("_", "")
    name = next((name for name in AGENTS if name.replace("-", "") == folded), typed)
    return checks.one_of("the agent", name, AGENTS)


def instances(env: Any, count: int, seed: int) -> agents.QClass:
    first = env.spec.kwargs.get("instance_seed", 0)
    seeds = (first + np.random.default_rng(seed).permutation(count)).tolist()
    others: Any = (gym.make(env.spec, instance_seed=one).unwrapped for one in seeds)
    return agents.QClass.from_models((other.model for other in others), env.unwrapped.horizon)


def read_tables(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise ValueError(f"{path} is not an array saved by numpy.save: {error}") from None


def estimated_value(env: gym.Env, policy: Any, horizon: int, seed: int) -> dict[str, float]:
    returns = simulate(env, EVALUATION_EPISODES, policy=policy, seed=seed, horizon=horizon).returns
    return {"policy_value": returns.mean(), "standard_error": returns.std() / len(returns) ** 0.5}


def write_columns(columns: dict[str, np.ndarray], path: Path) -> None:
    table = np.column_stack([np.arange(1, len(columns["return"]) + 1), *columns.values()])
    with replacing(path) as temporary:
        np.savetxt(
            temporary, table, "%.10g", ",", header=f"episode,{','.join(columns)}", comments=""
        )


def describe(result: dict[str, Any]) -> str:
    error = f" ± {result['standard_error']:.2g}" if result["standard_error"] else ""
    lines = [
        "{agent}: {episodes:,} episodes of at most {horizon:,} steps".format(**result),
        "Mean return while learning: {mean_return:.4g}".format(**result),
        f"Value of the policy: {result['policy_value']:.4g}{error}",
    ]
    if "regret" in result:
        lines[-1] += " (optimal {optimal_value:.4g}, uniform {uniform_value:.4g})".format(**result)
        lines.append(f"Regret: {result['regret']:,.1f}")
    return "\n".join(lines)
