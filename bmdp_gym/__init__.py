"""Block MDPs: environments, datasets, and agents that use a decoded state."""

from bmdp_gym.envs.registry import register_all
from bmdp_gym.model import BlockMDP
from bmdp_gym.recording import corrupt, record
from bmdp_gym.rollouts import Rollouts
from bmdp_gym.simulation import simulate
from bmdp_gym.wrappers import BlockObservation, DecodeObservation

__all__ = [
    "BlockMDP",
    "BlockObservation",
    "DecodeObservation",
    "Rollouts",
    "corrupt",
    "record",
    "simulate",
]

register_all()
