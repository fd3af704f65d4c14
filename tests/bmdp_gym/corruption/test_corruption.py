import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmdp_gym
from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.corruption.damage import share_of

ENV = gym.make("bmdp_gym/GridWorld-v0", size=3, horizon=30)
DECODING = ENV.unwrapped.model.decoding
CLEAN = bmdp_gym.simulate(ENV, 50)
percent = st.integers(0, 100)


@given(percent, percent, percent, st.integers(0, 99))
def test_exactly_the_stated_numbers_are_replaced(episodes, contexts, actions, seed):
    rates = {"episodes": episodes / 100, "contexts": contexts / 100, "actions": actions / 100}
    noisy = corrupt_rollouts(CLEAN, **rates, seed=seed)
    touched, lengths, index = noisy.touched, CLEAN.lengths, np.arange(50)
    assert touched.episodes.sum() == episodes * 50 // 100
    observations_each = np.bincount(index.repeat(lengths + 1), touched.observations)
    assert (observations_each == touched.episodes * (contexts * lengths // 100)).all()
    actions_each = np.bincount(index.repeat(lengths), touched.actions)
    assert (actions_each == touched.episodes * (actions * lengths // 100)).all()
    assert ((noisy.observations != CLEAN.observations) == touched.observations).all()
    assert ((DECODING[noisy.observations] != CLEAN.latent_states) == touched.observations).all()
    assert ((noisy.actions != CLEAN.actions) == touched.actions).all()
    assert (noisy.rewards == CLEAN.rewards).all()


@pytest.mark.parametrize(
    ("rate", "total", "count"),
    [
        (0.29, 100, 29),
        (np.float32(0.29), 100, 29),
        (1 / 3, 30, 10),
        (0.1 * 7, 10, 7),
        (0.999, 10, 9),
    ],
)
def test_shares_are_exact(rate, total, count):
    assert share_of(np.array([total]), rate) == count


def test_replacements_and_their_places_are_even():
    clean = bmdp_gym.simulate(gym.make("bmdp_gym/Random-v0", n_states=4, horizon=4), 6000)
    noisy = corrupt_rollouts(clean, contexts=0.5, actions=0.5)
    decoding, touched = clean.emission.decoding, noisy.touched
    shifts = (decoding[noisy.observations] - clean.latent_states)[touched.observations] % 4
    np.testing.assert_allclose(
        np.bincount(shifts) / len(shifts), [0, 1 / 3, 1 / 3, 1 / 3], atol=0.02
    )
    assert np.mean((noisy.actions - clean.actions)[touched.actions] % 3) == pytest.approx(
        1.5, abs=0.02
    )
    np.testing.assert_allclose(touched.observations.reshape(-1, 5).mean(axis=0), 0.4, atol=0.025)


def test_states_without_an_emission_still_give_other_states_after_two_rounds():
    noisy = dataclasses.replace(CLEAN, emission=None)
    for seed in (0, 1):
        noisy = corrupt_rollouts(noisy, contexts=0.5, seed=seed)
    assert noisy.touched.observations.mean() > 0.6
    assert (
        (DECODING[noisy.observations] != CLEAN.latent_states) == noisy.touched.observations
    ).all()


def test_unknown_states_give_other_observations_and_a_warning():
    clean = bmdp_gym.simulate(gym.make("Blackjack-v1"), 50)
    with pytest.warns(UserWarning, match="true states are unknown"):
        noisy = corrupt_rollouts(clean, contexts=1)
    old, new = np.column_stack(clean.observations), np.column_stack(noisy.observations)
    assert ((old != new).any(axis=1) == noisy.touched.observations).all()
    assert set(map(tuple, new)) <= set(map(tuple, old))


@pytest.mark.parametrize("name", ["episodes", "contexts", "actions"])
@pytest.mark.parametrize("rate", [-0.1, 1.1, 30, float("nan"), "0.5"])
def test_a_rate_outside_zero_to_one_is_refused(name, rate):
    with pytest.raises(ValueError, match=f"corrupted {name} must be a number from 0 to 1"):
        corrupt_rollouts(CLEAN, **{name: rate})


def test_impossible_corruptions_are_refused():
    lonely = bmdp_gym.simulate(gym.make("bmdp_gym/Random-v0", n_states=1, n_actions=1), 5)
    with pytest.raises(ValueError, match="only one state"):
        corrupt_rollouts(lonely, contexts=0.5)
    with pytest.raises(ValueError, match="only one action"):
        corrupt_rollouts(lonely, actions=0.5)
    with pytest.raises(ValueError, match="continuous"):
        corrupt_rollouts(bmdp_gym.simulate(gym.make("Pendulum-v1"), 1, horizon=4), actions=0.5)


def test_corrupted_rewards_differ_and_leave_the_rest_of_a_seed_as_it_is():
    rates = {"episodes": 0.5, "contexts": 0.2, "actions": 0.1}
    without, noisy = (corrupt_rollouts(CLEAN, **rates, rewards=rate) for rate in (0, 0.29))
    assert (noisy.observations == without.observations).all()
    assert (noisy.actions == without.actions).all()
    changed = noisy.rewards != CLEAN.rewards
    assert (changed == noisy.touched.rewards).all() and set(noisy.rewards) <= set(CLEAN.rewards)
    per_episode = np.add.reduceat(changed, np.cumsum(CLEAN.lengths) - CLEAN.lengths, dtype=int)
    assert (per_episode == noisy.touched.episodes * (29 * CLEAN.lengths // 100)).all()


def test_a_constant_reward_cannot_be_corrupted():
    with pytest.raises(ValueError, match="only one reward"):
        corrupt_rollouts(dataclasses.replace(CLEAN, rewards=0 * CLEAN.rewards), rewards=0.5)
