"""What an exact model says about decoding it from uniform episodes, and its Bellman rank."""

from bmdp_gym.theory.bellman import bellman_rank, bellman_residuals
from bmdp_gym.theory.bounds import context_information, eta, lower_bound, model_information
from bmdp_gym.theory.classifier import oracle, oracle_error
from bmdp_gym.theory.sample_size import EpisodesNeeded, episodes_needed
from bmdp_gym.theory.threshold import detection_signal

__all__ = [
    "EpisodesNeeded",
    "bellman_rank",
    "bellman_residuals",
    "context_information",
    "detection_signal",
    "episodes_needed",
    "eta",
    "lower_bound",
    "model_information",
    "oracle",
    "oracle_error",
]
