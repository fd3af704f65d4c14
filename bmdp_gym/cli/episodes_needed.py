"""`bmdp episodes-needed`."""

import dataclasses
import json
from typing import Annotated

from typer import Option

from bmdp_gym.cli.options import EnvName, Settings, make_env
from bmdp_gym.envs import BlockEnv


def command(
    env: EnvName,
    error: Annotated[float, Option(help="The fraction of contexts that may be wrong.")] = 0.05,
    settings: Settings = None,
    method: Annotated[str, Option(help="The decoder to try.")] = "auto",
    seed: Annotated[int, Option(help="The seed of the trials.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print the numbers as JSON.")] = False,
) -> None:
    """Say how many episodes it takes to decode an environment."""
    from bmdp_gym import theory

    core = make_env(env, settings).unwrapped
    if not isinstance(core, BlockEnv):
        raise ValueError(f"{env} has no exact block-MDP model; `bmdp envs` lists those that do")
    model, horizon = core.model, core.horizon
    needed = theory.episodes_needed(model, error, horizon=horizon, method=method, seed=seed)
    if as_json:
        print(json.dumps(dataclasses.asdict(needed)))
        return

    def line(name: str, episodes: int | None, otherwise: str, meaning: str) -> None:
        print(f"  {name:<10}{otherwise if episodes is None else f'{episodes:,}':>16}  {meaning}")

    too_many = f"over {needed.most_tried:,}"
    print(f"Episodes of {horizon:,} uniform steps for an expected error of {error:g}:")
    line("estimate", needed.estimate, too_many, f"trials of the {method} decoder; plan with this")
    line("oracle", needed.oracle, too_many, "a floor: knows the model and all other contexts")
    line("threshold", needed.threshold, "none", "a guide: with fewer, hints do not spread")
    line("bound", needed.bound, "never", "the published lower bound, which is loose")
    if needed.trial_contexts < model.n_contexts:
        print(f"The trials used {needed.trial_contexts:,} of the {model.n_contexts:,} contexts.")
    if model.reward.any():
        print("Rewards were left out. Where they depend on the state, fewer episodes will do.")
