"""One environment class and one vector class, which run every model of the registry."""

from bmdp_gym.envs.minigrid_pixels import MiniGridPixels
from bmdp_gym.envs.single import BlockEnv
from bmdp_gym.envs.vector import BlockVectorEnv

__all__ = ["BlockEnv", "BlockVectorEnv", "MiniGridPixels"]
