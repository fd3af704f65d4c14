"""Make an environment from a name and keywords as people type them."""

import re
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from bmdp_gym.envs.minigrid_tasks import import_minigrid
from bmdp_gym.envs.registry import NAMESPACE
from bmdp_gym.wrappers import BlockObservation


def own_specs() -> list[gym.envs.registration.EnvSpec]:
    return [spec for spec in gym.registry.values() if spec.namespace == NAMESPACE]


def full_id(name: str) -> str:
    """`TwoState`, `two-state` and `TwoState-v0` all mean `bmdp_gym/TwoState-v0`."""

    def folded(text: str) -> str:
        return re.sub(r"[-_]", "", text.lower())

    if name in gym.registry:
        return name
    for spec in reversed(own_specs()):  # the latest version first
        forms = (spec.name, f"{spec.name}-v{spec.version}", f"{NAMESPACE}/{spec.name}", spec.id)
        if folded(name) in map(folded, forms):
            return spec.id
    return name


def is_own(name: str) -> bool:
    return full_id(name).startswith(f"{NAMESPACE}/")


def make_env(
    name: str, keywords: Mapping[str, Any], block: Mapping[str, Any] | None = None
) -> gym.Env:
    """`gym.make`, then `BlockObservation` with the keywords `block` if they are given."""
    if name.count(":") > 1:
        raise ValueError(f"an environment is named as id or module:id, not as {name!r}")
    if name.startswith(("MiniGrid-", "BabyAI-")):
        import_minigrid()
    try:
        env = gym.make(full_id(name), **keywords)
        return env if block is None else BlockObservation(env, **block)
    except gym.error.NameNotFound as error:
        names = ", ".join(spec.name for spec in own_specs())
        raise ValueError(f"{error} Use a Gymnasium id, or one of {names}.") from None
    except gym.error.Error as error:
        raise ValueError(str(error)) from None
    except (TypeError, KeyError, AssertionError, AttributeError) as error:
        if not keywords and not block:
            raise
        # How other people's environments refuse a keyword.
        cause = error.__cause__ or error
        raise ValueError(f"{name} refused its keywords: {type(cause).__name__}: {cause}") from None
