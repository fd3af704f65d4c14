"""The exact model of a block MDP: a latent table, and an emission that hides it."""

from bmdp_gym.model.block_mdp import BlockMDP

__all__ = ["BlockMDP"]
