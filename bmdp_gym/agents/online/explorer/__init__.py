"""Explore level by level, decoding the states on the way."""

from bmdp_gym.agents.online.explorer.agent import Explorer

__all__ = ["Explorer"]
