import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmdp_gym
import decoders
from bmdp_gym.agents import LSVIUCB, StateFeatures
from bmdp_gym.agents.online.features import Featurizer
from bmdp_gym.agents.online.lsvi_ucb import Estimate, FittedStep
from bmdp_gym.agents.online.regression import StepRegression


@given(st.integers(0, 10**6))
def test_sufficient_statistics_equal_a_fit_to_the_whole_history(seed):
    rng = np.random.default_rng(seed)
    phi = rng.normal(size=(6, 2, 8)) * (rng.random((6, 1, 8)) < 0.4)  # coordinates appear late
    featurizer = Featurizer(lambda x, a: phi[x, a], range(2), remember=True)
    regression = StepRegression(2, ridge=0.5, max_columns=8)
    x, a, y = rng.integers([5, 2, 4], size=(30, 3)).T  # context 5 is never met; y = 3 is the end
    rewards, next_values = rng.random(30), rng.random(3)
    for context, action, reward, following in zip(x, a, rewards, y.tolist(), strict=True):
        row = regression.row_of(featurizer(context))
        regression.add(row, action, reward, None if following == 3 else following)
    theta, noise = regression.fit(next_values)
    estimate = Estimate(theta, 0.3, 0.2)

    design, targets = phi[x, a], rewards + np.append(next_values, 0)[y]
    inverse = np.linalg.inv(design.T @ design + 0.5 * np.eye(8))
    direct = inverse @ design.T @ targets
    widths = np.einsum("xai,ij,xaj->xa", phi, inverse, phi)
    q = phi @ direct + 0.3 * np.sqrt(widths) + 0.2 * widths
    assert noise**2 * 30 == pytest.approx(targets @ (targets - design @ direct))
    fitted = FittedStep(regression.columns, regression.inverse, 0.5, estimate)
    np.testing.assert_allclose([fitted.q(featurizer(c)) for c in range(6)], q, atol=1e-9)
    rows = [regression.row_of(featurizer(context)) for context in x]
    choices, values = regression.greedy(estimate, 0.1, 1.0)
    np.testing.assert_allclose(values[rows], np.clip(q[x].max(axis=1), 0.1, 1))
    np.testing.assert_allclose(q[x, choices[rows]], q[x].max(axis=1))


@pytest.mark.parametrize("scale", [1, 1000])
def test_regret_on_a_low_rank_model_is_sublinear(scale):
    env = bmdp_gym.RecordRegret(gym.make("bmdp_gym/LowRank-v0", horizon=5))
    model = env.unwrapped.model
    policy = LSVIUCB(lambda x, a: scale * model.phi[x, a]).learn(env, episodes=1000).policy
    assert model.policy_value(policy, 5) > model.optimal_value(5) - 0.01
    assert sum(env.regrets) < 10**0.6 * sum(env.regrets[:100])


def test_hard_and_soft_states_of_an_abstraction():
    env = gym.make("bmdp_gym/TwoState-v0", horizon=4, n_contexts=20)
    model, data = env.unwrapped.model, bmdp_gym.simulate(env, 1000).episodes
    abstraction = decoders.decode(data, 2, method="spectral")
    soft = StateFeatures(abstraction, env.action_space, soft=True)
    np.testing.assert_allclose(soft(99, 1), [0, 0.5, 0, 0, 0.5, 0])  # a context never seen
    for features in abstraction, soft:
        policy = LSVIUCB(features).learn(env, episodes=300).policy
        assert model.policy_value(policy, 4) == pytest.approx(model.optimal_value(4))


def test_observations_that_never_repeat():
    env = gym.make("bmdp_gym/TwoState-v0", horizon=3, emission="gaussian", noise=0.05)
    policy = LSVIUCB(lambda x, a: np.outer(x, np.eye(3)[a]).ravel()).learn(env, episodes=400).policy
    assert [policy(code, step) for step in (0, 1) for code in np.eye(2)] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda x, a: np.eye(2), r"one vector, but gave the shape \(2, 2\)"),
        (lambda x, a: 1.0, r"the shape \(\)"),
        (lambda x, a: [], r"the shape \(0,\)"),
        (lambda x, a: np.ones(2 + a), "of length 2, as before"),
        (lambda x, a: [np.inf], "finite"),
        (lambda x, a: np.ones(5000), "more than the limit"),
        (StateFeatures(gym.spaces.Discrete(100), gym.spaces.Discrete(2)), "for 2 actions, not 3"),
        (np.ones((100, 3, 2)), "must be a function"),
    ],
)
def test_bad_features(features, message):
    with pytest.raises(ValueError, match=message):
        LSVIUCB(features).learn(gym.make("bmdp_gym/TwoState-v0"), episodes=2)
