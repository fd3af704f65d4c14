"""Play episodes and keep them in memory."""

from bmdp_gym.simulation.playing import simulate

__all__ = ["simulate"]
