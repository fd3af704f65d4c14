"""A room in which many cells look the same, so that only memory tells where one is."""

from typing import Any

import numpy as np

from bmdp_gym.envs.grid import MOVES, grid_model
from bmdp_gym.envs.observing import instance_rng, observed_alike
from bmdp_gym.model import BlockMDP
from bmdp_gym.model.block_mdp import require_small_table
from bmdp_gym.support import checks


def aliased_room(
    *,
    rows: int = 6,
    columns: int = 8,
    colours: int = 4,
    slip: float = 0.0,
    goal: bool = False,
    instance_seed: int = 0,
    **observation: Any,
) -> BlockMDP:
    """A room whose cells each show one of a few colours. It is no block MDP.

    From George et al., "Clone-Structured Graph Representations Enable Flexible Learning and
    Vicarious Evaluation of Cognitive Maps". State `columns`·row + column is a cell, and an episode
    starts in any. Colours are dealt evenly at random, and shown as ids or by an `emission`.
    Actions: up, right, down, left. With probability `slip` a random one is taken instead.
    Rewards: with a `goal`, 1 for entering the last cell, which has a colour of its own and ends it.
    """
    size = checks.whole_number("rows", rows) * checks.whole_number("columns", columns, least=2)
    require_small_table(size, len(MOVES))
    cells, floor = np.full((rows, columns), "."), size - checks.flag("goal", goal)
    cells.flat[floor:] = "G"
    looks = np.full(size, checks.whole_number("colours", colours, most=floor))
    looks[:floor] = instance_rng(instance_seed).permutation(floor) % colours
    if "n_contexts" not in observation:
        observation = {"emission": "states"} | observation
    model = grid_model(cells, checks.number("slip", slip, most=1))
    return observed_alike(model, looks, instance_seed, observation)
