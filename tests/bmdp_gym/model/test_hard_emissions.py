"""The emissions that defeat linear methods, and those of users."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import bmdp_gym
from bmdp_gym.emissions import KINDS, Emission, register_emission
from bmdp_gym.emissions.images import digit_images
from bmdp_gym.emissions.video import photograph


def test_tangled_vectors_hold_a_turned_code_and_slow_distractors():
    env = gym.make("bmdp_gym/Random-v0", emission="tangled", noise=0)
    emission, log = env.unwrapped.model.emission, bmdp_gym.simulate(env, 50)
    inputs = np.arctanh(log.observations.astype(float)) @ np.linalg.pinv(emission._weights)
    planes, distractors = inputs[:, :4].copy().view(complex), inputs[:, 4:]
    codes = (planes * np.exp(-1.5j * distractors[:, :2])).view(float)
    np.testing.assert_allclose(codes, emission._codes[log.latent_states], atol=0.02)
    before, after = log.episodes.before_and_after(distractors)
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] == pytest.approx(0.95, abs=0.01)
    assert distractors.std() == pytest.approx(1, abs=0.1)


def test_video_is_the_photograph_plus_a_digit_of_the_state():
    emission = gym.make(
        "bmdp_gym/Digits-v0", emission="video", split="test"
    ).unwrapped.model.emission
    rng, states = np.random.default_rng(0), np.arange(10)
    memory = emission.new_memory(10, rng)
    corners = memory.copy()
    frames = emission.emit(states, rng, memory)
    assert abs(memory - corners).max() == 1
    digits, labels = digit_images(10, "test")
    for state, frame, (row, column) in zip(states, frames, memory, strict=True):
        added = 16 * (frame - photograph()[row : row + 20, column : column + 20] / 2)
        places = sliding_window_view(added, (8, 8)).reshape(-1, 1, 64)
        assert abs(places - digits[labels == state].reshape(-1, 64)).max(axis=2).min() < 1e-4


class Ramp(Emission):
    def __init__(self, n_states, *, slope=1.0):
        self.slope, self.top = slope, slope * n_states

    def space(self):
        return gym.spaces.Box(0, self.top, (1,))

    def emit(self, states, rng, memory):
        return np.float32(self.slope * states[:, None])


def test_a_registered_emission_serves_environments_and_the_wrapper(monkeypatch):
    monkeypatch.setitem(KINDS, "ramp", Ramp)  # so that it is removed afterwards
    register_emission("ramp", Ramp)
    river = gym.make("bmdp_gym/RiverSwim-v0", emission="ramp", slope=2)
    lake = bmdp_gym.BlockObservation(gym.make("FrozenLake-v1"), emission="ramp", slope=2)
    for env in (river, lake):
        log = bmdp_gym.simulate(env, 6)
        assert (log.observations[:, 0] == 2 * log.latent_states).all()


def test_bad_emissions_are_refused():
    with pytest.raises(ValueError, match="built in"):
        register_emission("gaussian", Ramp)
    with pytest.raises(ValueError, match=r"one of n_states.*'size'"):
        register_emission("ramp", lambda size: None)
    with pytest.raises(ValueError, match="needs an exact model"):
        bmdp_gym.BlockObservation(gym.make("FrozenLake-v1"), emission="copies")
