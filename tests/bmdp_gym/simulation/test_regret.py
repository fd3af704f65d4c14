import gymnasium as gym
import numpy as np
import pytest

import bmdp_gym


@pytest.mark.parametrize("name", ["Random", "GridWorld"])
def test_its_mean_is_the_exact_regret(name):
    env = bmdp_gym.RecordRegret(gym.make(f"bmdp_gym/{name}-v0", horizon=10))
    model = env.unwrapped.model
    bmdp_gym.simulate(env, 500)
    exact = model.optimal_value(10) - model.policy_value(None, 10)
    assert np.mean(env.regrets) == pytest.approx(exact, abs=4 * np.std(env.regrets) / 500**0.5)
    best = model.optimal_q(10).argmax(axis=2)[:, model.decoding]
    bmdp_gym.simulate(env, 5, policy=lambda x, step: best[step, x])
    assert env.regrets[500:] == [0] * 5


def test_it_needs_a_model():
    with pytest.raises(ValueError, match="exact model"):
        bmdp_gym.RecordRegret(gym.make("FrozenLake-v1"))


@pytest.mark.parametrize(("limit", "horizon"), [(3, None), (3, 10), (None, 3)])
def test_the_best_policy_for_a_shortened_episode_has_no_regret(limit, horizon):
    env = bmdp_gym.RecordRegret(gym.make("bmdp_gym/RiverSwim-v0", max_episode_steps=limit), horizon)
    model = env.unwrapped.model
    best = model.optimal_q(3).argmax(axis=2)[:, model.decoding]
    bmdp_gym.simulate(env, 5, policy=lambda x, step: best[min(step, 2), x])
    assert env.regrets == [0] * 5
    bmdp_gym.simulate(env, 1, policy=lambda x, step: 1 - best[min(step, 2), x])
    assert env.regrets[-1] > 0
