import json

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmdp_gym
from bmdp_gym import cli
from bmdp_gym.agents import Explorer
from bmdp_gym.agents.online.explorer.clusters import cluster
from decoders import misclassification


def make(name, **keywords):
    return gym.make(f"bmdp_gym/{name}-v0", **keywords)


def mean_return(env, policy, episodes=200, **keywords):
    return bmdp_gym.simulate(env, episodes, policy=policy, seed=99, **keywords).returns.mean()


def exact_share(env, policy, observation_of):
    """The policy's share of the best return, judged on each state's noiseless observation."""
    model, horizon = env.unwrapped.model, env.unwrapped.horizon
    states, steps = range(model.n_states), range(horizon)
    table = np.array([[policy(observation_of(state), step) for state in states] for step in steps])
    return model.policy_value(table, horizon) / model.optimal_value(horizon)


def test_a_lock_with_distractors_is_opened():
    env = make("DiabolicalLock", horizon=6, distractors=6, distractor_kind="flipping")
    learned = Explorer(3).learn(env, episodes=3_000)
    assert len(learned.returns) < 2_000
    assert mean_return(env, learned.policy) > 0.97


def test_a_loose_bound_costs_at_most_twice_the_episodes():
    env = make("DiabolicalLock", horizon=4, n_actions=4)
    exact, loose = (Explorer(bound).learn(env, episodes=3_000) for bound in (3, 7))
    assert len(exact.returns) < len(loose.returns) < 2 * len(exact.returns)
    assert mean_return(env, loose.policy, 20) > 0.97


def test_levels_that_behave_alike_share_what_they_learn():
    env = make("RiverSwim", n_states=4, horizon=12, emission="gaussian")
    learned = Explorer(4).learn(env, episodes=600)
    assert len(learned.returns) < 300
    assert exact_share(env, learned.policy, np.eye(4).__getitem__) > 0.95


def test_a_noisy_lock_is_opened():
    env = make("DiabolicalLock", horizon=7, noise=0.3)
    assert mean_return(env, Explorer(3).learn(env, episodes=1_200).policy) > 0.8


def test_a_lock_of_images_is_opened():
    env = make("DiabolicalLock", horizon=3, n_actions=5, emission="image", image_size=20)
    assert mean_return(env, Explorer(3).learn(env, episodes=700).policy) > 0.95


def test_a_combination_lock_is_opened():
    env = make("CombinationLock", horizon=8, alpha=0.1)
    policy = Explorer(3).learn(env, episodes=1_000).policy
    assert exact_share(env, policy, lambda state: np.eye(11)[state % 3]) == pytest.approx(1)


def test_a_lock_whose_keys_often_fail_is_opened():
    """Levels have two states, the code of each is its own, and a key works one time in two."""
    transition, reward = np.zeros((8, 3, 8)), np.zeros((8, 3))
    for level, key in enumerate([2, 0, 1]):
        transition[2 * level : 2 * level + 2, :, 2 * level + 3] = 1
        transition[2 * level, key, 2 * level + 2 : 2 * level + 4] = 0.5
    transition[6:, :, 7], reward[6, 1], reward[0, 0] = 1, 1, 0.02
    tables = {"transition": transition.tolist(), "reward": reward.tolist(), "start": [1] + [0] * 7}
    env = make("Custom", **tables, horizon=4, emission="gaussian")
    policy = Explorer(2).learn(env, episodes=1_000).policy
    assert exact_share(env, policy, np.eye(8).__getitem__) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "max_states", "keywords"),
    [
        ("GridWorld", 9, {"size": 3, "horizon": 6}),
        ("Random", 5, {"horizon": 5, "distractors": 10, "distractor_kind": "loud"}),
    ],
)
def test_other_problems_with_vectors(name, max_states, keywords):
    env = make(name, emission="gaussian", **keywords)
    policy = Explorer(max_states).learn(env, episodes=250).policy
    assert exact_share(env, policy, np.eye(env.observation_space.shape[0]).__getitem__) > 0.95


@pytest.mark.parametrize(
    ("name", "max_states", "keywords"),
    [
        ("RiverSwim", 6, {}),
        ("DiabolicalLock", 3, {"horizon": 4, "n_actions": 4, "emission": "states"}),
        ("Random", 5, {"horizon": 20, "n_contexts": 200}),
    ],
)
def test_problems_with_ids(name, max_states, keywords):
    env = make(name, **keywords)
    model, horizon = env.unwrapped.model, env.unwrapped.horizon
    policy = Explorer(max_states).learn(env, episodes=400).policy
    assert model.policy_value(policy, horizon) > 0.95 * model.optimal_value(horizon)


def test_the_same_ids_may_behave_differently_at_each_level():
    lock = make("DiabolicalLock", horizon=5, n_actions=4, emission="states")
    env = gym.wrappers.TransformObservation(lock, lambda state: state % 3, gym.spaces.Discrete(3))
    assert mean_return(env, Explorer(3).learn(env, episodes=600).policy) == 1


def test_dict_observations_and_actions_that_start_elsewhere():
    lock = make("CombinationLock", horizon=4, emission="gaussian")
    space = gym.spaces.Dict(x=lock.observation_space, n=gym.spaces.Discrete(2))
    env = gym.wrappers.TransformObservation(lock, lambda x: {"x": x, "n": int(x[5] > 0)}, space)
    env = gym.wrappers.TransformAction(env, lambda a: a - 7, gym.spaces.Discrete(4, start=7))
    assert mean_return(env, Explorer(3).learn(env, episodes=400).policy) > 0.4


def test_costs_and_early_ends_in_another_library():
    env = gym.make("CliffWalking-v1")
    policy = Explorer(48).learn(env, episodes=400, horizon=20).policy
    assert mean_return(env, policy, 1, horizon=20) == -13


@pytest.mark.parametrize("emission", ["contexts", "hadamard", "image"])
@pytest.mark.parametrize("episodes", [1, 17])
def test_a_tiny_budget_is_kept(emission, episodes):
    env = make("GridWorld", size=2, horizon=3, emission=emission)
    learned = Explorer(4).learn(env, episodes=episodes)
    assert len(learned.returns) == episodes
    assert learned.policy(env.reset()[0], 2) in range(4)


def test_a_seed_fixes_the_result():
    env = make("DiabolicalLock", horizon=3)
    first, again, other = (Explorer(3).learn(env, episodes=150, seed=s).returns for s in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_bad_input_is_refused():
    env = make("DiabolicalLock", horizon=2)
    policy = Explorer(3).learn(env, episodes=5).policy
    spoiled = gym.wrappers.TransformObservation(env, lambda x: x * np.nan, env.observation_space)
    for message, call in {
        "max_states": lambda: Explorer(0),
        "NaN": lambda: Explorer(3).learn(spoiled, episodes=5),
        "Discrete actions": lambda: Explorer(3).learn(gym.make("Pendulum-v1"), episodes=5),
        "of shape": lambda: policy(np.zeros(3), 0),
        "steps 0 to 1": lambda: policy(np.zeros(8), 2),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@given(st.lists(st.integers(2, 80), min_size=1, max_size=5), st.integers(0, 2**32 - 1))
def test_far_clusters_of_any_size_are_found_and_bits_are_not(sizes, seed):
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    points = rng.normal(size=(len(truth), 30))
    points[:, 20:] = np.sign(points[:, 20:])
    points[np.arange(len(truth)), truth] += 14
    labels = np.empty_like(truth)
    for label, rows in enumerate(cluster(points, 6, 30)):
        labels[rows] = label
    assert misclassification(truth, labels) == 0


def test_the_command(capsys):
    line = "train DiabolicalLock --horizon 3 --agent explorer --json"
    assert cli.main([*line.split(), "--max-states", "3"]) == 0
    assert json.loads(capsys.readouterr().out)["policy_value"] > 0.97
    assert cli.main(line.split()) != 0
    assert "needs --max-states" in capsys.readouterr().err
