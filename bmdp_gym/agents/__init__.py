"""Agents. They see what `reset` and `step` return, less `info`, and never the model."""

from bmdp_gym.agents.bilin_ucb import BiLinUCB, EmptyConfidenceSet
from bmdp_gym.agents.decoding import DecodingAgent
from bmdp_gym.agents.evaluation import Estimate, evaluate
from bmdp_gym.agents.explorer import Explorer
from bmdp_gym.agents.features import StateFeatures
from bmdp_gym.agents.lsvi_ucb import LSVIUCB
from bmdp_gym.agents.planning import plan
from bmdp_gym.agents.protocol import Agent, Learned
from bmdp_gym.agents.ucbvi import UCBVI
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
