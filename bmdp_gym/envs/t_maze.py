"""A task that needs memory, and so is no block MDP."""

from typing import Any

import numpy as np

from bmdp_gym.envs.observing import observed_alike
from bmdp_gym.model import BlockMDP
from bmdp_gym.model.block_mdp import require_small_table
from bmdp_gym.support import checks


def t_maze(*, length: int = 2, instance_seed: int = 0, **observation: Any) -> BlockMDP:
    """A cue, a corridor that looks the same for both cues, and a turn. It is no block MDP.

    State 2·place + cue is the start at place 0, the corridor at 1 to `length`, and then the
    junction. The last state is the end.
    Actions: both advance. At the junction they turn, which ends the episode.
    Rewards: 1 for the turn that matches the cue.
    """
    end = 2 * (checks.whole_number("length", length, least=0) + 2)
    require_small_table(end + 1, 2)
    states = np.arange(end + 1)
    transition = np.eye(end + 1)[np.minimum(states + 2, end)][:, None].repeat(2, axis=1)
    reward = np.zeros((end + 1, 2))
    reward[end - 2 : end] = np.eye(2)
    layout = np.append(states, -1).reshape(-1, 2).T
    model = BlockMDP(transition, reward, (states < 2) / 2, states == end, layout=layout)

    looks = np.where(states < 2, states, states // 2 + 1)
    return observed_alike(model, looks, instance_seed, observation)
