import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import bmdp_gym
from bmdp_gym.recording.storage import read_rollouts

RICH = ["gaussian", "bernoulli", "hadamard", "image", "digits"]


def make(**keywords):
    return gym.make("bmdp_gym/Random-v0", **{"n_states": 4, "horizon": 20} | keywords)


def test_contexts_appear_with_their_probabilities():
    env = make(n_contexts=14, zipf=1)
    model, rollouts = env.unwrapped.model, bmdp_gym.simulate(env, 4000)
    visits = np.bincount(rollouts.latent_states)[model.decoding]
    frequency = np.bincount(rollouts.observations) / visits
    np.testing.assert_allclose(frequency, model.emission_probability, atol=0.015)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["loud", "fresh", "flipping"])
@pytest.mark.parametrize("emission", RICH)
def test_observations_stay_in_their_space_everywhere(emission, kind):
    keywords = {"emission": emission, "distractors": 11, "distractor_kind": kind}
    check_env(make(**keywords).unwrapped, skip_render_check=True, skip_close_check=True)
    envs = gym.make_vec("bmdp_gym/Random-v0", 50, **keywords)
    assert envs.reset(seed=0)[0] in envs.observation_space
    assert envs.step(envs.action_space.sample())[0] in envs.observation_space


@pytest.mark.parametrize("emission", RICH)
def test_recording_and_corruption_lose_nothing(emission):
    env = make(emission=emission, noise=0.1, distractors=3, distractor_kind="flipping")
    clean = bmdp_gym.simulate(env, 5)
    dataset = bmdp_gym.record(env, "clean-v0", episodes=5)
    stored = np.concatenate([episode.observations for episode in dataset])
    np.testing.assert_array_equal(stored, clean.observations, strict=True)

    noisy = read_rollouts(bmdp_gym.corrupt(dataset, "noisy-v0", contexts=0.5))
    kept = ~noisy.touched.observations
    np.testing.assert_array_equal(noisy.observations[kept], stored[kept], strict=True)
    assert (noisy.observations != stored).reshape(len(kept), -1).any(axis=1).sum() == 50


@pytest.mark.parametrize("emission", ["gaussian", "bernoulli", "hadamard", "image"])
def test_the_nearest_mean_tells_the_state(emission):
    rollouts = bmdp_gym.simulate(make(emission=emission), 40)
    vectors, states = rollouts.observations.reshape(840, -1), rollouts.latent_states
    means = np.array([vectors[states == state].mean(axis=0) for state in range(4)])
    assert (((vectors[:, None] - means) ** 2).sum(axis=2).argmin(axis=1) == states).all()


def test_bernoulli_noise_flips_bits_of_the_code():
    rollouts = bmdp_gym.simulate(make(emission="bernoulli", noise=0.2, dimension=9), 300)
    wrong = rollouts.observations[:, :4] != np.eye(4)[rollouts.latent_states]
    assert wrong.mean() == pytest.approx(0.2, abs=0.01)
    assert rollouts.observations.shape[1] == 9


@pytest.mark.parametrize("episodes", [1, 10], ids=["one by one", "side by side"])
@pytest.mark.parametrize(
    ("kind", "deviation", "correlation"),
    [("loud", 3, 0), ("fresh", 0.5, 0), ("flipping", 0.5, 0.8)],
)
def test_distractors_have_their_spread_and_memory(episodes, kind, deviation, correlation):
    env = make(emission="gaussian", distractors=100, distractor_kind=kind, horizon=300)
    values = bmdp_gym.simulate(env, episodes).observations[:, 4:].reshape(episodes, 301, 100)
    assert values.std() == pytest.approx(deviation, rel=0.02)
    found = np.corrcoef(values[:, 1:].ravel(), values[:, :-1].ravel())[0, 1]
    assert found == pytest.approx(correlation, abs=0.02)


def test_grid_images_differ_by_state_and_carry_their_noise():
    def images(noise):
        env = gym.make("bmdp_gym/GridWorld-v0", emission="image", noise=noise)
        return bmdp_gym.simulate(env, 40)

    clean = images(0)
    assert clean.observations.shape[1:] == (32, 32) and clean.observations.dtype == np.uint8
    assert len({image.tobytes() for image in clean.observations}) == 25
    floor = images(0.05).observations[::51, 10:20, 10:20]
    assert np.percentile(floor, 50) - np.percentile(floor, 16) == pytest.approx(0.05 * 255, abs=1.5)


def test_distractors_lie_in_patches_below_the_picture():
    env = make(emission="image", noise=0, distractors=9)
    images = bmdp_gym.simulate(env, 10).observations
    assert images.shape[1:] == (40, 32)
    assert (images[:, 32:].std(axis=0) > 0).sum() == 9 * 16


def test_digits_show_their_state_and_the_splits_share_no_image():
    from sklearn.datasets import load_digits

    digits = load_digits()
    label = {i.astype("f4").tobytes(): t for i, t in zip(digits.images, digits.target, strict=True)}
    seen = {}
    for split in ("train", "test", "all"):
        rollouts = bmdp_gym.simulate(gym.make("bmdp_gym/Digits-v0", split=split), 400)
        seen[split] = [image.tobytes() for image in rollouts.observations]
        assert [label[image] for image in seen[split]] == rollouts.latent_states.tolist()
    assert not set(seen["train"]) & set(seen["test"])
    assert set(seen["train"]) | set(seen["test"]) == set(seen["all"]) == set(label)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"emission": "gaussian", "dimension": 5, "distractors": 2}, "at least 6"),
        ({"emission": "gaussian", "noise": -1}, "noise"),
        ({"emission": "gaussian", "distractor_kind": "quiet"}, "loud, fresh, flipping"),
        ({"emission": "gaussian", "distractors": 10**9}, "at most"),
        ({"emission": "hadamard", "dimension": 12}, "power of two"),
        ({"emission": "bernoulli", "noise": 0.7}, "from 0 to 0.5"),
        ({"emission": "image", "image_size": 1}, "at least 2"),
        ({"emission": "digits", "n_states": 11}, "ten digits"),
    ],
)
def test_bad_options_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        make(**keywords)
