"""Each environment against its definition."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.linalg import hadamard

import bmdp_gym
from bmdp_gym.support.pictures import COLOURS, CURRENT, TERMINAL, WALL


def make(name, **keywords):
    return gym.make(f"bmdp_gym/{name}-v0", **keywords)


def model_of(name, **keywords):
    return make(name, **keywords).unwrapped.model


def test_two_state():
    model = model_of("TwoState", epsilon=0.2)
    np.testing.assert_allclose(model.transition[0, :, 1], [0.7, 0.3, 0.5])
    np.testing.assert_allclose(model.transition[1, :, 0], [0.7, 0.3, 0.5])
    np.testing.assert_allclose(model.emission_probability, np.full(100, 1 / 50))
    assert model.optimal_q(5)[0].argmax(axis=1).tolist() == [0, 1]
    assert model.optimal_value(10) == pytest.approx(0.5 + 9 * 0.7)


def test_ids_say_nothing_about_states():
    states = model_of("TwoState", n_contexts=10_000).decoding
    assert states[:5000].mean() == pytest.approx(0.5, abs=0.03)
    assert np.mean(states[1:] == states[:-1]) == pytest.approx(0.5, abs=0.03)


def test_the_instance_seed_alone_fixes_the_model():
    first, other = model_of("Random", instance_seed=1), model_of("Random", instance_seed=2)
    assert (first.decoding == model_of("Random", instance_seed=1).decoding).all()
    assert (
        first.transition == model_of("Random", instance_seed=1, emission="image").transition
    ).all()
    assert (first.decoding != other.decoding).any() and (first.transition != other.transition).any()


def fingerprint(model):
    tables = [model.transition, model.reward] + ([model.decoding] if model.has_contexts else [])
    return sum(np.sin(np.arange(table.size)) @ table.ravel() for table in tables)


def test_released_ids_keep_their_models():
    """A stored dataset holds only keywords, so a changed model needs a new version of its id."""
    released = {
        "TwoState": 0.854051,
        "Random": 8.37375,
        "Custom": 1.51981,
        "RiverSwim": 17.43915,
        "GridWorld": -94.693846,
        "Digits": -2.03809,
        "CombinationLock": 1.138584,
        "DiabolicalLock": 8.420658,
    }
    assert {name: fingerprint(model_of(name)) for name in released} == pytest.approx(
        released, abs=1e-6
    )


def test_random_options():
    model = model_of("Random", n_states=4, n_actions=2, n_contexts=403, eta=3, zipf=2)
    assert model.transition.shape == (4, 2, 4)
    assert model.transition.max() / model.transition.min() == pytest.approx(3)
    assert np.bincount(model.decoding).tolist() == [101, 101, 101, 100]
    largest = np.sort(model.emission_probability[model.decoding == 0])[::-1]
    np.testing.assert_allclose(largest[0] / largest[:3], [1, 4, 9])
    sizes = np.bincount(model_of("Random", n_contexts=1000, sizes="uneven").decoding)
    assert sizes.max() > 1.5 * sizes.min() > 0


def test_river_swim():
    model = model_of("RiverSwim", n_states=3)
    assert model.transition[:, 0].tolist() == [[1, 0, 0], [1, 0, 0], [0, 1, 0]]
    swimming = [[0.4, 0.6, 0], [0.05, 0.6, 0.35], [0, 0.4, 0.6]]
    np.testing.assert_allclose(model.transition[:, 1], swimming)
    assert model.policy_value([0, 0, 0], 10) == pytest.approx(0.05)
    assert model.policy_value([1, 1, 1], 3) == pytest.approx(0.6 * 0.35)


def test_a_maze_is_walked_around_its_wall_and_drawn():
    env = make("GridWorld", grid=["S#G", "..."], slip=0, render_mode="rgb_array")
    assert [env.unwrapped.model.optimal_value(steps) for steps in (3, 4, 9)] == [0, 1, 1]
    env.reset(seed=0)
    assert env.render()[24, 24::48].tolist() == COLOURS[[CURRENT, WALL, TERMINAL]].tolist()
    outcomes = [env.step(action)[1:3] for action in (1, 0, 2, 1, 1, 0)]
    assert outcomes == [(0, False)] * 5 + [(1, True)]
    assert env.render()[24, 120].tolist() == COLOURS[CURRENT].tolist()


def test_slipping_takes_a_random_action():
    model = model_of("GridWorld", size=3, slip=0.2)
    np.testing.assert_allclose(model.transition[4, 1, [1, 5, 7, 3]], [0.05, 0.85, 0.05, 0.05])


def test_combination_lock():
    model = model_of("CombinationLock", horizon=4, alpha=0.1)
    assert model.optimal_value(4) == pytest.approx(0.5)
    assert model.policy_value(None, 4) == pytest.approx(0.5**5)
    for state in (3, 4):
        (key,) = np.flatnonzero(np.isclose(model.transition[state, :, state + 3], 0.9))
        assert model.transition[state, (key + 1) % 4, state + 3] == pytest.approx(0.1)
        assert model.transition[state, [(key + 2) % 4, (key + 3) % 4], 8].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("keywords", "mean", "deviation"), [({}, 0.5, 0.5), ({"emission": "gaussian"}, 0, 0.1)]
)
def test_combination_lock_observations(keywords, mean, deviation):
    rollouts = bmdp_gym.simulate(make("CombinationLock", horizon=6, **keywords), 500)
    letters, rest = np.split(rollouts.observations, [3], axis=1)
    assert (letters.argmax(axis=1) == rollouts.latent_states % 3).all()
    assert rest.shape[1] == 6
    assert (rest.mean(), rest.std()) == pytest.approx((mean, deviation), abs=0.01)


def test_diabolical_lock():
    model = model_of("DiabolicalLock", horizon=3)
    assert model.optimal_value(3) == pytest.approx(1)
    assert model.policy_value(None, 3) == pytest.approx(0.001 + 0.999 * 0.05)
    rollouts = bmdp_gym.simulate(make("DiabolicalLock", horizon=3), 100)
    assert set(rollouts.returns) == {0, 0.1}
    assert rollouts.terminated.all() and (rollouts.lengths == 3).all()


@pytest.mark.parametrize(("horizon", "bits", "size"), [(10, 0, 16), (25, 25, 64), (100, 0, 128)])
def test_diabolical_lock_observations(horizon, bits, size):
    rollouts = bmdp_gym.simulate(make("DiabolicalLock", horizon=horizon, distractors=bits), 50)
    unrotated = rollouts.observations @ hadamard(size) / size
    code, distractors, padding = np.split(unrotated, [horizon + 4, horizon + 4 + bits], axis=1)
    level, letter = np.divmod(rollouts.latent_states, 3)
    noise = code - np.hstack([np.eye(3)[letter], np.eye(horizon + 1)[level]])
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.1), abs=0.005)
    np.testing.assert_allclose(padding, 0, atol=1e-5)
    assert set(distractors.round(4).ravel()) == ({0, 1} if bits else set())


@pytest.mark.parametrize("name", ["CombinationLock", "DiabolicalLock"])
def test_locks_can_show_contexts_or_true_states(name):
    assert make(name, emission="contexts", n_contexts=500).observation_space.n == 500
    rollouts = bmdp_gym.simulate(make(name, emission="states"), 10)
    assert (rollouts.observations == rollouts.latent_states).all()


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("Random", {"n_states": 5, "n_contexts": 4}, r"more states \(5\) than contexts \(4\)"),
        ("Random", {"n_states": 10**6}, "too many"),
        ("Random", {"n_contexts": 10**12}, "at most"),
        ("Random", {"n_actions": True}, "whole number"),
        ("Random", {"eta": 0.5}, "at least 1"),
        ("TwoState", {"epsilon": 0.6}, "from 0 to 0.5"),
        ("TwoState", {"epsilon": float("nan")}, "from 0 to 0.5"),
        ("TwoState", {"epsilom": 0.1}, "no keyword 'epsilom'"),
        ("TwoState", {"horizon": 0}, "horizon"),
        ("TwoState", {"instance_seed": -1}, "instance_seed"),
        ("TwoState", {"emission": "sound"}, "one of contexts"),
        ("TwoState", {"noise": 0.1}, "does not apply to emission='contexts'"),
        ("DiabolicalLock", {"n_contexts": 100}, "does not apply to emission='hadamard'"),
        ("DiabolicalLock", {"horizon": 10**6}, "too many"),
        ("GridWorld", {"grid": ["S.", "G"]}, "same length"),
        ("GridWorld", {"grid": ["SX"]}, "holds 'X'"),
        ("GridWorld", {"grid": ["#G"]}, "no cell"),
        ("GridWorld", {"size": 3, "grid": ["SG"]}, "not both"),
    ],
)
def test_bad_keywords_are_refused(name, keywords, message):
    with pytest.raises(ValueError, match=message):
        make(name, **keywords)


@pytest.mark.parametrize("action", [-1, 3, 0.5, "0", None])
def test_bad_actions_are_refused(action):
    env = make("TwoState").unwrapped
    env.reset(seed=0)
    with pytest.raises(ValueError, match="from 0 to 2"):
        env.step(action)
