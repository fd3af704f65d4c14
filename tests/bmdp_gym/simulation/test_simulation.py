import gymnasium as gym
import numpy as np
import pytest

import bmdp_gym
from bmdp_gym.simulation.side_by_side import GROUP
from bmdp_gym.support.policies import with_step

ROUTES = pytest.mark.parametrize("episodes", [2, 20], ids=["one by one", "side by side"])


@pytest.mark.parametrize("episodes", [4, 50, GROUP + 3])
def test_ragged_episodes_are_whole_and_aligned(episodes):
    env = gym.make("bmdp_gym/GridWorld-v0", size=2, slip=0, horizon=6)
    model, rollouts = env.unwrapped.model, bmdp_gym.simulate(env, episodes)
    data, states = rollouts.episodes, rollouts.latent_states
    before, after = data.before_and_after(states)
    assert data.n_episodes == episodes and len(set(data.lengths)) > 1
    assert (model.decoding[data.observations] == states).all()
    assert (states[data.first_rows] == 0).all() and not model.terminal[before].any()
    assert (model.transition[before, data.actions, after] == 1).all()
    assert (data.rewards == model.terminal[after]).all()
    assert (data.terminated == model.terminal[states[data.last_rows]]).all()
    assert (rollouts.truncated == (data.lengths == 6)).all()
    assert (rollouts.returns == data.terminated).all()


def test_a_policy_sees_each_observation_and_step():
    env = gym.make("bmdp_gym/TwoState-v0", horizon=7)
    data = bmdp_gym.simulate(env, 20, policy=lambda x, step: (x + step) % 3).episodes
    before, _ = data.before_and_after(data.observations)
    assert (data.actions == (before + np.tile(np.arange(7), 20)) % 3).all()


def test_a_policy_with_a_memory_is_asked_in_order():
    script = iter([0, 1, 2, 2] * 15)
    env = gym.make("bmdp_gym/TwoState-v0", horizon=3)
    actions = bmdp_gym.simulate(env, 20, policy=lambda x: next(script)).actions
    assert actions.tolist() == [0, 1, 2, 2] * 15


def test_a_policy_that_changes_its_input_leaves_the_data_alone():
    def vandal(observation):
        observation[:] = 7
        return 0

    env = gym.make("bmdp_gym/TwoState-v0", emission="bernoulli", horizon=3)
    assert bmdp_gym.simulate(env, 20, policy=vandal).observations.max() == 1


@ROUTES
def test_time_limits_and_other_wrappers_are_honoured(episodes):
    env = gym.make("bmdp_gym/TwoState-v0", max_episode_steps=5)
    assert set(bmdp_gym.simulate(env, episodes).lengths) == {5}
    assert set(bmdp_gym.simulate(env, episodes, horizon=3).lengths) == {3}
    shifted = gym.wrappers.TransformReward(env, lambda reward: reward + 10)
    assert bmdp_gym.simulate(shifted, episodes).rewards.min() == 10


@ROUTES
@pytest.mark.parametrize("name", ["bmdp_gym/TwoState-v0", "CartPole-v1"])
def test_the_seed_fixes_the_episodes(name, episodes):
    env = gym.make(name)
    first, again, other = (bmdp_gym.simulate(env, episodes, seed=s).observations for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_single_steps_follow_the_model():
    env = gym.make("bmdp_gym/Random-v0", n_states=2, n_actions=2, horizon=20_000)
    model, rollouts = env.unwrapped.model, bmdp_gym.simulate(env, 1)
    before, after = rollouts.episodes.before_and_after(rollouts.latent_states)
    pairs = 2 * before + rollouts.actions
    for values, expected in [(after, model.transition[..., 1]), (rollouts.rewards, model.reward)]:
        means = np.bincount(pairs, values) / np.bincount(pairs)
        np.testing.assert_allclose(means, expected.ravel(), atol=0.03)


def test_only_a_parameter_meant_for_the_step_gets_it():
    assert with_step(lambda x, h: h)(0, 5) == 5
    assert with_step(lambda x, step=0: step)(0, 5) == 5
    assert with_step(lambda x, deterministic=False: deterministic)(0, 5) is False
    assert with_step({3: 1}.get)(3, 5) == with_step({3: 1}.__getitem__)(3, 5) == 1


@pytest.mark.parametrize(
    "policy", [lambda x: 3, lambda x: 0.5, lambda x: None, lambda: 0, "greedy"]
)
def test_bad_policies_are_refused(policy):
    with pytest.raises(ValueError, match=r"action|policy"):
        bmdp_gym.simulate(gym.make("bmdp_gym/TwoState-v0"), 20, policy=policy)


def test_bad_requests_are_refused():
    env = gym.make("bmdp_gym/TwoState-v0")
    with pytest.raises(ValueError, match="episodes must be"):
        bmdp_gym.simulate(env, 0)
    with pytest.raises(ValueError, match="memory"):
        bmdp_gym.simulate(env, 10**12)
    with pytest.raises(ValueError, match="one environment"):
        bmdp_gym.simulate(gym.make_vec("bmdp_gym/TwoState-v0", 2), 1)
