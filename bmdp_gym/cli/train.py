"""`bmdp train`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import typer

import decoders
from bmdp_gym.agents.online.interaction import horizon_of
from bmdp_gym.agents.online.protocol import Sealed
from bmdp_gym.cli import options
from bmdp_gym.cli.agent_table import AGENTS, Problem, find_agent
from bmdp_gym.model import BlockMDP
from bmdp_gym.simulation import RecordRegret, simulate
from bmdp_gym.support.policies import Policy, with_step
from bmdp_gym.wrappers import DecodeObservation
from decoders.support.files import check_writable, replacing

EVALUATION_EPISODES = 500
MAX_EXACT_CALLS = 10**6  # of the policy; past this, its value is estimated from episodes


def command(
    env: options.EnvName,
    agent: Annotated[
        str, typer.Option(metavar="NAME", help=f"{', '.join(AGENTS)}, or MODULE:CLASS.")
    ] = "ucbvi",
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
    name, entry = find_agent(agent)
    keywords = options.parse_settings(agent_settings)
    entry.check(name, keywords, {"--q-tables": q_tables, "--max-states": max_states})
    if out is not None:
        check_writable(out)
    decoder = None if abstraction is None else decoders.as_state_map(abstraction)
    with ExitStack() as stack:
        made = stack.enter_context(options.make_env(env, settings, block))
        if horizon is not None and hasattr(made.unwrapped, "horizon"):
            longer = [*(settings or ()), f"horizon={horizon}"]
            made = stack.enter_context(options.make_env(env, longer, block))
        horizon = horizon_of(made, horizon)
        model = getattr(made.unwrapped, "model", None)
        model = model if isinstance(model, BlockMDP) else None

        def as_seen(env: gym.Env) -> gym.Env:
            return env if decoder is None else DecodeObservation(env, decoder)

        meter = None if model is None else RecordRegret(made, horizon)
        sealed = Sealed(as_seen(meter or made), horizon)
        own_model = None if decoder or block else model
        problem = Problem(made, sealed, own_model, seed, q_tables, candidates, max_states)
        learner = entry.build(problem, keywords)
        policy = with_step(
            learner.learn(sealed, episodes=episodes, horizon=horizon, seed=seed).policy
        )
        if not 0 < len(sealed.returns) <= episodes:
            raise ValueError(
                f"{name} played {len(sealed.returns):,} episodes, not 1 to {episodes:,}"
            )

        columns = {"return": sealed.returns} | ({"regret": meter.regrets} if meter else {})
        if out is not None:
            write_columns(columns, out)
        result: dict[str, Any] = {
            "agent": name,
            "episodes": len(sealed.returns),
            "horizon": horizon,
        }
        result["mean_return"] = np.mean(sealed.returns)
        if (
            model
            and model.has_contexts
            and not block
            and model.n_contexts * horizon <= MAX_EXACT_CALLS
        ):
            result |= exact_value(model, decoder, policy, horizon)
        else:
            result |= estimated_value(as_seen(made), policy, horizon, seed + 1)
    if model is not None:
        result["optimal_value"] = model.optimal_value(horizon)
        result["uniform_value"] = model.policy_value(None, horizon)
        result["regret"] = np.sum(columns["regret"])
    print(json.dumps(result) if as_json else describe(result))


def exact_value(
    model: BlockMDP, decoder: decoders.CompleteMap | None, policy: Policy, horizon: int
) -> dict[str, float]:
    contexts = np.arange(model.n_contexts)
    seen = (contexts if decoder is None else decoder.predict(contexts)).tolist()
    value = model.policy_value(lambda x, step: policy(seen[x], step), horizon)
    return {"policy_value": value, "standard_error": 0.0}


def estimated_value(env: gym.Env, policy: Policy, horizon: int, seed: int) -> dict[str, float]:
    returns = simulate(env, EVALUATION_EPISODES, policy=policy, seed=seed, horizon=horizon).returns
    return {"policy_value": returns.mean(), "standard_error": returns.std() / len(returns) ** 0.5}


def write_columns(columns: dict[str, list[float]], path: Path) -> None:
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
