"""`BinaryTree`, `LowRank` and `LQR`."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_are

import bmdp_gym


def test_one_path_of_the_tree_pays():
    env, paid = gym.make("bmdp_gym/BinaryTree-v0", horizon=3, leaf=5), {}
    for path in itertools.product((0, 1), repeat=3):
        env.reset(seed=0)
        steps = [env.step(action) for action in path]
        assert [step[2] for step in steps] == [False, False, True]
        paid[path] = sum(step[1] for step in steps)
    assert paid == dict.fromkeys(paid, 0) | {(1, 0, 1): 1}


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_every_backup_of_a_low_rank_model_is_linear_in_the_features(seed, rank):
    env = gym.make("bmdp_gym/LowRank-v0", n_contexts=20, rank=rank, instance_seed=seed)
    model, values = env.unwrapped.model, np.random.default_rng(seed).normal(size=20)
    phi = np.array([model.features(x, a) for x in range(20) for a in range(4)])
    backup = (model.reward + model.transition @ values).ravel()
    assert phi.shape == (80, rank) and phi.min() >= 0
    np.testing.assert_allclose(phi.sum(axis=1), 1)
    np.testing.assert_allclose(phi @ np.linalg.lstsq(phi, backup)[0], backup, atol=1e-10)


def test_one_hot_features_make_a_block_mdp():
    model = gym.make("bmdp_gym/LowRank-v0", one_hot=True).unwrapped.model
    assert set(model.phi.ravel()) == {0, 1}
    assert np.all(np.count_nonzero(model.mu, axis=0) == 1)
    assert len(np.unique(model.transition, axis=0)) <= 5


def test_a_scalar_regulator_by_hand():
    keywords = {"dynamics": [[1]], "control": [[1]], "noise": 2, "horizon": 2}
    model = gym.make("bmdp_gym/LQR-v0", **keywords).unwrapped.model
    # The last step costs s². Before it, s² + a² + (s + a)² + 4 is least at a = −s/2.
    np.testing.assert_allclose(model.optimal_gains(2).ravel(), [-0.5, 0])
    assert model.optimal_value(2) == pytest.approx(-1.5 - 4)


def test_a_long_horizon_gives_the_stationary_riccati_solution():
    model = gym.make("bmdp_gym/LQR-v0", dimension=3, action_cost=0.5).unwrapped.model
    a, b = model.dynamics, model.control
    cost = solve_discrete_are(a, b, np.eye(3), 0.5 * np.eye(3))
    gains = -np.linalg.solve(0.5 * np.eye(3) + b.T @ cost @ b, b.T @ cost @ a)
    np.testing.assert_allclose(model.optimal_gains(200)[0], gains, atol=1e-8)


def test_the_regulator_earns_its_exact_value():
    env = gym.make("bmdp_gym/LQR-v0", horizon=4, noise=0.5)
    model = env.unwrapped.model
    gains = model.optimal_gains(4)
    returns = bmdp_gym.simulate(env, 1000, policy=lambda s, step: gains[step] @ s).returns
    assert returns.mean() == pytest.approx(
        model.optimal_value(4), abs=4 * returns.std() / 1000**0.5
    )
    assert model.optimal_value(4) > model.policy_value(1.1 * gains, 4)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("BinaryTree", {"horizon": 40}, "at most 11"),
        ("BinaryTree", {"leaf": 64}, "at most 63"),
        ("LowRank", {"rank": 101}, "at most 100"),
        ("LowRank", {"n_contexts": 10**6}, "too many"),
        ("LQR", {"dynamics": [[1]]}, "both"),
        ("LQR", {"dynamics": [[1]], "control": [[1], [1]]}, "dynamics must have shape"),
        ("LQR", {"state_cost": -1}, "semidefinite"),
    ],
)
def test_bad_keywords(name, keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make(f"bmdp_gym/{name}-v0", **keywords)
