import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmdp_gym import BlockMDP
from bmdp_gym.emissions import Contexts

STAY_OR_SWAP = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]


def small_model(seed):
    rng = np.random.default_rng(seed)
    latent = BlockMDP(
        rng.dirichlet(np.ones(3), (3, 2)),
        reward=rng.normal(size=(3, 2, 3)),
        start=[0.3, 0.7, 0],
        terminal=[False, False, True],
    )
    return latent.observed_through(Contexts(3, [1, 0, 2, 0, 1], [0.9, 0.4, 1, 0.6, 0.1]))


def enumerated_value(model, chance_of, horizon):
    """Sum over every path of contexts and actions."""

    def onward(states, step):
        total = 0
        for context, state in enumerate(model.decoding):
            if step == horizon or model.terminal[state]:
                continue
            for action in range(model.n_actions):
                chance = states[state] * model.emission_probability[context]
                later = onward(model.transition[state, action], step + 1)
                total += (
                    chance
                    * chance_of(context, step)[action]
                    * (model.reward[state, action] + later)
                )
        return total

    return onward(model.start, 0)


@given(st.integers(0, 1000))
def test_every_form_of_policy_has_the_enumerated_value(seed):
    model, rng = small_model(seed), np.random.default_rng(seed)
    f, one_hot = model.decoding, np.eye(2)
    actions, chances = rng.integers(2, size=(3, 5)), rng.dirichlet(np.ones(2), (3, 5))
    forms = [
        (None, lambda x, h: [0.5, 0.5]),
        (actions, lambda x, h: one_hot[actions[h, x]]),
        (actions[0], lambda x, h: one_hot[actions[0, x]]),
        (actions[:, :3], lambda x, h: one_hot[actions[h, f[x]]]),
        (chances, lambda x, h: chances[h, x]),
        (chances[0, :3], lambda x, h: chances[0, f[x]]),
        (lambda x, h: actions[h, x], lambda x, h: one_hot[actions[h, x]]),
        (lambda x: actions[0, x], lambda x, h: one_hot[actions[0, x]]),
    ]
    for policy, chance_of in forms:
        assert model.policy_value(policy, 3) == pytest.approx(enumerated_value(model, chance_of, 3))


@pytest.mark.parametrize("seed", range(3))
def test_the_optimal_value_is_the_best_of_all_policies(seed):
    model = small_model(seed)
    tables = (np.reshape(table, (2, 3)) for table in itertools.product(range(2), repeat=6))
    best = max(model.policy_value(table, 2) for table in tables)
    assert model.optimal_value(2) == pytest.approx(best)
    assert model.policy_value(model.optimal_q(2).argmax(axis=2), 2) == pytest.approx(best)


def test_occupancy_loses_the_episodes_that_have_ended():
    model = BlockMDP([[[0.5, 0.5]], [[0, 1]]], terminal=[False, True])
    assert model.occupancy(None, 3)[:, :, 0].tolist() == [[1, 0], [0.5, 0], [0.25, 0]]


def test_a_reward_on_arrival_is_averaged_over_next_states():
    model = BlockMDP([[[0.25, 0.75]], [[1, 0]]], reward=[[[4, 8]], [[2, 100]]])
    assert model.reward.tolist() == [[7], [2]]


def test_a_table_that_fits_both_states_and_contexts_must_say_which():
    model = BlockMDP(STAY_OR_SWAP, reward=[[1, 0], [0, 1]]).observed_through(Contexts(2, [1, 0]))
    with pytest.raises(ValueError, match="say which"):
        model.policy_value([0, 1], 1)
    assert model.policy_value([0, 1], 1, over="states") == 1
    assert model.policy_value([0, 1], 1, over="contexts") == 0


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1, 0, 1], "covers 4 rows"),
        ([0, 1, 2], "from 0 to 1, not 2"),
        ([0.0, 1.0, 0.0], "integer actions"),
        (np.full((3, 2), 0.4), r"policy\[0\] must sum to 1"),
        (np.zeros((9, 3), int), "integer actions"),
        (lambda x, h: -1, "not -1"),
        (lambda x, h: 0.5, "whole numbers"),
    ],
)
def test_bad_policies_are_refused(policy, message):
    with pytest.raises(ValueError, match=message):
        small_model(0).policy_value(policy, 3)


def test_a_model_of_vectors_has_values_but_no_contexts():
    model = gym.make("bmdp_gym/TwoState-v0", emission="gaussian").unwrapped.model
    assert not hasattr(model, "decoding")
    assert model.policy_value([0, 1], 10) == pytest.approx(0.5 + 9 * 0.8)
    with pytest.raises(ValueError, match="no exact value"):
        model.policy_value(lambda x: 0, 10)


def test_the_tables_cannot_be_changed_behind_the_samplers():
    with pytest.raises(ValueError, match="read-only"):
        small_model(0).transition[0, 0, 0] = 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"transition": [[[1, 0]], [[0.5, 0.4]]]}, r"transition\[1\]\[0\] must sum to 1, not 0.9"),
        ({"transition": [[[1.5, -0.5]], [[0, 1]]]}, "negative"),
        ({"transition": [[[np.nan, 1]], [[0, 1]]]}, "finite"),
        ({"transition": [[0.5, 0.5], [0.5, 0.5]]}, r"\(states, actions, states\)"),
        ({"transition": [[[1, 0]], [[1]]]}, "rectangular"),
        ({"transition": None, "start": [1, 0]}, "needs transition"),
        ({"reward": [1, 2]}, r"reward must have shape \(2, 2\)"),
        ({"reward_chance": 0}, "above 0"),
        ({"start": [0.5, 0.6]}, "start must sum to 1"),
        ({"start": [0, 1], "terminal": [False, True]}, "terminal state"),
        ({"terminal": [1]}, "terminal must have shape"),
        ({"terminal": [True, True]}, "every state is terminal"),
        ({"decoding": [0]}, "more states"),
        ({"decoding": [0, 0, 0]}, "state 1 no context"),
        ({"decoding": [0, 1, 2]}, "from 0 to 1"),
        ({"decoding": [0, 1, 1], "emission_probability": [1, 0.5, 0.4]}, "state 1, not 0.9"),
        ({"decoding": [0, 1], "n_contexts": 5}, "leave out n_contexts"),
        ({"emission_probability": [1, 1]}, "needs decoding"),
    ],
)
def test_bad_tables_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make("bmdp_gym/Custom-v0", **{"transition": STAY_OR_SWAP} | keywords)
