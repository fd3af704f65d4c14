"""Adversaries, which see all the data and choose what to rewrite. Use them through `corrupt`.

An adversary is a function `(scene, allowance, rng)` that gives the new context of every
observation, of which at most `allowance` differ from the old.
"""

from bmdp_gym.corruption.adversaries.decoys import decoy_block, decoy_episodes, hubs
from bmdp_gym.corruption.adversaries.greedy import greedy
from bmdp_gym.corruption.adversaries.rewiring import rewire

ADVERSARIES = {
    "rewire": rewire,
    "decoy-block": decoy_block,
    "hubs": hubs,
    "decoy-episodes": decoy_episodes,
    "greedy": greedy,
}
