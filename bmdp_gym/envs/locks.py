"""Locks: one wrong action loses the prize, so uniform play almost never finds it.

There are levels 0 to H. State 3·level + k is good for k = 0 and 1, and dead for k = 2.
The states of level H are terminal.
"""

from typing import Any

import numpy as np

from bmdp_gym.envs.observing import instance_rng, observed
from bmdp_gym.model import BlockMDP
from bmdp_gym.model.block_mdp import require_small_table
from bmdp_gym.support import checks

GOOD, DEAD = slice(0, 2), 2


def deadly_levels(horizon: int, n_actions: int) -> np.ndarray:
    """Moves from each level to the next, `(H, 3, A, 3)`, in which every action kills."""
    require_small_table(3 * (horizon + 1), n_actions)
    moves = np.zeros((horizon, 3, n_actions, 3))
    moves[..., DEAD] = 1
    return moves


def lock(moves: np.ndarray, reward: np.ndarray, chance: np.ndarray, start: list[float]) -> BlockMDP:
    """Join the levels. `reward` and `chance` are `(H, 3, A)`."""
    horizon, _, n_actions, _ = moves.shape
    n_states = 3 * (horizon + 1)
    transition = np.zeros((horizon + 1, 3, n_actions, horizon + 1, 3))
    levels = np.arange(horizon)
    transition[levels, :, :, levels + 1] = moves
    transition[-1, :, :, -1] = np.eye(3)[:, None]
    last_level = [(0, 3), (0, 0)]
    return BlockMDP(
        transition.reshape(n_states, n_actions, n_states),
        np.pad(reward.reshape(-1, n_actions), last_level),
        np.pad(start, (0, n_states - len(start))),
        terminal=np.arange(n_states) >= 3 * horizon,
        reward_chance=np.pad(chance.reshape(-1, n_actions), last_level, constant_values=1),
        layout=np.arange(n_states).reshape(-1, 3).T,
    )


def combination_lock(
    *, horizon: int, alpha: float = 0.0, instance_seed: int = 0, **observation: Any
) -> BlockMDP:
    """A lock with four actions, two of which survive each level.

    From Du et al., "Provably Efficient RL with Rich Observations via Latent State Decoding".
    Actions: a good state's key k keeps its letter and k + 1 mod 4 swaps it; with probability
    `alpha` the two trade places. The others kill.
    Rewards: surviving the last step pays 1 with probability ½.
    Episodes start in good state 0. Vectors show the one-hot letter but not the level, padded to
    3 + horizon. The published emissions are `bernoulli` and `gaussian`.
    """
    alpha = checks.number("alpha", alpha, most=1)
    moves = deadly_levels(horizon, 4)
    keys = instance_rng(instance_seed).integers(4, size=(horizon, 2))
    levels, letters = np.ogrid[:horizon, :2]
    keep = np.array([[1 - alpha, alpha, 0], [alpha, 1 - alpha, 0]])
    moves[levels, letters, keys] = keep
    moves[levels, letters, (keys + 1) % 4] = keep[::-1]
    reward = np.zeros(moves.shape[:3])
    reward[-1] = 0.5 * (1 - moves[-1, ..., DEAD])
    model = lock(moves, reward, np.full(reward.shape, 0.5), start=[1])

    defaults: dict[str, Any] = {"emission": "bernoulli"}
    if observation.get("emission") != "hadamard":
        distractors = checks.whole_number("distractors", observation.get("distractors", 0), 0)
        defaults["dimension"] = 3 + horizon + distractors
    codes = np.tile(np.eye(3), (horizon + 1, 1))
    return observed(model, instance_seed, observation, codes=codes, **defaults)


def diabolical_lock(
    *, horizon: int, n_actions: int = 10, instance_seed: int = 0, **observation: Any
) -> BlockMDP:
    """A lock with one key in ten, and a small reward for giving up.

    From Misra et al., "Kinematic State Abstraction and Provably Efficient Rich-Observation
    Reinforcement Learning".
    Actions: a good state's key leads to either good state, evenly. The others kill.
    Rewards: the last key pays 1. Dying pays 0.1 with probability ½.
    Episodes start in either good state. Vectors show the one-hot letter, then the one-hot level.
    The published emission is `hadamard`.
    """
    moves = deadly_levels(horizon, checks.whole_number("n_actions", n_actions, least=2))
    keys = instance_rng(instance_seed).integers(n_actions, size=(horizon, 2))
    levels, letters = np.ogrid[:horizon, :2]
    moves[levels, letters, keys] = 0.5, 0.5, 0
    dying = np.zeros(moves.shape[:3], dtype=bool)
    dying[:, GOOD] = moves[:, GOOD, :, DEAD] == 1
    reward = 0.05 * dying
    reward[-1, [0, 1], keys[-1]] = 1
    model = lock(moves, reward, np.where(dying, 0.5, 1), start=[0.5, 0.5])
    codes = np.hstack([np.tile(np.eye(3), (horizon + 1, 1)), np.eye(horizon + 1).repeat(3, axis=0)])
    return observed(model, instance_seed, observation, codes=codes, emission="hadamard")
