"""Play episodes."""

from bmdp_gym.simulation.limits import require_single_env, step_limit
from bmdp_gym.simulation.playing import played, simulate
from bmdp_gym.simulation.regret import RecordRegret
from bmdp_gym.simulation.rollouts import Rollouts, Touched

__all__ = [
    "RecordRegret",
    "Rollouts",
    "Touched",
    "played",
    "require_single_env",
    "simulate",
    "step_limit",
]
