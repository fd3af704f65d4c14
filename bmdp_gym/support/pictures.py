"""Pictures of a latent state: a board with a cell for each state, and the current one lit.

A layout is a 2-D array that holds the state of each cell, or -1 for a wall.
"""

import math

import numpy as np

WALL, FLOOR, TERMINAL, CURRENT = range(4)
COLOURS = np.array([(55, 61, 73), (232, 234, 238), (88, 171, 120), (226, 106, 44)], dtype=np.uint8)
GREYS = np.array([0.0, 0.25, 0.5, 1.0], dtype=np.float32)


def square_layout(n_states: int) -> np.ndarray:
    columns = math.ceil(math.sqrt(n_states))
    cells = np.arange(math.ceil(n_states / columns) * columns)
    return np.where(cells < n_states, cells, -1).reshape(-1, columns)


def board(layout: np.ndarray, terminal: np.ndarray, state: int) -> np.ndarray:
    """What each cell shows."""
    cases = [layout < 0, layout == state, terminal[layout]]
    return np.select(cases, [WALL, CURRENT, TERMINAL], FLOOR)


def colour_picture(layout: np.ndarray, terminal: np.ndarray, state: int) -> np.ndarray:
    """An RGB frame with lines between the cells. Its sides are even, as video encoders need."""
    side = 2 * max(3, min(24, 256 // max(layout.shape)))
    cells = board(layout, terminal, state).repeat(side, axis=0).repeat(side, axis=1)
    cells = np.pad(cells, (0, 2), constant_values=WALL)
    for line in (0, 1):
        cells[line::side] = cells[:, line::side] = WALL
    return COLOURS[cells]


def grey_pictures(layout: np.ndarray, terminal: np.ndarray, size: int) -> np.ndarray:
    """The board of every state, stretched to `(S, size, size)`, with values from 0 to 1."""
    rows, columns = (np.arange(size) * length // size for length in layout.shape)
    stretched = layout[np.ix_(rows, columns)]
    return np.stack([GREYS[board(stretched, terminal, state)] for state in range(len(terminal))])
