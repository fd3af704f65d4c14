"""`stream` gives what `read` gives, whatever the format."""

import gymnasium as gym
import h5py
import minari
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from minari.data_collector import EpisodeBuffer

import decoders
from decoders.data import batches
from decoders.data.stored import Stored

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
FRAMES = RNG.integers(256, size=(61, 32, 32), dtype=np.uint8)
STEPS = {"action": RNG.integers(2, size=60), "episode": np.arange(60) // 20}


def assert_streams(source, *, is_shared, **options):
    lazy, whole = decoders.stream(source, **options), decoders.read(source, **options)
    wide = [part for part in batches.leaves(lazy.observations) if part.ndim > 1]
    assert wide and all(isinstance(p, Stored) and p.is_shared == is_shared for p in wide)
    assert all(type(part) is np.ndarray for part in batches.leaves(whole.observations))
    rows = RNG.integers(batches.length(whole.observations), size=9)
    np.testing.assert_equal(*(batches.take(e.observations, rows) for e in (lazy, whole)))
    np.testing.assert_equal(*map(vars, (decoders.read(lazy), whole)))


@pytest.fixture(autouse=True)
def _small_chunks(little_memory, monkeypatch):
    little_memory(10, chunk_bytes=5_000)
    for module in "arrays", "tables.parquet_table":
        monkeypatch.setattr(f"decoders.sources.{module}.CHUNK_NUMBERS", 7_000)


def dataset_of(parts, **settings):
    space = {"frame": gym.spaces.Box(0, 255, (32, 32), np.uint8), "count": gym.spaces.Discrete(99)}
    buffers = [
        EpisodeBuffer(
            observations={"frame": part, "count": np.arange(len(part))},
            actions=np.zeros(n := len(part) - 1, int),
            rewards=[1.0] * n,
            terminations=[False] * n,
            truncations=[False] * n,
        )
        for part in parts
    ]
    spaces = {"observation_space": gym.spaces.Dict(space), "action_space": gym.spaces.Discrete(2)}
    return minari.create_dataset_from_buffers("frames-v0", buffers, **spaces, **settings)


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_datasets(data_format, jpeg):
    dataset = dataset_of(np.split(FRAMES, [2, 30]), data_format=data_format, jpeg_encoding=jpeg)
    assert_streams("frames-v0", is_shared=True)
    assert_streams([dataset.filter_episodes(lambda e: e.id > 0), dataset], is_shared=True)


def test_an_episode_with_too_few_frames_is_named_when_it_is_read():
    dataset = dataset_of(np.split(FRAMES, [30]), jpeg_encoding=False)
    with h5py.File(dataset.storage.data_path / "main_data.hdf5", "a") as file:
        file["episode_1/observations/frame"].resize(20, axis=0)
    with pytest.raises(ValueError, match="frames-v0, episode 1: it has 30 rewards but 20 obs"):
        (frames := decoders.stream("frames-v0").observations["frame"])[35]
    dataset.storage.update_metadata({"description": "Other episodes."})
    with pytest.raises(ValueError, match="has changed since it was opened"):
        frames[0]


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_transitions_in_hdf5(tmp_path, compression):
    with h5py.File(path := tmp_path / "log.h5", "w", userblock_size=512) as file:
        columns = STEPS | {"observations": FRAMES[:-1], "next_observations": FRAMES[1:].copy()}
        columns["next_observations"][33] = 0  # a gap
        for name, values in columns.items():
            file.create_dataset(name, data=values, compression=compression)
    assert_streams(path, is_shared=compression is None)


def test_numpy_files(tmp_path):
    np.save(path := tmp_path / "log.npy", FRAMES)
    assert_streams(path, is_shared=True)
    assert_streams(path, is_shared=True, lag=3)
    np.save(path, np.asfortranarray(FRAMES))
    assert_streams(path, is_shared=False)
    np.save(path, FRAMES[1:].reshape(6, 10, -1))
    assert_streams(path, is_shared=False, sequences=True)


def test_parquet_files_with_interleaved_episodes_and_holes(tmp_path):
    rows = FRAMES[:60].reshape(60, -1).astype(float).tolist()
    rows[7], rows[20][3], rows[41] = None, None, [np.nan] * 1024
    table = pa.table(STEPS | {"observation": rows, "episode": np.arange(60) % 3})
    for name in "ab":
        pq.write_table(table, tmp_path / f"{name}.parquet", row_group_size=25)
    assert_streams(tmp_path / "a.parquet", is_shared=False)
    assert_streams(tmp_path, is_shared=False)


def test_a_full_temporary_folder_is_not_blamed_on_the_source(tmp_path, monkeypatch):
    np.savez(path := tmp_path / "log.npz", observations=FRAMES)
    with path.open("rb") as unwritable:
        monkeypatch.setattr("tempfile.TemporaryFile", lambda dir: unwritable)
        with pytest.raises(OSError, match=r"^cannot set observations aside in .* TMPDIR"):
            decoders.stream(path)
