"""What no action moves and no reward follows must stay out of the states, and the rest stay in."""

import numpy as np
import pytest
from scipy.signal import lfilter

import bmdp_gym
from decoders import Episodes, decode, misclassification
from decoders.data.log import Log
from decoders.data.vectors import Layout
from decoders.methods.vectors.behaviour import Behaviour
from decoders.methods.vectors.cells import Cells
from decoders.methods.vectors.chains import Chains
from decoders.methods.vectors.decoder import sampled_features
from decoders.methods.vectors.objective import Score, best_of
from decoders.methods.vectors.proposals import controlled_views
from decoders.methods.vectors.screening import relevant_coordinates
from tests.decoders.methods.vectors.test_rich_decoding import error_on_new_data, make, unpaid
from tests.decoders.worlds import chains_of, without_last


def test_a_cart_is_found_among_its_copies():
    env = make("PeriodicCart", distractors=1, noise=0.1, shuffle=True)
    found = decode(unpaid(env, 10), verdict=False)
    assert (found.n_states, error_on_new_data(found, env)) == (40, 0)


@pytest.mark.parametrize(("name", "noise"), [("MultiMaze", 0), ("PeriodicCart", 0.2)])
def test_screening_keeps_one_whole_board(name, noise):
    env = make(name, distractors=2, noise=noise, horizon=5_000)
    rollouts = bmdp_gym.simulate(env, 1)
    pixels, n_actions = rollouts.observations.reshape(5_001, -1), env.action_space.n
    chains = chains_of(rollouts.episodes, n_actions)
    found = relevant_coordinates(pixels, chains, np.full((1, n_actions), 1 / n_actions, "f"))
    lit = np.eye(env.unwrapped.model.n_states)[rollouts.latent_states].T @ (pixels - pixels.mean(0))
    assert sorted(lit.argmax(axis=1)) == list(np.flatnonzero(found))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "fewest"), [("MultiMaze", 30), ("PeriodicCart", 25)])
def test_screening_a_short_log_keeps_much_of_one_board_and_little_else(name, fewest, seed):
    env = make(name, horizon=1_250)
    rollouts = bmdp_gym.simulate(env, 1, seed=seed)
    pixels, n_actions = rollouts.observations.reshape(1_251, -1), env.action_space.n
    chains = chains_of(rollouts.episodes, n_actions)
    varying = pixels[:, pixels.any(axis=0)]
    found = relevant_coordinates(varying, chains, np.full((1, n_actions), 1 / n_actions, "f"))
    assert fewest <= found.sum() <= 2 * env.unwrapped.model.n_states


@pytest.mark.parametrize(("epsilon", "looks"), [(0.05, 0), (0.2, 1)])
def test_a_nearly_fixed_policy_or_one_that_looks_at_a_distractor_lets_none_in(epsilon, looks):
    env = make(emission="gaussian", distractors=6, distractor_kind="flipping")
    rng = np.random.default_rng(0)

    def policy(observation):
        usual = (observation[:5].argmax() + looks * int(observation[5])) % 3
        return rng.integers(3) if rng.random() < epsilon else usual

    found = decode(unpaid(env, 100, policy=policy), verdict=False)
    assert (found.n_states, error_on_new_data(found, env)) == (5, 0)


def test_sticky_states_stay_apart():
    env = make(n_states=12, stay=0.9, emission="gaussian")
    found = decode(unpaid(env), verdict=False)
    assert (found.n_states, error_on_new_data(found, env)) == (12, 0)


def test_vectors_that_repeat_lose_their_slow_distractors_too():
    env = make(emission="bernoulli", dimension=7, distractors=2, distractor_kind="flipping")
    log = unpaid(env, 60)
    assert decode(log, method="counts", verdict=False).n_states > 10
    found = decode(log, verdict=False)
    assert (found.n_states, error_on_new_data(found, env)) == (5, 0)


def test_states_under_a_tint_form_clouds_in_the_view_of_jumps():
    rng = np.random.default_rng(0)
    action = rng.integers(6, size=3_000)  # four actions do nothing
    ring = np.r_[0, np.cumsum((action == 0) * 1 - (action == 1))] % 20
    tint = lfilter([10], [1, -0.95], rng.normal(size=(3_001, 3)), axis=0)
    pictures = rng.choice([0, 100, 255], (20, 30, 3), p=[0.9, 0.05, 0.05])[ring]
    log = Episodes.from_arrays(
        [(pictures + tint[:, None]).clip(0, 255).round().astype("u1")], [action]
    )
    features = sampled_features(Layout.of(log.observations), log.observations, Log(log), rng)
    view = next(view for view in controlled_views(features) if view.name == "jumps")
    cells = Cells.of(view.points, 60, rng)
    assert misclassification(ring[features.rows], cells.clouds()[cells.labels]) < 0.03


def ring_beside_a_slow_bit(policy, n_steps=6_000):
    rng = np.random.default_rng(0)
    bit = np.cumsum(rng.random(n_steps + 1) < 0.05) % 2
    action = (rng.random(n_steps) < policy(bit[:-1])).astype(int)
    ring = np.r_[0, np.cumsum(action)] % 4
    runs = Chains.split(Log(Episodes.from_arrays([ring], [action])), n_steps, rng)
    rows = np.concatenate([part.rows for part in runs])
    behaviour = Behaviour.estimate(2 * bit[rows, None].astype("f") - 1, *runs)
    return ring[rows], bit[rows], runs, behaviour


def test_the_objective_counts_control_and_nothing_else():
    ring, bit, runs, behaviour = ring_beside_a_slow_bit(lambda bit: 0.5)
    slow, both, true = (Score.of(x, *runs, behaviour) for x in (bit, 2 * ring + bit, ring))
    assert behaviour.is_blind and abs(slow.control.mean()) < 0.01 < slow.prediction.mean()
    assert true.prediction.mean() == pytest.approx(np.log(4), abs=0.01)
    assert true.control.mean() > np.log(2)
    assert best_of([slow, both, true]) == 2
    assert best_of([true, slow, both]) == 0
    assert best_of([s._replace(control=0 * s.control) for s in (true, slow, both)]) == 2


def test_a_smaller_partition_wins_a_tie_only_if_it_misses_no_state():
    ring, bit, runs, behaviour = ring_beside_a_slow_bit(lambda bit: 0.5)
    stray = np.where(np.random.default_rng(0).random(len(ring)) < 0.05, (ring + 1) % 4, ring)
    both, true, noisy, merged = (
        Score.of(x, *runs, behaviour)._replace(control=np.ones(100))
        for x in (2 * ring + bit, ring, stray, ring // 2)
    )
    assert [each.misses(both) for each in (true, noisy, merged)] == [False, False, True]
    assert best_of([both, merged]) == 0 and best_of([merged, both]) == 1
    assert best_of([both, noisy]) == 1


def test_the_behaviour_policy_is_estimated():
    _, bit, runs, behaviour = ring_beside_a_slow_bit(lambda bit: 0.1 + 0.6 * bit)
    assert np.abs(behaviour.training[:, 1] - 0.1 - 0.6 * bit[runs[0].steps]).mean() < 0.02
    assert Score.of(bit, *runs, behaviour).control.mean() < 0.01


@pytest.mark.parametrize(
    "keywords",
    [
        {"emission": "hadamard", "distractors": 27, "distractor_kind": "loud"},
        {"emission": "bernoulli", "dimension": 30},
        {"name": "GridWorld", "size": 3, "emission": "image", "image_size": 12, "horizon": 20},
    ],
    ids=["loud", "bits", "images"],
)
def test_a_state_that_the_log_lacks_is_unseen(keywords):
    env = make(**keywords)
    rollouts, fresh = (
        bmdp_gym.simulate(env, 5_000 // env.unwrapped.horizon, seed=s) for s in (0, 1)
    )
    log, kept = rollouts.episodes, rollouts.latent_states != 2
    steps = np.logical_and(*log.before_and_after(kept))
    pairs = np.stack(log.before_and_after(log.observations), axis=1)[steps]
    found = decode(Episodes.from_arrays(pairs, log.actions[steps, None]), verdict=False)
    flags = found.unseen(fresh.observations)
    assert flags[fresh.latent_states == 2].mean() >= 0.95
    assert flags[fresh.latent_states != 2].mean() <= 0.02


def test_every_state_that_is_reported_is_used():
    log = unpaid(make(emission="gaussian"), 10)
    found = decode(log, 24, verdict=False)
    assert len(set(found.predict(log.observations))) == found.n_states == 24


def test_unlogged_ends_take_no_state():
    found = decode(without_last(unpaid(make(emission="gaussian", horizon=3), 1_500), True))
    assert (found.method, found.n_states, found.terminal.sum()) == ("rich", 5, 0)
    assert (found.termination * found.pair_counts).sum() == pytest.approx(1_500)
