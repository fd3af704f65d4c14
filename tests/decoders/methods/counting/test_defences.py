import numpy as np
import pytest

from decoders import decode
from tests.decoders.worlds import dirichlet, roll_out, two_state


def scrambled(n_corrupted, seed=0):
    """The first episodes have random observations."""
    world = roll_out(two_state(0.35), 50, 30, 100, seed=seed)
    world.observations[:n_corrupted] = np.random.default_rng(seed).integers(
        100, size=(n_corrupted, 101)
    )
    return world


@pytest.mark.parametrize("n_corrupted", [1, 10, 21])
def test_corrupted_episodes_are_named_and_left_out_of_the_model(n_corrupted):
    world = scrambled(n_corrupted)
    abstraction = decode(world.episodes(), 2)
    assert abstraction.distrusted_episodes.tolist() == list(range(n_corrupted))
    assert world.error(abstraction) <= 0.03
    assert abstraction.transition[0, 0, 1] == pytest.approx(0.85, abs=0.06)
    assert abstraction.verdict.helps


def test_states_that_only_a_few_sound_episodes_show_are_found_and_counted():
    world = roll_out(dirichlet(4, seed=1), 100, 160, 100)
    world.observations[50:] = np.random.default_rng(0).integers(400, size=(110, 101))
    abstraction = decode(world.episodes(), verdict=False)
    assert abstraction.n_states == 4
    assert world.error(abstraction) <= 0.05
    assert abstraction.distrusted_episodes.tolist() == list(range(50, 160))


def test_the_plain_decoder_judges_no_episodes():
    abstraction = decode(scrambled(10).episodes(), 2, robust=False)
    assert abstraction.episode_reliability is None
    assert abstraction.transition[0, 0, 1] < 0.78


def test_clean_data_is_decoded_as_without_defences():
    episodes = scrambled(0).episodes()
    robust, plain = (decode(episodes, 2, robust=flag) for flag in (True, False))
    assert np.array_equal(robust.transition, plain.transition)
    assert robust.episode_reliability.min() > 0.99


def test_a_sharper_decoy_loses_to_the_majority():
    world, decoy = scrambled(0), roll_out(two_state(0.5), 50, 12, 100, seed=7)
    world.observations[:12], world.actions[:12] = decoy.observations, decoy.actions
    abstraction = decode(world.episodes(), 2)
    assert world.error(abstraction) <= 0.01
    assert abstraction.distrusted_episodes.tolist() == list(range(12))


def test_a_dense_block_does_not_capture_a_state():
    world = scrambled(0)
    world.observations[:, :20] = np.random.default_rng(0).integers(6, size=(30, 20))
    assert world.error(decode(world.episodes(), 2, robust=False)) > 0.3
    assert world.error(decode(world.episodes(), 2)) <= 0.06


def test_episodes_with_wrong_rewards_are_named_and_left_out_of_the_rewards():
    world = scrambled(0)
    rewards = world.states[:, :-1].astype(float)
    rewards[:6] = np.random.default_rng(0).integers(2, size=(6, 100))
    abstraction = decode(world.episodes(rewards), 2)
    assert abstraction.distrusted_episodes.tolist() == list(range(6))
    assert sorted(abstraction.reward[:, 0]) == pytest.approx([0, 1], abs=1e-3)


@pytest.mark.parametrize("steps_at_once", [1, 250, 2_950])
def test_episodes_are_judged_alike_in_runs_of_any_length(steps_at_once, monkeypatch):
    world = scrambled(5)
    rewards = world.states[:, :-1].astype(float)
    rewards[-3:] = 1 - rewards[-3:]
    episodes = world.episodes(rewards)
    whole = decode(episodes, 2)
    monkeypatch.setattr("decoders.methods.counting.steps.STEPS_AT_ONCE", steps_at_once)
    assert np.array_equal(decode(episodes, 2).episode_reliability, whole.episode_reliability)
    assert whole.distrusted_episodes.tolist() == [0, 1, 2, 3, 4, 27, 28, 29]
