"""Learn online from raw observations, decoding their states on the way."""

from bmdp_gym.agents.online.decoding.agent import DecodingAgent

__all__ = ["DecodingAgent"]
