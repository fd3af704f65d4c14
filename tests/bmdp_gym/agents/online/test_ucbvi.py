import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmdp_gym
from bmdp_gym.agents import UCBVI
from bmdp_gym.agents.online.optimistic_backup import optimistic_choices


@given(st.integers(0, 10**6))
def test_the_kernel_is_value_iteration_with_a_bonus(seed):
    rng = np.random.default_rng(seed)
    counts, reward = rng.integers(1, 5, (4, 3, 5)), rng.random((4, 3, 5))  # next state 4 is the end
    weights, bounds, unknown = (
        rng.random((3, 4, 3)) / 4,
        4 * rng.random((2, 6)),
        rng.random(4) < 0.2,
    )
    visits = counts.sum(axis=2) * 1.0
    edges = np.ascontiguousarray(np.argwhere(counts))
    edges[edges[:, 2] == 4, 2] = -1
    tallies = np.column_stack([(counts * reward**power).ravel() for power in range(3)])
    choices = optimistic_choices(edges, tallies, visits, unknown, bounds, weights)

    value = np.zeros(4)
    for step in reversed(range(6)):
        target = reward + np.append(value, 0)
        mean = np.average(target, 2, counts)
        deviation = np.sqrt(np.average((target - mean[..., None]) ** 2, 2, counts))
        room = np.maximum(bounds[1, step] - mean, 0)
        q = mean + weights[0] + weights[1] * deviation + weights[2] * room
        assert choices[step].tolist() == np.where(unknown, -1, q.argmax(axis=1)).tolist()
        value = np.where(unknown, bounds[0, step], np.minimum(q.max(axis=1), max(bounds[:, step])))


def test_it_swims_up_the_river_and_regret_levels_off():
    env = bmdp_gym.RecordRegret(gym.make("bmdp_gym/RiverSwim-v0", emission="states"))
    model, policy = env.unwrapped.model, UCBVI().learn(env, episodes=300).policy
    assert model.policy_value(policy, 20) > 0.99 * model.optimal_value(20)
    assert sum(env.regrets[150:]) < 0.2 * sum(env.regrets[:150])


def test_it_finds_the_shortest_way_along_the_cliff():
    env = gym.make("CliffWalking-v1")
    policy = UCBVI().learn(env, episodes=150, horizon=30).policy
    assert bmdp_gym.simulate(env, 1, policy=policy, horizon=30).returns == [-13]


@pytest.mark.parametrize(("stationary", "opens"), [(None, True), (False, True), (True, False)])
def test_observations_that_hide_the_step_need_a_table_for_each(stationary, opens):
    lock = gym.make("bmdp_gym/DiabolicalLock-v0", emission="states", horizon=4, n_actions=4)
    space = gym.spaces.Dict(letter=gym.spaces.MultiBinary(3))
    env = gym.wrappers.TransformObservation(lock, lambda s: {"letter": np.eye(3)[s % 3]}, space)
    policy = UCBVI(stationary=stationary).learn(env, episodes=300).policy
    assert (bmdp_gym.simulate(env, 20, policy=policy).returns.mean() == 1) == opens


def test_steps_that_agree_go_on_sharing_their_data():
    env = gym.make("bmdp_gym/Random-v0", emission="states", horizon=10)
    default, shared = (UCBVI(stationary=s).learn(env, episodes=200).returns for s in (None, True))
    assert default.tolist() == shared.tolist()


@pytest.mark.parametrize("emission", ["gaussian", "image"])
def test_vectors_and_images_are_refused(emission):
    with pytest.raises(ValueError, match="DecodeObservation"):
        UCBVI().learn(gym.make("bmdp_gym/Random-v0", emission=emission), episodes=1)


def test_a_policy_of_states_refuses_a_context():
    env = gym.make("bmdp_gym/RiverSwim-v0", emission="states", horizon=2)
    policy = UCBVI().learn(env, episodes=2).policy
    assert policy(5, 0) == 0  # a state that two steps cannot reach
    with pytest.raises(ValueError, match=r"learned on Discrete\(6\), which does not hold 6"):
        policy(6, 0)
