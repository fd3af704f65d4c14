"""The one place that lists the environments."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

from bmdp_gym.envs import grid, locks, low_rank, tabular, tree
from bmdp_gym.model import BlockMDP
from bmdp_gym.model.emissions import KINDS, keywords_of, keywords_of_kind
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
}


def build_model(model: str | BlockMDP, horizon: int, keywords: dict[str, Any]) -> BlockMDP:
    if isinstance(model, BlockMDP):
        if keywords:
            raise ValueError(f"a finished model takes no keywords, but got {', '.join(keywords)}")
        return model
    build = MODELS[checks.one_of("model", model, MODELS)].build
    own = keywords_of(build)
    of_emissions = {"emission"}.union(*map(keywords_of_kind, KINDS))
    for name in keywords:
        if name not in own and name not in of_emissions:
            known = ", ".join(dict.fromkeys([*own, "horizon", "emission", "n_contexts"]))
            raise ValueError(f"{model} has no keyword {name!r}; it takes {known}, ...")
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
