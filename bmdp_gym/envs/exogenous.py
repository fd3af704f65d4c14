"""The published tests of exogenous noise. They have no rewards: the task is to find the state."""

from typing import Any

import numpy as np

from bmdp_gym.envs.grid import grid_model
from bmdp_gym.envs.observing import observed
from bmdp_gym.model import BlockMDP

SIDE = 11
DOORS = [(5, 2), (2, 5), (5, 8), (8, 5)]
JUMPS = np.array([6, 5, 0, 1, 6, 3, 4, 3])
PERIOD = 5


def multi_maze(*, instance_seed: int = 0, **observation: Any) -> BlockMDP:
    """Four rooms, beside copies whose walkers move at random.

    From Lamb et al., "Guaranteed Discovery of Control-Endogenous Latent States with Multi-Step
    Inverse Models".
    Actions: up, right, down, left. Walls block.
    Rewards: none.
    """
    cells = np.full((SIDE, SIDE), ".")
    cells[:: SIDE // 2] = cells[:, :: SIDE // 2] = "#"
    for door in DOORS:
        cells[door] = "."
    return observed(grid_model(cells, slip=0), instance_seed, observation, emission="copies")


def periodic_cart(*, instance_seed: int = 0, **observation: Any) -> BlockMDP:
    """A cart on a loop, beside copies that are driven at random.

    From Levine, Stone and Zhang, "Multistep Inverse Is Not All You Need".
    Actions: both advance one cell, but at every fifth cell action 1 first jumps to another such.
    Rewards: none.
    """
    cells = np.arange(PERIOD * len(JUMPS))
    origins = np.column_stack([cells, cells])
    origins[::PERIOD, 1] = PERIOD * JUMPS
    transition = np.eye(len(cells))[(origins + 1) % len(cells)]
    layout = np.full((SIDE, SIDE), -1)
    for side in cells.reshape(4, -1):  # clockwise from the top left
        layout[0, :-1] = side
        layout = np.rot90(layout)
    model = BlockMDP(transition, layout=layout)
    return observed(model, instance_seed, observation, emission="copies")
