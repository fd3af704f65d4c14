"""What the theory and the experiments ask of a model with context ids."""

import dataclasses

import numpy as np

from bmdp_gym.model import BlockMDP
from bmdp_gym.simulation.rollouts import Rollouts
from decoders import Abstraction, Episodes, misclassification


def require_contexts(model: BlockMDP) -> BlockMDP:
    if not isinstance(model, BlockMDP):
        raise ValueError(
            f"expected a block MDP's exact model, env.unwrapped.model, not {type(model).__name__}"
        )
    if not model.has_contexts:
        raise ValueError("the theory is about context ids, but this model emits vectors or images")
    return model


def members(model: BlockMDP) -> list[np.ndarray]:
    """The contexts of each state."""
    order = np.argsort(model.decoding, kind="stable")
    return np.split(order, np.cumsum(np.bincount(model.decoding))[:-1])


def mean_occupancy(model: BlockMDP, horizon: int) -> np.ndarray:
    """m(s, a) under the uniform policy, `(S, A)`. Its sum is below 1 if episodes end early."""
    return model.occupancy(None, horizon).mean(axis=0)


def decoding_error(model: BlockMDP, abstraction: Abstraction) -> float:
    """The misclassified fraction of all n contexts, including those that the data lacks."""
    return misclassification(model.decoding, abstraction.predict(np.arange(model.n_contexts)))


def without_rewards(rollouts: Rollouts) -> Episodes:
    """The data that the theory is about. A reward can give its state away at one visit."""
    return dataclasses.replace(rollouts.episodes, rewards=None)
