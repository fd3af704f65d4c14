"""Small logs and given states, so that only planning and evaluation are tested."""

import gymnasium as gym
import numpy as np

import bmdp_gym
from decoders import Episodes


class Divided:
    """A map of ids with nothing but `predict`."""

    def __init__(self, function):
        self.predict = function


ONE_STATE, RAW = Divided(np.zeros_like), Divided(np.asarray)


def logged(name, episodes, **keywords):
    env = gym.make(f"bmdp_gym/{name}-v0", **keywords)
    model, data = env.unwrapped.model, bmdp_gym.simulate(env, episodes).episodes
    states = Divided(model.decoding.__getitem__)
    states.n_states = model.n_states
    return model, data, states


def bandit(contexts, actions, rewards):
    contexts = np.column_stack([contexts, contexts])
    return Episodes.from_arrays(contexts, np.c_[actions], np.c_[rewards])


def corridor(pay, n_episodes=150, length=5, horizon=40):
    """Action 1 moves on, 0 moves back and 2 waits. Leaving the far end pays `pay(step)`."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(n_episodes):
        places, actions = [0], []
        while places[-1] < length and len(actions) < horizon:
            actions.append(int(rng.integers(3)))
            places.append(max(places[-1] + (-1, 1, 0)[actions[-1]], 0))
        won = places[-1] == length
        episodes.append(
            (places, actions, [0.0] * (len(actions) - 1) + [won * pay(len(actions))], won)
        )
    return Episodes.from_arrays(*zip(*episodes, strict=True))
