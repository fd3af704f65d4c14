import dataclasses
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmdp_gym
import decoders
from bmdp_gym import simulate, theory
from bmdp_gym.cli import main
from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.corruption.adversaries import ADVERSARIES
from bmdp_gym.corruption.adversaries.likelihood import Likelihood
from bmdp_gym.corruption.adversaries.scene import Scene
from bmdp_gym.envs import BlockEnv
from bmdp_gym.recording.storage import read_rollouts
from bmdp_gym.theory.contexts import decoding_error, without_rewards

TWO = BlockEnv("TwoState", 100, epsilon=0.35)
FIVE = BlockEnv("Random", 100, n_states=5, n_actions=2, n_contexts=100)
CLEAN = simulate(TWO, 30)
SMALL = simulate(BlockEnv("TwoState", 20, n_contexts=10), 5)
every_attack = pytest.mark.parametrize("attack", ADVERSARIES)


def attacked(env, attack, budget):
    clean = simulate(env, 30)
    unpaid = dataclasses.replace(clean, rewards=0 * clean.rewards)
    return corrupt_rollouts(unpaid, attack=attack, budget=budget)


def two_phase_error(env, rollouts):
    abstraction = decoders.decode(without_rewards(rollouts), env.model.n_states, method="two-phase")
    return decoding_error(env.model, abstraction)


@given(
    attack=st.sampled_from(list(ADVERSARIES)),
    percent=st.sampled_from([0, 1, 7, 29, 60, 100]),
    n_states=st.integers(2, 5),
    n_actions=st.integers(1, 3),
    per_state=st.integers(1, 3),
    horizon=st.sampled_from([1, 2, 9]),
    seed=st.integers(0, 99),
)
@pytest.mark.parametrize("zipf", [0, 1])
def test_the_budget_holds_and_the_marks_are_exact(
    zipf, attack, percent, n_states, n_actions, per_state, horizon, seed
):
    sizes = {"n_states": n_states, "n_actions": n_actions, "n_contexts": n_states * per_state}
    clean = simulate(BlockEnv("Random", horizon, **sizes, zipf=zipf), 12, seed=seed)
    before = clean.observations.copy()
    noisy = corrupt_rollouts(clean, attack=attack, budget=percent / 100, seed=seed)
    changed = noisy.observations != before
    assert changed.sum() <= Fraction(percent, 100) * len(before)
    assert (noisy.touched.observations == changed).all() and (clean.observations == before).all()
    assert (noisy.touched.episodes == changed.reshape(12, -1).any(axis=1)).all()
    assert (noisy.actions == clean.actions).all() and (noisy.rewards == clean.rewards).all()
    assert not noisy.touched.actions.any() and set(noisy.observations) <= set(before)


@every_attack
def test_the_seed_fixes_the_attack(attack):
    first, again, other = (
        corrupt_rollouts(SMALL, attack=attack, budget=0.25, seed=seed).observations
        for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize(
    ("env", "attack", "budget"),
    [
        *(
            (env, attack, 0.05)
            for env in (TWO, FIVE)
            for attack in ADVERSARIES
            if "epi" not in attack
        ),
        (TWO, "decoy-episodes", 0.45),
        (FIVE, "decoy-episodes", 0.45),
    ],
)
def test_an_attack_does_what_blind_corruption_of_its_size_cannot(env, attack, budget):
    rollouts = attacked(env, attack, budget)
    assert rollouts.touched.observations.mean() > 0.9 * budget
    rates = {"episodes": budget, "contexts": 1} if "episodes" in attack else {"contexts": budget}
    blind = two_phase_error(env, corrupt_rollouts(simulate(env, 30), **rates))
    assert two_phase_error(env, rollouts) > blind + 0.1


@pytest.mark.parametrize("attack", ["rewire", "greedy"])
def test_targeted_attacks_fool_even_the_oracle(attack):
    assert theory.oracle_error(TWO.model, without_rewards(attacked(TWO, attack, 0.03))) >= 0.08


@pytest.mark.parametrize("attack", ["rewire", "greedy"])
def test_a_large_budget_is_not_wasted_on_renaming_the_states(attack):
    assert two_phase_error(TWO, attacked(TWO, attack, 1)) > 0.35


def test_rewiring_leaves_no_trace_in_the_visits():
    noisy = corrupt_rollouts(CLEAN, attack="rewire", budget=0.1)
    assert (np.bincount(noisy.observations) == np.bincount(CLEAN.observations)).all()


@pytest.mark.parametrize("attack", ["decoy-block", "hubs"])
def test_a_few_contexts_capture_the_spectrum(attack):
    noisy = corrupt_rollouts(CLEAN, attack=attack, budget=0.05)
    planted = np.unique(noisy.observations[noisy.touched.observations])
    left, _, right = np.linalg.svd(decoders.count(noisy.episodes).matrix(0).toarray())
    weight = max((vector[planted] ** 2).sum() for vector in (left[:, 0], right[0]))
    assert len(planted) == 2 and weight > 0.5


def test_decoy_episodes_are_a_block_mdp_of_their_own():
    noisy = corrupt_rollouts(CLEAN, attack="decoy-episodes", budget=0.5)
    chosen = noisy.touched.episodes
    assert chosen.sum() == 15
    observations, actions = (x.reshape(30, -1)[chosen] for x in (noisy.observations, noisy.actions))
    decoy = decoders.decode(
        decoders.Episodes.from_arrays(observations, actions), 2, method="two-phase"
    )
    assert decoy.transition.max(axis=2).min() > 0.99
    assert decoding_error(TWO.model, decoy) > 0.45


@every_attack
def test_terminal_observations_stay_where_they_are(attack):
    env = BlockEnv("GridWorld", 30)
    clean = simulate(env, 100)
    noisy = corrupt_rollouts(clean, attack=attack, budget=0.05)
    ending = env.model.terminal[env.model.decoding]
    assert clean.terminated.any() and noisy.touched.observations.any()
    assert (ending[noisy.observations] == ending[clean.observations]).all()


@every_attack
def test_observations_of_any_form_are_attacked_alike(attack):
    def dressed(ids):
        return {"room": np.array([f"r{x}" for x in ids], dtype=object), "at": ids[:, None] / 2}

    plain, rich = (
        corrupt_rollouts(rollouts, attack=attack, budget=0.25).observations
        for rollouts in (
            SMALL,
            dataclasses.replace(SMALL, observations=dressed(SMALL.observations)),
        )
    )
    assert all((rich[key] == dressed(plain)[key]).all() for key in rich)


def test_scores_match_a_sum_over_steps():
    scene = Scene.of(SMALL)
    path = scene.states[scene.contexts]
    fitted = Likelihood.fit(scene, path)
    expected = np.zeros((10, 2))
    for row in scene.steps:
        expected[scene.contexts[row]] += fitted.table[:2, fitted.events[row], path[row + 1]]
        expected[scene.contexts[row + 1]] += fitted.table[path[row], fitted.events[row], :2]
    assert np.allclose(fitted.of_contexts(scene.contexts, 10), expected)


def test_an_attack_sees_through_earlier_corruption_and_adds_to_its_marks():
    noisy = corrupt_rollouts(CLEAN, contexts=0.6)
    assert (Scene.of(noisy).states == TWO.model.decoding).all()
    twice = corrupt_rollouts(noisy, attack="hubs", budget=0.1)
    changed = twice.observations != noisy.observations
    assert (twice.touched.observations == noisy.touched.observations | changed).all()


def test_without_true_states_an_attack_aims_at_decoded_ones():
    with pytest.warns(UserWarning, match="true states are unknown"):
        blind = dataclasses.replace(CLEAN, latent_states=None, emission=None)
        noisy = corrupt_rollouts(blind, attack="rewire", budget=0.06)
    assert two_phase_error(TWO, noisy) > 0.08


@pytest.mark.parametrize(
    ("rollouts", "message"),
    [
        (simulate(BlockEnv("TwoState", 9, emission="gaussian"), 2), "contexts that recur"),
        (dataclasses.replace(SMALL, actions=SMALL.actions / 3), "needs discrete actions"),
        (simulate(BlockEnv("Random", 50, n_states=1), 2), "two states"),
        (simulate(gym.make("CartPole-v1"), 2), "contexts that recur"),
    ],
)
def test_data_that_cannot_be_attacked_is_refused(rollouts, message):
    with pytest.raises(ValueError, match=message):
        corrupt_rollouts(rollouts, attack="hubs", budget=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"attack": "hub", "budget": 0.1}, "one of rewire, decoy-block"),
        ({"attack": "hubs"}, "needs a budget"),
        ({"budget": 0.1}, "needs an attack"),
        ({"attack": "hubs", "budget": 5}, "from 0 to 1"),
        ({"attack": "hubs", "budget": 0.1, "episodes": 0.5}, "no rates"),
        ({"attack": "hubs", "budget": 10**400}, "from 0 to 1"),
        ({"rewards": -1}, "corrupted rewards"),
    ],
)
def test_bad_settings_are_refused_before_the_source_is_read(settings, message):
    with pytest.raises(ValueError, match=message):
        bmdp_gym.corrupt("missing-v0", "new-v0", **settings)


def test_the_command_stores_an_attack_with_its_marks(capsys):
    source = bmdp_gym.record(gym.make("bmdp_gym/TwoState-v0", n_contexts=10), "a-v0", episodes=4)
    assert main(["corrupt", "a-v0", "b-v0", "--attack", "hubs", "--budget", "0.1"]) == 0
    assert "40 observations and 0 actions are corrupted, in 4 episodes" in capsys.readouterr().out
    stored = read_rollouts("b-v0")
    expected = corrupt_rollouts(read_rollouts(source), attack="hubs", budget=0.1)
    assert (stored.observations == expected.observations).all()
    assert all(map(np.array_equal, stored.touched, expected.touched))
    again = bmdp_gym.corrupt("b-v0", "c-v0", rewards=0.25)
    attack, rewards = again.storage.metadata["bmdp_gym"]["corruptions"]
    assert (attack["attack"], attack["budget"], rewards["touched_rewards"]) == ("hubs", 0.1, 100)
    paid = read_rollouts(again)
    assert (paid.touched.rewards == (paid.rewards != stored.rewards)).all()
