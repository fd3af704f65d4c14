import json

import gymnasium as gym
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer

import bmdp_gym
import decoders


@pytest.fixture
def source():
    env = gym.make("bmdp_gym/GridWorld-v0", grid=["S.G"], horizon=8)
    return bmdp_gym.record(env, "raw-v0", episodes=20)


@pytest.mark.parametrize("one_hot", [False, True])
def test_only_the_observations_change(source, tmp_path, monkeypatch, one_hot):
    monkeypatch.setenv("HOME", str(tmp_path))
    abstraction = decoders.decode(source, 3, method="spectral")
    abstraction.save(path := tmp_path / "states.npz")
    bmdp_gym.export_decoded("raw-v0", path, "decoded-v0", one_hot=one_hot)
    decoded = minari.load_dataset("decoded-v0")
    for old, new in zip(source, decoded, strict=True):
        states = abstraction.predict(old.observations)
        np.testing.assert_array_equal(new.observations, np.eye(3)[states] if one_hot else states)
        for name in "actions", "rewards", "terminations", "truncations":
            np.testing.assert_array_equal(getattr(new, name), getattr(old, name))
    assert str(tmp_path) not in json.dumps(decoded.env_spec.to_json())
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


class FirstBit:
    def predict(self, observations):
        return observations.reshape(len(observations), -1)[:, 0] % 2


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
@pytest.mark.parametrize(
    ("data_format", "steps", "shape"),
    [
        ("arrow", 33_000, (1,)),
        ("parquet", 33_000, (1,)),
        ("hdf5", 3, (32, 32, 3)),
        ("arrow", 3, (32, 32, 3)),
    ],
)
def test_what_minari_misreads_is_copied_whole(data_format, steps, shape):
    rng = np.random.default_rng(0)
    seen = rng.integers(256, size=(steps + 1, *shape), dtype=np.uint8)
    actions, last = rng.random((steps, 1)), np.arange(steps) == steps - 1
    infos = {"latent_state": rng.integers(3, size=steps + 1)}
    source = minari.create_dataset_from_buffers(
        "old-v0",
        [
            EpisodeBuffer(
                None, None, None, seen, actions, np.arange(steps), last * False, last, infos
            )
        ],
        observation_space=gym.spaces.Box(0, 255, shape, np.uint8),
        action_space=gym.spaces.Box(0, 1, (1,), float),
        data_format=data_format,
        jpeg_encoding=False,
    )
    path = source.storage.data_path / "metadata.json"
    metadata = json.loads(path.read_text()) | {"minari_version": "0.5.0"}
    del metadata["jpeg_encoding"]  # that release stored raw images, and did not say so
    path.write_text(json.dumps(metadata))

    (noisy,) = bmdp_gym.corrupt("old-v0", "noisy-v0", rewards=0.5)
    (decoded,) = bmdp_gym.export_decoded("old-v0", FirstBit(), "decoded-v0")
    assert np.array_equal(noisy.observations, seen)
    assert np.array_equal(decoded.observations, FirstBit().predict(seen))
    for copy in (noisy, decoded):
        assert np.array_equal(copy.actions, actions) and np.array_equal(copy.truncations, last)
        assert np.array_equal(copy.infos["latent_state"], infos["latent_state"])


def test_an_abstraction_of_other_data_draws_a_warning(source):
    other = decoders.Episodes.from_arrays([[-1, -2, -1, -3, -1]])
    with pytest.warns(UserWarning, match="never saw 100%"):
        bmdp_gym.export_decoded(source, decoders.decode(other, 1, method="spectral"), "lost-v0")
