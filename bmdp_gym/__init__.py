"""Block MDPs: environments, datasets, and agents that use a decoded state."""

from bmdp_gym.envs.registry import register_all
from bmdp_gym.model import BlockMDP
from bmdp_gym.recording.datasets import corrupt, record
from bmdp_gym.recording.exporting import export_decoded
from bmdp_gym.simulation.playing import simulate
from bmdp_gym.simulation.regret import RecordRegret
from bmdp_gym.simulation.rollouts import Rollouts
from bmdp_gym.wrappers import BlockObservation, DecodeObservation

__all__ = [
    "BlockMDP",
    "BlockObservation",
    "DecodeObservation",
    "RecordRegret",
    "Rollouts",
    "corrupt",
    "export_decoded",
    "record",
    "simulate",
]

register_all()
