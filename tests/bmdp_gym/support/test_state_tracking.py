import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import bmdp_gym
import decoders


def t_maze():
    return gym.make("bmdp_gym/TMaze-v0", length=1, n_contexts=10)


@pytest.fixture(scope="module")
def remembering():
    """An abstraction with memory, and its number for each true state."""
    log = bmdp_gym.simulate(t_maze(), episodes=400, seed=0)
    found = decoders.decode(log.episodes, history=3)
    names = np.zeros(7, int)
    names[log.latent_states] = found.predict(found.prepare(log.episodes).observations)
    assert len(set(names)) == 7
    return found, names


def test_the_wrapper_remembers(remembering):
    found, names = remembering
    log = bmdp_gym.simulate(bmdp_gym.DecodeObservation(t_maze(), found), episodes=20, seed=1)
    assert log.observations.tolist() == names[log.latent_states].tolist()


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_each_copy_has_its_own_memory(remembering, mode):
    found, names = remembering
    short = lambda: gym.wrappers.TimeLimit(t_maze(), 2)  # noqa: E731
    envs = bmdp_gym.DecodeObservation(SyncVectorEnv([t_maze, short], autoreset_mode=mode), found)
    states, info = envs.reset(seed=0)
    for _ in range(30):
        states, _, terminated, truncated, info = envs.step(np.array([0, 1]))
        for copy in np.flatnonzero(info.get("_final_obs", [])):
            assert info["final_obs"][copy] == names[info["final_info"]["latent_state"][copy]]
        if mode == AutoresetMode.DISABLED and (ended := terminated | truncated).any():
            states, _ = envs.reset(options={"reset_mask": ended})
        truth = [env.unwrapped._state for env in envs.unwrapped.envs]
        assert states.tolist() == names[truth].tolist()


def test_an_export_remembers(remembering):
    found, names = remembering
    dataset = bmdp_gym.record(t_maze(), "lab/maze-v0", episodes=5, seed=2)
    exported = bmdp_gym.export_decoded(dataset, found, "lab/states-v0")
    for raw, decoded in zip(dataset, exported, strict=True):
        assert decoded.observations.tolist() == names[raw.infos["latent_state"]].tolist()


def test_the_agent_chooses_bins_and_the_pendulum_gets_torques():
    dataset = bmdp_gym.record(gym.make("Pendulum-v1"), "lab/pendulum-v0", episodes=3, seed=0)
    found = decoders.decode(dataset, 4, method="kmeans", action_bins=2, verdict=False)
    np.testing.assert_allclose(np.sort(found.actions, axis=0), [[-1], [1]], atol=0.03)
    for keywords, torques in (
        ({}, found.actions),
        ({"action_bins": 4}, [[-1.5], [-0.5], [0.5], [1.5]]),
    ):
        env = bmdp_gym.DecodeObservation(gym.make("Pendulum-v1"), found, **keywords)
        assert env.action_space == gym.spaces.Discrete(len(torques))
        env.reset(seed=0)
        env.step(1)
        assert env.unwrapped.last_u == torques[1][0]
        with pytest.raises(ValueError, match="number of a bin"):
            env.step(np.array([0.3]))
    envs = bmdp_gym.DecodeObservation(gym.make_vec("Pendulum-v1", 2), found)
    envs.reset(seed=0)
    envs.step([1, 0])
    assert [env.unwrapped.last_u for env in envs.unwrapped.envs] == found.actions[::-1, 0].tolist()
    exported = bmdp_gym.export_decoded(dataset, found, "lab/binned-v0")
    assert exported.action_space == gym.spaces.Discrete(2)
