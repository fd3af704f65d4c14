"""The one place that lists the environments."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

from bmdp_gym.emissions import KINDS, keywords_of, keywords_of_kind
from bmdp_gym.envs import (
    drawn,
    exogenous,
    grid,
    locks,
    low_rank,
    minigrid_tasks,
    t_maze,
    tabular,
    tree,
)
from bmdp_gym.envs.aliased_room import aliased_room
from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks

NAMESPACE = "bmdp_gym"
# Stored datasets name these, so they must never move.
ENTRY_POINT = "bmdp_gym.envs:BlockEnv"
VECTOR_ENTRY_POINT = "bmdp_gym.envs:BlockVectorEnv"


class Entry(NamedTuple):
    """A function that builds a model from keywords, and the default length of an episode."""

    build: Callable[..., BlockMDP]
    horizon: int


MODELS = {
    "TwoState": Entry(tabular.two_state, horizon=100),
    "Random": Entry(tabular.random, horizon=100),
    "Custom": Entry(tabular.custom, horizon=100),
    "RiverSwim": Entry(tabular.river_swim, horizon=20),
    "GridWorld": Entry(grid.grid_world, horizon=50),
    "Digits": Entry(tabular.digits, horizon=100),
    "CombinationLock": Entry(locks.combination_lock, horizon=10),
    "DiabolicalLock": Entry(locks.diabolical_lock, horizon=10),
    "BinaryTree": Entry(tree.binary_tree, horizon=6),
    "LowRank": Entry(low_rank.low_rank, horizon=10),
    "MultiMaze": Entry(exogenous.multi_maze, horizon=200),
    "PeriodicCart": Entry(exogenous.periodic_cart, horizon=200),
    "Drawn": Entry(drawn.drawn, horizon=100),
    "TMaze": Entry(t_maze.t_maze, horizon=100),
    "AliasedRoom": Entry(aliased_room, horizon=2_000),
    "MiniGrid": Entry(minigrid_tasks.minigrid_task, horizon=250),
}


def takes_emissions(build: Callable[..., BlockMDP]) -> bool:
    return inspect.getfullargspec(build).varkw is not None


def build_model(model: str | BlockMDP, horizon: int, keywords: dict[str, Any]) -> BlockMDP:
    if isinstance(model, BlockMDP):
        if keywords:
            raise ValueError(f"a finished model takes no keywords, but got {', '.join(keywords)}")
        return model
    build = MODELS[checks.one_of("model", model, MODELS)].build
    own = keywords_of(build)
    known = [*own, "horizon"]
    accepted = set(own)
    if takes_emissions(build):
        known += ["emission", "n_contexts", "..."]
        accepted.update(["emission"], *map(keywords_of_kind, KINDS))
    for name in keywords:
        if name not in accepted:
            listed = ", ".join(dict.fromkeys(known))
            raise ValueError(f"{model} has no keyword {name!r}; it takes {listed}")
    return build(**keywords, **({"horizon": horizon} if "horizon" in own else {}))


def register_all() -> None:
    for name, entry in MODELS.items():
        gym.register(
            f"{NAMESPACE}/{name}-v0",
            entry_point=ENTRY_POINT,
            vector_entry_point=VECTOR_ENTRY_POINT,
            kwargs={"model": name, "horizon": entry.horizon},
        )
    gym.register(f"{NAMESPACE}/LQR-v0", "bmdp_gym.envs.lqr:LQREnv", kwargs={"horizon": 10})
