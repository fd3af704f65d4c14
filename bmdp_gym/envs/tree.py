"""A tree in which even a small class that holds Q* leaves every leaf to be tried."""

from typing import Any

import numpy as np

from bmdp_gym.envs.observing import instance_rng, observed
from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks

MAX_DEPTH = 11  # the deepest tree whose transition table fits


def binary_tree(
    *, horizon: int, leaf: int | None = None, instance_seed: int = 0, **observation: Any
) -> BlockMDP:
    """A tree as deep as the horizon, which is at most 11, with one rewarding leaf.

    From Krishnamurthy, Agarwal and Langford, "PAC Reinforcement Learning with Rich Observations".
    Actions: 0 and 1 lead from node k to the nodes 2k + 1 and 2k + 2. The root is node 0.
    Rewards: 1 for reaching `leaf`, counted from 0 on the left and by default drawn at random.
    No agent can expect to find it in fewer than 2ᴴ⁻¹ episodes, even from a class that holds Q*.
    """
    n_leaves = 2 ** checks.whole_number("the depth (horizon)", horizon, most=MAX_DEPTH)
    if leaf is None:
        leaf = int(instance_rng(instance_seed).integers(n_leaves))
    goal = n_leaves - 1 + checks.whole_number("leaf", leaf, least=0, most=n_leaves - 1)
    nodes = np.arange(2 * n_leaves - 1)
    is_leaf = nodes >= n_leaves - 1
    following = np.where(is_leaf[:, None], nodes[:, None], 2 * nodes[:, None] + [1, 2])
    reward = (following == goal) & ~is_leaf[:, None]
    model = BlockMDP(following[..., None] == nodes, reward, start=nodes == 0, terminal=is_leaf)
    return observed(model, instance_seed, observation, emission="states")
