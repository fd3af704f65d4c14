"""The default decoder from end to end, against the true states."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmdp_gym
from decoders import Episodes, decode, misclassification
from decoders.support import compiled
from tests.decoders.worlds import dirichlet, roll_out, two_state


def absorbing():
    transition = dirichlet(4)
    transition[0] = np.eye(4)[0]
    return transition


WORLDS = {
    "uneven sizes": lambda: roll_out(dirichlet(4), [200, 60, 20, 5], 150, 100),
    "zipf": lambda: roll_out(dirichlet(4), 30, 200, 100, zipf=1.0),
    "periodic": lambda: roll_out(np.roll(np.eye(6), 1, axis=1)[:, None], 30, 30, 100),
    "sparse": lambda: roll_out(dirichlet(12, 2, 0.05), 20, 1_000, 6),
    "absorbing": lambda: roll_out(absorbing(), 40, 2_000, 5),
    "many states": lambda: roll_out(dirichlet(22), 15, 200, 100),
    "no actions": lambda: roll_out(dirichlet(4, 1, 0.5), 40, 150, 100),
    "skewed policy": lambda: roll_out(dirichlet(4), 40, 100, 100, policy=dirichlet(3, 4, 0.4)[0]),
}


@pytest.mark.parametrize("name", WORLDS)
def test_states_and_their_number_are_found_without_tuning(name):
    world = WORLDS[name]()
    abstraction = decode(world.episodes())
    assert abstraction.n_states == world.decoding.max() + 1
    assert (
        max(abstraction.state_evidence, key=abstraction.state_evidence.get) == abstraction.n_states
    )
    assert world.error(abstraction) <= 0.01
    assert abstraction.verdict.helps
    assert len(abstraction.distrusted_episodes) == 0


def test_many_weak_states_are_grown_from_soft_labels():
    world = roll_out(dirichlet(12), 60, 120, 100)
    assert world.error(decode(world.episodes(), 12)) < 0.03


def test_a_large_sparse_problem_does_not_collapse_into_one_state():
    world = roll_out(two_state(0.3), 2_500, 1_400, 20, seed=1)
    abstraction = decode(world.episodes(), 2)
    assert world.error(abstraction) < 0.09
    assert abstraction.expected_error == pytest.approx(world.error(abstraction), abs=0.02)
    assert abstraction.verdict.helps


def test_probabilities_are_calibrated():
    world = roll_out(dirichlet(3), 1_000, 180, 100)
    abstraction = decode(world.episodes(), 3)
    proba = abstraction.predict_proba(np.arange(3_000))
    guess = proba.argmax(axis=1)
    names = np.array([np.bincount(world.decoding[guess == s]).argmax() for s in range(3)])
    is_right, confidence = names[guess] == world.decoding, proba.max(axis=1)
    for low, high in (0, 0.7), (0.7, 0.95), (0.95, 1):
        band = (low < confidence) & (confidence <= high)
        assert band.sum() > 50
        assert is_right[band].mean() == pytest.approx(confidence[band].mean(), abs=0.07)


def test_noise_has_one_state_and_a_forced_second_is_not_believed():
    world = roll_out(two_state(0), 30, 300, 10)
    assert decode(world.episodes()).n_states == 1
    forced = decode(world.episodes(), 2)
    assert forced.verdict.outcome == "no structure"
    assert forced.expected_error > 0.35


def test_the_verdict_knows_too_little_data_and_data_without_blocks():
    assert decode(roll_out(two_state(0.3), 50, 2, 30).episodes(), 2).verdict.outcome == (
        "too little data"
    )
    verdict = decode(roll_out(dirichlet(30, 2, 0.1), 1, 50, 100).episodes(), 3).verdict
    assert verdict.outcome == "table is better"
    assert verdict.table > verdict.abstraction > verdict.one_state


def test_a_state_for_each_context_is_as_good_as_the_table():
    world = roll_out(np.roll(np.eye(8), 1, axis=1)[:, None], 1, 20, 50)
    assert decode(world.episodes(), 8).verdict.helps


@pytest.mark.parametrize("n_states", [None, 2])
@pytest.mark.parametrize("noise", ["none", "coin", "gaussian"])
def test_states_that_move_alike_are_kept_apart_by_rewards(noise, n_states):
    world, rng = roll_out(two_state(0), 30, 60, 100), np.random.default_rng(0)
    mean = 0.2 + 0.6 * (world.states[:, :-1] == 1) * (world.actions == 1)
    rewards = {
        "none": mean,
        "coin": rng.random(mean.shape) < mean,
        "gaussian": rng.normal(mean, 0.5),
    }
    abstraction = decode(world.episodes(rewards[noise]), n_states)
    assert world.error(abstraction) == 0
    assert abstraction.verdict.by_outcomes


def test_rewards_that_depend_on_the_context_do_not_drown_the_dynamics():
    world = roll_out(two_state(0.3), 50, 40, 100)
    rewards = np.random.default_rng(0).random(100)[world.observations[:, :-1]]
    assert world.error(decode(world.episodes(rewards), 2)) == 0


def test_states_that_move_alike_are_kept_apart_by_how_they_end():
    world, rng = roll_out(two_state(0), 15, 2_000, 12), np.random.default_rng(0)
    ends = rng.random(world.actions.shape) < 0.4 * world.states[:, :-1]
    lengths = np.where(ends.any(axis=1), ends.argmax(axis=1) + 1, 12)
    observations = [row[: n + 1] for row, n in zip(world.observations, lengths, strict=True)]
    actions = [row[:n] for row, n in zip(world.actions, lengths, strict=True)]
    abstraction = decode(Episodes.from_arrays(observations, actions, None, ends.any(axis=1)))
    assert world.error(abstraction) == 0
    assert sorted(abstraction.termination.mean(axis=1)) == pytest.approx([0, 0.4], abs=0.03)
    assert not abstraction.terminal.any()


@pytest.mark.parametrize(("asked", "found"), [(None, 13), (13, 13), (16, 16)])
def test_terminal_observations_get_states_by_outcome(asked, found):
    """FrozenLake has 11 frozen cells, 4 holes and a goal."""
    env = bmdp_gym.BlockObservation(gym.make("FrozenLake-v1"), n_contexts=64)
    rollouts = bmdp_gym.simulate(env, 3_000)
    abstraction = decode(rollouts.episodes, asked)
    truth = rollouts.latent_states
    truth = truth if found == 16 else np.where(np.isin(truth, [7, 11, 12]), 5, truth)
    predicted = abstraction.predict(rollouts.episodes.observations)
    assert abstraction.n_states == found
    assert misclassification(truth, predicted) == 0
    assert abstraction.terminal.sum() == found - 11


def test_the_result_does_not_depend_on_the_number_of_cores(monkeypatch):
    monkeypatch.setattr(compiled, "EDGES_PER_PIECE", 500)
    episodes, results = roll_out(two_state(0.3), 400, 60, 100).episodes(), []
    for n_threads in 1, 3:
        with monkeypatch.context() as patch:
            patch.setattr(compiled, "n_cores", lambda n=n_threads: n)
            results.append(decode(episodes, 2, seed=5))
    assert np.array_equal(*(result.predict_proba(np.arange(800)) for result in results))
    assert results[0].verdict == results[1].verdict


@given(
    st.lists(st.lists(st.integers(0, 7), min_size=1, max_size=8), min_size=1, max_size=4),
    st.none() | st.integers(1, 8),
    st.booleans(),
)
def test_tiny_data_gives_a_valid_abstraction(observations, n_states, ends):
    observations = [*observations, [0, 1]]
    n_states = n_states and min(n_states, len({x for episode in observations for x in episode}))
    steps = [[x % 3 for x in episode[1:]] for episode in observations]
    terminated = [ends and episode[-1] % 2 == 1 for episode in observations]
    abstraction = decode(Episodes.from_arrays(observations, steps, steps, terminated), n_states)
    assert abstraction.n_states == (n_states or abstraction.n_states)
    np.testing.assert_allclose(abstraction.transition.sum(axis=2), 1)
    np.testing.assert_allclose(abstraction.predict_proba(range(9)).sum(axis=1), 1)
    assert 0 <= abstraction.expected_error < 1
    assert abstraction.verdict.outcome == "too little data" or abstraction.verdict.by_outcomes
