import gymnasium as gym
import minari
import numpy as np
import pytest

import bmdp_gym
import decoders


@pytest.fixture
def source():
    env = gym.make("bmdp_gym/GridWorld-v0", grid=["S.G"], horizon=8)
    return bmdp_gym.record(env, "raw-v0", episodes=20)


@pytest.mark.parametrize("one_hot", [False, True])
def test_only_the_observations_change(source, tmp_path, one_hot):
    abstraction = decoders.decode(source, 3, method="spectral")
    abstraction.save(path := tmp_path / "states.npz")
    bmdp_gym.export_decoded("raw-v0", path, "decoded-v0", one_hot=one_hot)
    decoded = minari.load_dataset("decoded-v0")
    for old, new in zip(source, decoded, strict=True):
        states = abstraction.predict(old.observations)
        np.testing.assert_array_equal(new.observations, np.eye(3)[states] if one_hot else states)
        for name in "actions", "rewards", "terminations", "truncations":
            np.testing.assert_array_equal(getattr(new, name), getattr(old, name))
    env = decoded.recover_environment()
    assert env.observation_space == decoded.observation_space
    assert env.reset(seed=0)[0] in decoded.observation_space


def test_the_words_of_a_table_become_numbers(tmp_path):
    rows = ["episode,observation,action,reward", "1,a,wait,0", "1,b,go,2", "1,a,,", "2,b,,"]
    (log := tmp_path / "log.csv").write_text("\n".join(rows))
    abstraction = decoders.decode(log, 1, method="spectral")
    dataset = bmdp_gym.export_decoded(log, abstraction, "log-v0")
    (episode,) = dataset
    words = dataset.storage.metadata["bmdp_gym"]["decoded"]["actions"]
    assert [words[action] for action in episode.actions] == ["wait", "go"]
    assert episode.rewards.tolist() == [0, 2] and episode.truncations.tolist() == [False, True]


def test_no_dataset_is_lost(source):
    abstraction = decoders.decode(source, 3, method="spectral")
    with pytest.raises(FileExistsError):
        bmdp_gym.export_decoded(source, abstraction, "raw-v0")
    for same in source, [source], source.storage.data_path.parent:
        with pytest.raises(ValueError, match="is the source"):
            bmdp_gym.export_decoded(same, abstraction, "raw-v0", overwrite=True)
