"""Agents. They see what `reset` and `step` return, less `info`, and never the model."""

from bmdp_gym.agents.offline.evaluation import Estimate, evaluate
from bmdp_gym.agents.offline.planning import plan
from bmdp_gym.agents.online.bilin_ucb import BiLinUCB, EmptyConfidenceSet
from bmdp_gym.agents.online.decoding import DecodingAgent
from bmdp_gym.agents.online.explorer import Explorer
from bmdp_gym.agents.online.features import StateFeatures
from bmdp_gym.agents.online.lsvi_ucb import LSVIUCB
from bmdp_gym.agents.online.protocol import Agent, Learned
from bmdp_gym.agents.online.ucbvi import UCBVI
from bmdp_gym.support.q_classes import QClass

__all__ = [
    "LSVIUCB",
    "UCBVI",
    "Agent",
    "BiLinUCB",
    "DecodingAgent",
    "EmptyConfidenceSet",
    "Estimate",
    "Explorer",
    "Learned",
    "QClass",
    "StateFeatures",
    "evaluate",
    "plan",
]
