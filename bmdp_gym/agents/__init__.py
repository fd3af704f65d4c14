"""Agents. They see what `reset` and `step` return, less `info`, and never the model."""

from bmdp_gym.agents.planning import plan

__all__ = ["plan"]
