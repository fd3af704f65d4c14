"""Latent models that do not depend on time. `**observation` takes the emission keywords."""

from typing import Any

import numpy as np

from bmdp_gym.emissions import Contexts
from bmdp_gym.envs.observing import instance_rng, observed
from bmdp_gym.model import BlockMDP
from bmdp_gym.model.block_mdp import require_small_table
from bmdp_gym.support import checks


def two_state(*, epsilon: float = 0.3, instance_seed: int = 0, **observation: Any) -> BlockMDP:
    """Two states that only the effect of each action tells apart.

    From Lee and Yun, "Preliminary Empirical Analyses of Clustering in Block MDPs".
    Actions: 0, 1 and 2 change the state with probability ½ + ε, ½ − ε and ½.
    Rewards: 1 for each step taken in state 1, so action 0 is best in state 0 and 1 in state 1.
    """
    change = 0.5 + checks.number("epsilon", epsilon, most=0.5) * np.array([1, -1, 0])
    from_first = np.column_stack([1 - change, change])
    model = BlockMDP([from_first, from_first[:, ::-1]], reward=[[0, 0, 0], [1, 1, 1]])
    return observed(model, instance_seed, observation, n_contexts=100)


def random_tables(
    n_states: int,
    n_actions: int,
    concentration: float,
    eta: float | None,
    instance_seed: int,
    stay: float = 0.0,
) -> BlockMDP:
    n_states = checks.whole_number("n_states", n_states)
    n_actions = checks.whole_number("n_actions", n_actions)
    require_small_table(n_states, n_actions)
    concentration = checks.number("concentration", concentration, least=1e-3)
    rng = instance_rng(instance_seed)
    if eta is None:
        transition = rng.dirichlet(np.full(n_states, concentration), (n_states, n_actions))
    else:
        # Rows that are permutations of one another bound the ratios across rows as well.
        weights = np.geomspace(1, checks.number("eta", eta, least=1), n_states)
        rows = np.tile(weights / weights.sum(), (n_states, n_actions, 1))
        transition = rng.permuted(rows, axis=2)
    stay = checks.number("stay", stay, most=1)
    transition = (1 - stay) * transition + stay * np.eye(n_states)[:, None]
    # Coin flips, because a fixed real number would give the state away.
    chance = 1 - rng.random((n_states, n_actions))
    return BlockMDP(transition, reward=chance, reward_chance=chance)


def random(
    *,
    n_states: int = 5,
    n_actions: int = 3,
    concentration: float = 1.0,
    eta: float | None = None,
    stay: float = 0.0,
    instance_seed: int = 0,
    **observation: Any,
) -> BlockMDP:
    """Random tables of any size.

    Actions: each row of p is Dirichlet(concentration) or, given `eta`, a random order of
    probabilities whose largest is `eta` times the smallest. With probability `stay`, the state
    stays as it is instead.
    Rewards: 0 or 1, with a mean drawn evenly for each state and action.
    """
    model = random_tables(n_states, n_actions, concentration, eta, instance_seed, stay)
    return observed(model, instance_seed, observation, n_contexts=20 * model.n_states)


def digits(
    *, n_actions: int = 3, concentration: float = 0.3, instance_seed: int = 0, **observation: Any
) -> BlockMDP:
    """Ten states, seen as handwritten digits.

    Actions: each row of p is Dirichlet(concentration).
    Rewards: 0 or 1, with a mean drawn evenly for each state and action.
    """
    model = random_tables(10, n_actions, concentration, None, instance_seed)
    return observed(model, instance_seed, observation, emission="digits")


def custom(
    *,
    transition: Any = None,
    reward: Any = None,
    start: Any = None,
    terminal: Any = None,
    reward_chance: Any = 1.0,
    decoding: Any = None,
    emission_probability: Any = None,
    instance_seed: int = 0,
    **observation: Any,
) -> BlockMDP:
    """Your own tables.

    Actions and rewards: as `BlockMDP` describes them. Without tables, a two-state example.
    `decoding` and `emission_probability` give f and q; without them any emission can be chosen.
    """
    if transition is None:
        if any(table is not None for table in (reward, start, terminal, decoding)):
            raise ValueError("Custom needs transition, of shape (states, actions, states)")
        transition = [[[0.9, 0.1], [0.2, 0.8]], [[0.1, 0.9], [0.8, 0.2]]]
        reward = [[0, 0], [1, 0]]
    model = BlockMDP(transition, reward, start, terminal, reward_chance=reward_chance)
    if decoding is None:
        if emission_probability is not None:
            raise ValueError("emission_probability needs decoding, the state of each context")
        return observed(model, instance_seed, observation)
    if observation:
        raise ValueError(f"decoding fixes the observations, so leave out {', '.join(observation)}")
    return model.observed_through(Contexts(model.n_states, decoding, emission_probability))


def river_swim(*, n_states: int = 6, instance_seed: int = 0, **observation: Any) -> BlockMDP:
    """A chain with a small reward at hand and a large one upstream.

    Actions: 0 swims down, surely. 1 swims up with probability 0.35 and drifts down with 0.05;
    it leaves the first state with 0.6 and the last with 0.4.
    Rewards: 0.005 for action 0 in the first state, where episodes start; 1 for 1 in the last.
    """
    n_states = checks.whole_number("n_states", n_states, least=2)
    require_small_table(n_states, 2)
    states = np.arange(n_states)
    transition = np.zeros((n_states, 2, n_states))
    transition[states, 0, np.maximum(states - 1, 0)] = 1
    for state in states[1:-1]:
        transition[state, 1, state - 1 : state + 2] = 0.05, 0.6, 0.35
    transition[0, 1, :2] = transition[-1, 1, -2:] = 0.4, 0.6
    reward = np.zeros((n_states, 2))
    reward[0, 0], reward[-1, 1] = 0.005, 1
    model = BlockMDP(transition, reward, start=states == 0, layout=states[None])
    return observed(model, instance_seed, observation)
