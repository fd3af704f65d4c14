"""The grid world."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bmdp_gym.envs.observing import observed
from bmdp_gym.model import BlockMDP
from bmdp_gym.model.block_mdp import require_small_table
from bmdp_gym.support import checks

MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]


def open_room(size: int) -> np.ndarray:
    require_small_table(checks.whole_number("size", size, least=2) ** 2, len(MOVES))
    cells = np.full((size, size), ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    return cells


def read_grid(grid: str | Sequence[str]) -> np.ndarray:
    rows = grid.split() if isinstance(grid, str) else grid
    if not isinstance(rows, Sequence) or not all(isinstance(row, str) for row in rows):
        raise ValueError('grid must be a list of rows, such as ["S.#", "..G"]')
    if len({len(row) for row in rows}) != 1:
        raise ValueError("grid must have rows, all of the same length")
    if unknown := set("".join(rows)) - set("S.#G"):
        raise ValueError(
            f"grid holds {min(unknown)!r}; use S (start), . (floor), # (wall), G (goal)"
        )
    if not set("".join(rows)) & set("S."):
        raise ValueError("grid has no cell to start in")
    return np.array([list(row) for row in rows])


def grid_world(
    *,
    size: int | None = None,
    grid: str | Sequence[str] | None = None,
    slip: float = 0.1,
    instance_seed: int = 0,
    **observation: Any,
) -> BlockMDP:
    """A room or maze whose goals end the episode.

    `size` gives an open room (5 by default), and `grid` a map. A map without S starts anywhere.
    Actions: up, right, down, left. With probability `slip` a random one is taken instead.
    Rewards: 1 for entering a goal.
    """
    if size is not None and grid is not None:
        raise ValueError("give size or grid, not both")
    cells = open_room(5 if size is None else size) if grid is None else read_grid(grid)
    model = grid_model(cells, checks.number("slip", slip, most=1))
    return observed(model, instance_seed, observation)


def grid_model(cells: np.ndarray, slip: float) -> BlockMDP:
    rows, columns = np.nonzero(cells != "#")
    require_small_table(len(rows), len(MOVES))
    states = np.arange(len(rows))
    layout = np.full(cells.shape, -1)
    layout[rows, columns] = states
    walled = np.pad(layout, 1, constant_values=-1)
    goal, start = cells[rows, columns] == "G", cells[rows, columns] == "S"

    intended = np.zeros((len(states), len(MOVES), len(states)))
    for action, (down, right) in enumerate(MOVES):
        neighbours = walled[rows + 1 + down, columns + 1 + right]
        intended[states, action, np.where((neighbours < 0) | goal, states, neighbours)] = 1
    transition = (1 - slip) * intended + slip * intended.mean(axis=1, keepdims=True)
    reward = np.broadcast_to(~goal[:, None, None] & goal, transition.shape)
    starts = start / start.sum() if start.any() else None
    return BlockMDP(transition, reward, starts, terminal=goal, layout=layout)
