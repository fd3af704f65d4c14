import gymnasium as gym
import numpy as np
import pytest

from bmdp_gym.envs import BlockVectorEnv


def test_steps_follow_the_model():
    envs = gym.make_vec("bmdp_gym/Random-v0", 60_000, n_states=3, n_actions=2)
    assert isinstance(envs, BlockVectorEnv)
    model, actions = envs.model, np.arange(60_000) % 2
    before, _ = envs.reset(seed=0)
    after, rewards, _, _, info = envs.step(actions)
    assert (model.decoding[after] == info["latent_state"]).all()
    pairs = 2 * model.decoding[before] + actions
    counts = np.bincount(3 * pairs + info["latent_state"], minlength=18).reshape(3, 2, 3)
    visits = counts.sum(axis=2)
    np.testing.assert_allclose(counts / visits[..., None], model.transition, atol=0.02)
    np.testing.assert_allclose(
        np.bincount(pairs, rewards) / visits.ravel(), model.reward.ravel(), atol=0.02
    )


@pytest.mark.parametrize("limit", [{"horizon": 3}, {"max_episode_steps": 3}])
def test_episodes_end_and_restart_as_in_sync_vector_env(limit):
    keywords = {"grid": ["S.G"], "slip": 0, "emission": "states", **limit}
    native = gym.make_vec("bmdp_gym/GridWorld-v0", 8, **keywords)
    sync = gym.make_vec("bmdp_gym/GridWorld-v0", 8, vectorization_mode="sync", **keywords)
    np.testing.assert_equal(native.reset(seed=0), sync.reset(seed=0))
    total = 0
    for actions in np.random.default_rng(0).integers(2, size=(30, 8)):
        outcome = native.step(actions)
        np.testing.assert_equal(outcome, sync.step(actions))
        total += outcome[1].sum()
    assert total > 10
    assert native.metadata["autoreset_mode"] == sync.metadata["autoreset_mode"]


def test_a_seed_or_a_list_of_seeds_repeats():
    envs = gym.make_vec("bmdp_gym/TwoState-v0", 8)
    for seed, other in [(1, 2), (list(range(8)), list(range(1, 9)))]:
        first = envs.reset(seed=seed)[0].tolist()
        assert first == envs.reset(seed=seed)[0].tolist() != envs.reset(seed=other)[0].tolist()


def test_flipping_bits_last_within_an_episode_only():
    keywords = {"distractors": 40, "distractor_kind": "flipping", "flip_probability": 0}
    envs = gym.make_vec("bmdp_gym/TwoState-v0", 4, horizon=1, emission="gaussian", **keywords)
    first = envs.reset(seed=0)[0][:, 2:]
    assert (envs.step([0] * 4)[0][:, 2:] == first).all()
    assert (envs.step([0] * 4)[0][:, 2:] != first).any(axis=1).all()


def test_each_copy_is_rendered():
    envs = gym.make_vec("bmdp_gym/TwoState-v0", 16, render_mode="rgb_array")
    states = envs.reset(seed=0)[1]["latent_state"]
    frames = envs.render()
    assert [(frame == frames[0]).all() for frame in frames] == (states == states[0]).tolist()


@pytest.mark.parametrize("actions", [[0], [0, 3], [0, -1], [0.0, 1.0], [[0], [1]]])
def test_bad_actions_are_refused(actions):
    envs = gym.make_vec("bmdp_gym/TwoState-v0", 2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        envs.step(actions)


def test_seeds_may_be_left_out_but_the_list_has_one_for_each_copy():
    envs = gym.make_vec("bmdp_gym/TwoState-v0", 2, emission="gaussian")

    def first(seed):
        return envs.reset(seed=seed)[0].tolist()

    assert first([1, None]) == first([1, None]) != first([2, None])
    assert first(np.array([1, 2])) == first([1, 2])
    assert first([None, None]) != first([None, None])
    for seed in ([1], [1, 2, 3], [], [1, -1], [1, 0.5], "ab"):
        with pytest.raises(ValueError, match="seed"):
            envs.reset(seed=seed)
