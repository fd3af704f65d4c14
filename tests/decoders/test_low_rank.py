import gymnasium as gym
import numpy as np
import pytest

import bmdp_gym
from bmdp_gym.agents import LSVIUCB
from decoders import Episodes
from decoders.low_rank import learn_features


@pytest.fixture(scope="module")
def learned():
    env = gym.make("bmdp_gym/LowRank-v0", n_contexts=50, rank=4, horizon=5, instance_seed=1)
    data = bmdp_gym.simulate(env, 3000).episodes
    return env, data, learn_features(data, 4)


def test_the_factors_predict_better_than_the_counts(learned):
    env, data, features = learned
    counts = np.zeros((50, 4, 50))
    source, target = data.before_and_after(data.observations)
    np.add.at(counts, (source, data.actions, target), 1)
    truth = env.unwrapped.model.transition
    raw_error = abs(counts / counts.sum(axis=2, keepdims=True) - truth).mean()
    assert abs(features.phi @ features.mu - truth).mean() < 0.45 * raw_error


def test_they_serve_an_agent_as_well_as_the_true_ones(learned):
    env, _, features = learned
    model = env.unwrapped.model
    policy = LSVIUCB(features).learn(env, episodes=800).policy
    assert model.policy_value(policy, 5) > model.optimal_value(5) - 0.02


def test_words_and_pairs_never_seen():
    data = Episodes.from_arrays([["a", "b"] * 50 + ["a"]], [["go"] * 100])
    features = learn_features(data, 2)
    assert abs(features("a", "go") - features("b", "go")).min() > 0.95
    np.testing.assert_allclose([features("c", "go"), features("a", "stop")], 0.5, atol=1e-3)


@pytest.mark.parametrize(
    ("observations", "rank", "message"),
    [([0, 1, 0], 0, "whole number"), ([0, 1, 0], 3, "more than the 2"), ([0, 1, 2], 1, "repeats")],
)
def test_bad_input(observations, rank, message):
    with pytest.raises(ValueError, match=message):
        learn_features(Episodes.from_arrays([observations]), rank)
