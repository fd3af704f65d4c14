"""What every registered environment must do."""

import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import bmdp_gym
from bmdp_gym.envs.naming import own_specs
from bmdp_gym.envs.registry import MODELS

pytestmark = pytest.mark.filterwarnings("error")


def make(name, **keywords):
    if name == "MiniGrid":
        pytest.importorskip("minigrid")
        keywords |= {"tile_size": 2, "distractor": "tint"}
    return gym.make(f"bmdp_gym/{name}-v0", **keywords)


@pytest.fixture(params=[spec.name for spec in own_specs()])
def env(request):
    return make(request.param)


def test_the_checker_finds_nothing(env):
    with warnings.catch_warnings():
        if env.spec.name == "LQR":  # whose states and actions are unbounded by definition
            warnings.filterwarnings("ignore", ".*(infinity|symmetric and normalized)")
        check_env(env.unwrapped)


def test_a_pickled_copy_carries_on_alike(env):
    env.reset(seed=0)
    twin = pickle.loads(pickle.dumps(env))
    env.action_space.seed(0)
    action = env.action_space.sample()
    assert data_equivalence(env.step(action), twin.step(action), exact=True)


def test_a_recording_recovers_the_same_environment(env):
    dataset = bmdp_gym.record(env, "test-v0", episodes=6, seed=1)
    again = bmdp_gym.simulate(dataset.recover_environment(), 6, seed=1)
    stored = np.concatenate([episode.observations for episode in dataset])
    np.testing.assert_array_equal(stored, again.observations, strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_simulated_returns_match_the_exact_value(name):
    env = make(name, **({"emission": "states"} if name in ("MultiMaze", "PeriodicCart") else {}))
    model = env.unwrapped.model
    horizon = min(env.unwrapped.horizon, 20)
    returns = bmdp_gym.simulate(env, 2000, horizon=horizon).returns
    error = 4 * returns.std() / np.sqrt(len(returns)) + 0.002
    assert returns.mean() == pytest.approx(model.policy_value(None, horizon), abs=error)


@pytest.mark.parametrize("name", MODELS)
def test_the_docstring_has_its_sections(name):
    text = MODELS[name].build.__doc__
    assert "Actions" in text and "rewards" in text.lower()
