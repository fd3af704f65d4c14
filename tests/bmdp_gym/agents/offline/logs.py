"""Small logs and given states, so that only planning and evaluation are tested."""

import gymnasium as gym
import numpy as np

import bmdp_gym
from decoders import Counts, Episodes
from decoders.abstraction.estimation import abstraction_of_counts


def abstraction_with(episodes, state_of, n_states):
    """An abstraction with given labels, so that only planning is tested."""
    counts = Counts.from_episodes(episodes)
    posterior = np.eye(n_states)[state_of(counts.contexts.values)]
    return abstraction_of_counts(counts, posterior, method="given")


def logged(name, episodes, **keywords):
    env = gym.make(f"bmdp_gym/{name}-v0", **keywords)
    model, data = env.unwrapped.model, bmdp_gym.simulate(env, episodes).episodes
    return model, data, abstraction_with(data, model.decoding.__getitem__, model.n_states)


def one_state(episodes):
    return abstraction_with(episodes, lambda contexts: np.zeros(len(contexts), int), 1)


def bandit(contexts, actions, rewards):
    contexts = np.column_stack([contexts, contexts])
    return Episodes.from_arrays(contexts, np.c_[actions], np.c_[rewards])
