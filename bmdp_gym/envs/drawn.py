"""A new problem for each instance seed, so that no method can be fitted to it."""

from collections.abc import Callable

import numpy as np

from bmdp_gym.emissions.drawn import DIRT, LOOKS, NUISANCES, Drawn
from bmdp_gym.envs.grid import grid_model
from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks

# Each kind of dynamics gives its transitions (S, A, S), and the sizes of the lattice of its states.
Dynamics = tuple[np.ndarray, list[int]]


def _sparse(rng: np.random.Generator) -> Dynamics:
    size, n_actions = int(4 * 15 ** rng.random()), rng.integers(2, 5)
    successors = [rng.permutation(size) for _ in range(n_actions * rng.integers(1, 4))]
    successors[0] = np.roll(np.arange(size), -1)  # so that every state is reached
    return np.eye(size)[np.reshape(successors, (n_actions, -1, size))].mean(axis=1).swapaxes(
        0, 1
    ), [size]


def _grid(rng: np.random.Generator) -> Dynamics:
    shape = rng.integers(2, 9, 2).tolist()
    return grid_model(np.full(shape, "."), rng.choice([0, 0.1, 0.2])).transition, shape


def _dense(rng: np.random.Generator) -> Dynamics:
    size = int(rng.integers(4, 17))
    return 0.95 * rng.dirichlet(np.full(size, 0.3), (size, rng.integers(2, 5))) + 0.05 / size, [
        size
    ]


def _sticky(rng: np.random.Generator) -> Dynamics:
    (moves, shape), stay = _dense(rng), rng.uniform(0.6, 0.9)
    return stay * np.eye(len(moves))[:, None] + (1 - stay) * moves, shape


def _dials(rng: np.random.Generator) -> Dynamics:
    """Each action turns one dial."""
    shape = rng.integers(3, 6, rng.integers(2, 5)).tolist()
    shape[3:] = [min(size, 4) for size in shape[3:]]
    states = np.arange(np.prod(shape)).reshape(shape)
    successors = [np.roll(states, -1, axis).ravel() for axis in range(len(shape))]
    return np.eye(states.size)[np.transpose(successors)], shape


def _chain(rng: np.random.Generator) -> Dynamics:
    """One action steps back and the other ahead, and the end leads to the start."""
    size, slip = int(rng.integers(4, 17)), rng.uniform(0, 0.2)
    moves = np.eye(size)[
        np.column_stack([np.arange(-1, size - 1).clip(0), np.arange(1, size + 1) % size])
    ]
    return (1 - slip) * moves + slip * moves[:, ::-1], [size]


DYNAMICS: dict[str, Callable[[np.random.Generator], Dynamics]] = {
    one.__name__[1:]: one for one in (_sparse, _grid, _dense, _sticky, _dials, _chain)
}


def drawn(
    *,
    instance_seed: int = 0,
    dynamics: str | None = None,
    looks: str | None = None,
    nuisance: str | None = None,
    dirt: str | None = None,
) -> BlockMDP:
    """Dynamics, looks, a nuisance and dirt, each of a random kind unless its keyword names one.

    `dynamics` is sparse, grid, dense, sticky, dials or chain.
    `looks` is clouds, modes, lattice, network, counts, skewed, loudness or pictures.
    `nuisance`, which may be mixed with the state, is none, fresh, drifting, chain or fixed.
    `dirt` is none, wild or missing, and spoils single cells.
    Actions: two to four, by the dynamics.
    Rewards: a chain pays at its end. A third of the others pay at random, and the rest nothing.
    """
    seed = checks.whole_number("instance_seed", instance_seed, least=0)
    given = {"dynamics": dynamics, "looks": looks, "nuisance": nuisance, "dirt": dirt}
    # A named kind gives another problem, and not the same one with one part changed.
    rng = np.random.default_rng([seed, *str(list(given.values())).encode()])
    choices = list(DYNAMICS), LOOKS, NUISANCES, (*DIRT, "none", "none")
    kinds = [
        str(rng.choice(options))
        if kind is None
        else checks.one_of(name, kind, dict.fromkeys(options))
        for (name, kind), options in zip(given.items(), choices, strict=True)
    ]
    transition, shape = DYNAMICS[kinds[0]](rng)
    size = len(transition)
    reward = rng.random(transition.shape[:2]) * (rng.random() < 1 / 3)
    if kinds[0] == "chain":
        reward = np.outer(np.arange(size) == size - 1, [0, 1])
    shape = shape if len(shape) > 1 else [int(np.ceil(size**0.5))] * 2
    digits = np.column_stack(np.unravel_index(np.arange(size), shape))
    return BlockMDP(transition, reward, reward_chance=0.5).observed_through(
        Drawn(digits, rng, *kinds[1:])
    )
