"""`bmdp envs`."""

import inspect
from typing import Annotated, Any

import gymnasium as gym
import typer
from gymnasium.envs.registration import EnvSpec, load_env_creator

from bmdp_gym.emissions import KINDS, keywords_of, keywords_of_kind
from bmdp_gym.envs.naming import full_id, own_specs
from bmdp_gym.envs.registry import MODELS, takes_emissions


def command(
    name: Annotated[
        str | None, typer.Argument(metavar="ENV", help="Describe this one, with its keywords.")
    ] = None,
) -> None:
    """List the environments, or describe one."""
    specs = {spec.id: spec for spec in own_specs()}
    if name is None:
        width = max(map(len, specs))
        for spec in specs.values():
            print(f"{spec.id:{width}}  {documentation(spec).splitlines()[0]}")
    elif full_id(name) in specs:
        describe(specs[full_id(name)])
    else:
        names = ", ".join(spec.name for spec in specs.values())
        raise ValueError(f"there is no environment {name!r}; choose from {names}")


def maker(spec: EnvSpec) -> Any:
    if spec.name in MODELS:
        return MODELS[spec.name].build
    return load_env_creator(str(spec.entry_point))


def documentation(spec: EnvSpec) -> str:
    return inspect.getdoc(maker(spec)) or spec.name


def listed(keywords: dict[str, Any]) -> str:
    return ", ".join(key if value is None else f"{key}={value}" for key, value in keywords.items())


def describe(spec: EnvSpec) -> None:
    env: Any = gym.make(spec).unwrapped
    keywords = keywords_of(maker(spec)) | spec.kwargs
    keywords.pop("model", None)
    print(f"{spec.id}\n\n{documentation(spec)}\n")
    print(f"Observations: {env.observation_space}\nActions: {env.action_space}")
    print(f"Keywords: {listed(keywords)}")
    if spec.name in MODELS:
        optimal = env.model.optimal_value(env.horizon)
        uniform = env.model.policy_value(None, env.horizon)
        print(f"Expected return: {optimal:.4g} at best, {uniform:.4g} for the uniform policy")
    if spec.name in MODELS and takes_emissions(maker(spec)):
        print("\nEmissions (emission=NAME), and their keywords:")
        for kind in KINDS:
            print(f"  {kind:10} {', '.join(keywords_of_kind(kind))}".rstrip())
