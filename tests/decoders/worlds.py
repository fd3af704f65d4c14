"""Small block MDPs, simulated here in a few obvious lines, apart from the code under test."""

from dataclasses import dataclass, replace

import numpy as np

import decoders
from decoders.methods.vectors.chains import Chains


def two_state(epsilon):
    swap = np.array([[0.0, 1.0], [1.0, 0.0]])
    return np.stack([(0.5 + e) * swap + (0.5 - e) * np.eye(2) for e in (epsilon, -epsilon, 0)], 1)


def dirichlet(n_states, n_actions=3, concentration=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(n_states, concentration), (n_states, n_actions))


@dataclass
class World:
    """Stacked rollouts, with the true state of each context and of each observation."""

    observations: np.ndarray
    actions: np.ndarray
    decoding: np.ndarray

    @property
    def states(self):
        return self.decoding[self.observations]

    def episodes(self, rewards=None):
        return decoders.Episodes.from_arrays(self.observations, self.actions, rewards)

    def error(self, abstraction):
        predicted = abstraction.predict(np.arange(len(self.decoding)))
        return decoders.misclassification(self.decoding, predicted)


def roll_out(transition, sizes, episodes, horizon, *, seed=0, zipf=0.0, policy=None):
    """`sizes` is the number of contexts of each state, or of every state."""
    rng = np.random.default_rng(seed)
    n_states, n_actions, _ = transition.shape
    decoding = rng.permutation(np.repeat(np.arange(n_states), sizes))
    policy = np.full((n_states, n_actions), 1 / n_actions) if policy is None else policy

    def draw(rows):
        return (rows.cumsum(axis=1) > rng.random((len(rows), 1))).argmax(axis=1)

    states, actions = [rng.integers(n_states, size=episodes)], []
    for _ in range(horizon):
        actions.append(draw(policy[states[-1]]))
        states.append(draw(transition[states[-1], actions[-1]]))
    states = np.transpose(states)
    observations = np.empty_like(states)
    for state in range(n_states):
        members = np.flatnonzero(decoding == state)
        odds = np.arange(1.0, len(members) + 1) ** -zipf
        visits = states == state
        observations[visits] = rng.choice(members, visits.sum(), p=odds / odds.sum())
    return World(observations, np.transpose(actions), decoding)


def family(name, n_states, seed=0):
    """Transitions (S, A, S) of one kind of structure, for an even number of states."""
    rng, states = np.random.default_rng(seed), np.arange(n_states)
    same, ahead = np.eye(n_states), np.roll(np.eye(n_states), 1, axis=1)
    in_fours = states[:, None] // 4 == states // 4
    odds = {
        "sticky": [0.7 * same + 0.3 / n_states],
        "nested": [0.5 * same + 0.1 * in_fours + 0.1 / n_states],
        "disconnected": [same],
        "periodic": [ahead],
        "bipartite": [0.4 / n_states * (states[:, None] % 2 != states % 2) + same[states ^ 1]],
        "chain": [np.eye(n_states, k=k) + 0.3 * same for k in (1, -1)],
        "random": [rng.dirichlet(np.full(n_states, 0.2), n_states) for _ in range(2)],
    }[name]
    odds = np.stack(odds, axis=1)
    return odds / odds.sum(axis=2, keepdims=True)


def chains_of(episodes, n_actions):
    """All of some episodes, in order, as the decoder of vectors holds them."""
    rows = np.arange(episodes.n_positions)
    return Chains.of(replace(episodes, observations=rows), n_actions, np.array([0.5]))


def without_last(episodes, terminated=False):
    """The episodes as a table of steps holds them, with no observation after the last action."""
    unlogged = np.isin(np.arange(episodes.n_positions), episodes.last_rows)
    flags = np.full(episodes.n_episodes, terminated)
    return replace(
        episodes, observations=episodes.observations[~unlogged], unlogged=unlogged, terminated=flags
    )
