import json
import shutil
import struct

import gymnasium as gym
import h5py
import minari
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest
from gymnasium import spaces

import decoders
from decoders.data import batches
from decoders.sources.minari import log as minari_log
from tests.decoders.plain import content, everything, walks

FORMATS = ["hdf5", "arrow", "parquet"]
IMAGE = spaces.Box(0, 255, (32, 32, 3), np.uint8)
EVERY_KIND = spaces.Dict(
    {
        "id": spaces.Discrete(4, start=-2),
        "text": spaces.Text(3, charset="aé,"),
        "pair": spaces.Tuple([spaces.MultiBinary((2, 2)), spaces.Dict(x=spaces.Box(0, 1, (2,)))]),
        "grid": spaces.MultiDiscrete([2, 3], start=[1, 1]),
        "image": IMAGE,
    }
)


def as_minari_reads_it(dataset):
    episodes = list(dataset.iterate_episodes())

    def rows(values):
        return batches.rows(batches.as_batch(values))

    return {
        "walks": [rows(episode.observations) for episode in episodes],
        "actions": [action for episode in episodes for action in rows(episode.actions)],
        "rewards": [reward for episode in episodes for reward in episode.rewards],
        "terminated": [episode.terminations[-1] for episode in episodes],
    }


def edit_metadata(dataset, **changes):
    path = dataset.storage.data_path / "metadata.json"
    metadata = json.loads(path.read_text()) | changes
    path.write_text(
        json.dumps({key: value for key, value in metadata.items() if value is not None})
    )


def hdf5_file(dataset):
    return h5py.File(dataset.storage.data_path / "main_data.hdf5", "a")


@pytest.mark.parametrize("data_format", FORMATS)
@pytest.mark.parametrize("jpeg", [True, False])
def test_every_space_reads_as_minari_reads_it(create, data_format, jpeg):
    actions = spaces.MultiDiscrete([2, 3], start=[0, 5])
    dataset = create(EVERY_KIND, actions, data_format=data_format, jpeg_encoding=jpeg)
    episodes = decoders.read(dataset)
    assert content(episodes) == as_minari_reads_it(dataset)
    assert episodes.action_values.tolist() == [[a, b] for a in (0, 1) for b in (5, 6, 7)]


@pytest.mark.parametrize("actions", [spaces.Text(2), spaces.Tuple([spaces.Discrete(2)] * 2)])
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_other_discrete_actions(create, actions, data_format):
    dataset = create(action_space=actions, data_format=data_format)
    assert content(decoders.read(dataset)) == as_minari_reads_it(dataset)
    assert decoders.count(dataset).n_transitions == 10


def test_continuous_actions_are_not_counted_as_they_are(create):
    with pytest.raises(ValueError, match="continuous"):
        decoders.count(create(action_space=spaces.Box(0, 1, (2,))))


@pytest.mark.filterwarnings("error:.*skipped")
def test_by_id_and_by_any_path(create):
    dataset = create()
    folder = dataset.storage.data_path
    namespace = folder.parent.parent
    for source in (dataset.id, folder, str(folder.parent), folder / "main_data.hdf5", namespace):
        assert content(decoders.read(source)) == as_minari_reads_it(dataset)


@pytest.mark.parametrize("data_format", ["hdf5", "parquet"])
def test_views_give_their_own_episodes(create, data_format):
    dataset = create(data_format=data_format)
    views = [dataset.filter_episodes(lambda e: e.id > 1), *minari.split_dataset(dataset, [1, 3], 0)]
    for view in views:
        assert content(decoders.read(view)) == as_minari_reads_it(view)
        assert decoders.read(view).names.tolist() == list(view.episode_indices)


def test_counting_in_parts_equals_reading(create, monkeypatch):
    datasets = [create(action_space=spaces.Discrete(50), name=f"test/{n}-v0") for n in "ab"]
    expected = everything(decoders.Counts.from_episodes(decoders.read(datasets)))
    assert len(expected["actions"]) == 50
    monkeypatch.setattr(minari_log, "PART_EPISODES", 3)
    monkeypatch.setattr(minari_log, "CHUNK_BYTES", 100)
    assert everything(decoders.count(datasets)) == expected


def test_chosen_keys_are_all_that_predict_looks_at(create, tmp_path):
    dataset = create(EVERY_KIND, lengths=[30], jpeg_encoding=False)
    episodes = decoders.read(dataset, keys=["id", "grid"])
    assert list(episodes.observations) == ["grid", "id"]
    abstraction = decoders.decode(episodes, 2, method="two-phase")
    abstraction.save(tmp_path / "saved")
    whole = next(dataset.iterate_episodes()).observations
    loaded = decoders.load(tmp_path / "saved")
    assert not loaded.unseen(whole).any()
    assert np.array_equal(loaded.predict(whole), abstraction.predict(episodes.observations))
    with pytest.raises(ValueError, match=r"\['colour'\]: observations have 'grid'"):
        decoders.read(dataset, keys="colour")


@pytest.mark.parametrize("data_format", ["arrow", "parquet"])
def test_long_arrow_episodes_stay_whole(create, data_format, monkeypatch):
    monkeypatch.setattr(spaces.Discrete, "sample", lambda space: 1)
    write = pyarrow.dataset.write_dataset  # on threads it may write blocks out of order
    monkeypatch.setattr(
        "pyarrow.dataset.write_dataset", lambda *a, **k: write(*a, **k, use_threads=False)
    )
    episodes = decoders.read(create(lengths=[33_000, 2], data_format=data_format))
    assert episodes.lengths.tolist() == [33_000, 2]
    assert np.array_equal(episodes.rewards[:33_000], np.arange(33_000))


@pytest.mark.parametrize(
    ("steps", "order", "message"),
    [
        (33_000, [1, 0], None),
        (33_000, [0], "32,767 steps, but its metadata"),
        (66_000, [0, 2, 1], "out of order"),
    ],
)
def test_arrow_blocks_are_put_in_order_or_refused(create, monkeypatch, steps, order, message):
    monkeypatch.setattr(spaces.Discrete, "sample", lambda space: 1)
    dataset = create(lengths=[steps], data_format="arrow")
    (path,) = dataset.storage.data_path.glob("0/part-*")
    blocks = pa.ipc.open_file(path.read_bytes()).read_all().to_batches()
    blocks.sort(key=lambda block: block["rewards"][0].as_py())
    with pa.ipc.new_file(path, blocks[0].schema) as writer:
        writer.write_table(pa.Table.from_batches([blocks[at] for at in order]))
    if message is None:
        assert np.array_equal(decoders.read(dataset).rewards, np.arange(steps))
    else:
        with pytest.raises(ValueError, match=f"episode 0: .*{message}"):
            decoders.read(dataset)


@pytest.mark.parametrize(("version", "n_warnings"), [("0.5.4", 1), ("0.6.0", 0)])
def test_only_old_minari_may_have_lost_the_order(create, monkeypatch, recwarn, version, n_warnings):
    dataset = create(lengths=[6], data_format="arrow")
    edit_metadata(dataset, minari_version=version)
    (path,) = dataset.storage.data_path.glob("0/part-*")
    table = pa.ipc.open_file(path.read_bytes()).read_all()
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=3)
    monkeypatch.setattr("decoders.sources.minari.arrow.BLOCK_ROWS", 3)
    assert decoders.read(dataset).n_steps == 6
    assert sum("out of order" in str(warning.message) for warning in recwarn) == n_warnings


def test_reading_runs_no_code_that_a_dataset_names(create, tmp_path, monkeypatch):
    marker = tmp_path / "ran"
    (tmp_path / "planted.py").write_text(f"open({str(marker)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    dataset = create()
    edit_metadata(dataset, env_spec=gym.envs.registration.EnvSpec("X-v0", "planted:make").to_json())
    decoders.read(dataset.id)
    edit_metadata(dataset, observation_space=None)
    with pytest.raises(ValueError, match="no observation_space"):
        decoders.read(dataset.id)
    assert decoders.read(dataset).n_steps == 10  # the object knows its spaces
    assert not marker.exists()
    with pytest.raises(AttributeError):
        minari.load_dataset(dataset.id)
    assert marker.exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"total_episodes": 0, "total_steps": 0}, "holds 4 episodes, but its metadata says 0"),
        ({"total_episodes": 10**15}, "holds 4 episodes"),
        ({"total_steps": 10**15}, "holds 10 steps, but its metadata says"),
        ({"total_steps": "many"}, "gives total_steps as 'many'"),
        ({"data_format": "pickle"}, "'pickle' is unsupported"),
        ({"observation_space": '{"type": "Graph"}'}, "unsupported space Graph"),
        ({"observation_space": '{"type": "Discrete"}'}, "space of its observations is damaged"),
        ({"observation_space": '{"type": "Discrete", "n": 1}'}, "outside its space"),
        ({"observation_space": '{"type": "MultiBinary", "n": 1000000000000}'}, "has the shape"),
        ({"action_space": "[" * 100_000}, "space of its actions is damaged"),
    ],
)
def test_lying_metadata_is_refused(create, changes, message):
    dataset = create()
    edit_metadata(dataset, **changes)
    with pytest.raises(ValueError, match=f"test/random-v0.*{message}"):
        decoders.sources.gather(dataset.id)


def virtual(group, name, other):
    layout = h5py.VirtualLayout((4,), int)
    layout[:] = h5py.VirtualSource(other, "episode_2/observations", (4,))
    group.create_virtual_dataset(name, layout)


def linked(group, name, other):
    group[name] = h5py.ExternalLink(other, "episode_2/observations")


def array(*shape, **settings):
    return lambda group, name, other: group.create_dataset(name, *shape, **settings)


@pytest.mark.parametrize(
    ("put", "message"),
    [
        (linked, "link, which is never followed"),
        (virtual, "stored in another file"),
        (lambda g, name, other: g.create_dataset(name, (4,), "u1", external=other), "another file"),
        (array((10**12,), int, chunks=(8,)), "declares 8,000,000,000,000 bytes"),
        (array((10**12,), int, chunks=(8,), compression="gzip"), "declares"),
        (array((4,), int), "declares 32 bytes, but the file holds 0"),
        (array(data=[0, 1]), "3 rewards but 2 observations"),
        (array(data=[0, 1, 2, 2.5]), "2.5, which is outside its space"),
        (array(data=["a"] * 4), "its space says int64"),
        (array(data=np.zeros(4, "i4,i4")), "unsupported type"),
        (array(data=3), "not an array"),
        (lambda group, name, other: group.create_group(name), "not an array"),
        (lambda *_: None, "observations is missing"),
    ],
)
def test_an_unsound_array_is_refused(create, tmp_path, put, message):
    dataset = create()
    other = str(shutil.copy(dataset.storage.data_path / "main_data.hdf5", tmp_path / "other.hdf5"))
    with hdf5_file(dataset) as file:
        del file["episode_2/observations"]
        put(file["episode_2"], "observations", other)
    with pytest.raises(ValueError, match=message):
        decoders.read(dataset)


@pytest.mark.parametrize("fault", ["heap", "length"])
def test_text_that_would_hang_hdf5_or_fill_memory_is_refused(create, fault):
    dataset = create(spaces.Text(3))
    path = dataset.storage.data_path / "main_data.hdf5"
    data = bytearray(path.read_bytes())
    heap = data.index(b"GCOL")
    if fault == "heap":
        data[heap + 16 : heap + 32] = bytes(16)
    else:
        data[data.index(struct.pack("<QI", heap, 1)) - 1] = 0x7F
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"episode 0: the file is damaged .* text or images"):
        decoders.read(dataset)


def test_frames_whose_colours_lie_apart(create):
    dataset = create(IMAGE, lengths=[3], jpeg_encoding=False)
    with hdf5_file(dataset) as file:
        frames = file["episode_0"].pop("observations")[()]
        file["episode_0"].create_dataset("observations", data=frames, chunks=(2, 8, 8, 1))
    assert np.array_equal(decoders.read(dataset).observations, frames)


def test_an_episode_in_another_file_is_not_read(create, tmp_path):
    dataset = create()
    other = shutil.copy(dataset.storage.data_path / "main_data.hdf5", tmp_path / "other.hdf5")
    with hdf5_file(dataset) as file:
        del file["episode_2"]
        file["episode_2"] = h5py.ExternalLink(other, "episode_2")
    assert len(as_minari_reads_it(dataset)["walks"]) == 4
    with pytest.raises(ValueError, match=r"episode 2: .*never followed"):
        decoders.read(dataset)


@pytest.mark.parametrize(
    "settings",
    [{}, {"chunks": (4, 3), "maxshape": (None, None)}, {"compression": "gzip"}, {"dtype": ">i4"}],
)
def test_arrays_are_read_in_any_layout(create, settings):
    dataset = create(spaces.MultiDiscrete([9, 9]), lengths=[3] * 4)
    values = np.random.default_rng(0).integers(9, size=(4, 4, 2))
    with hdf5_file(dataset) as file:
        for number, observations in enumerate(values):
            del file[f"episode_{number}/observations"]
            file.create_dataset(f"episode_{number}/observations", data=observations, **settings)
    assert walks(decoders.read(dataset)) == values.tolist()
