"""Corruption of episodes in memory: at random, or by an adversary."""

from bmdp_gym.corruption.damage import corrupt_rollouts

__all__ = ["corrupt_rollouts"]
