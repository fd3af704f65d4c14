import json
import os
import shutil
import subprocess
import sys

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.namespace import get_namespace_metadata, list_local_namespaces

import bmdp_gym
import decoders
from bmdp_gym.corruption import corrupt_rollouts
from bmdp_gym.recording.storage import read_rollouts, writing
from bmdp_gym.recording.storage.store import STAGING
from decoders.data import batches
from tests.locations import FIXTURES


def small():
    return gym.make("bmdp_gym/GridWorld-v0", size=2, horizon=10)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def edit_metadata(dataset, change):
    path = dataset.storage.data_path / "metadata.json"
    metadata = json.loads(path.read_text())
    change(metadata)
    path.write_text(json.dumps(metadata))


def as_stock_dataset(env, dataset_id, data_format="hdf5"):
    """Episodes without infos, written by Minari itself."""
    buffers = [
        EpisodeBuffer(
            None, None, None, e.observations, e.actions, e.rewards, e.terminations, e.truncations
        )
        for e in bmdp_gym.record(env, "scratch-v0", episodes=8)
    ]
    with pytest.warns(UserWarning, match="set to None"):
        return minari.create_dataset_from_buffers(dataset_id, buffers, env, data_format=data_format)


class Sampled(gym.Env):
    def __init__(self, space):
        self.observation_space, self.action_space = space, spaces.Discrete(2, start=7)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed or 1)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1, action == 7, False, {}


def test_stock_minari_reads_lists_filters_and_extends_a_recording():
    rollouts = bmdp_gym.simulate(small(), 20, seed=3)
    bmdp_gym.record(small(), "lab/grid/run-v0", episodes=20, seed=3, description="Hello")
    dataset = minari.load_dataset("lab/grid/run-v0")
    episodes = list(dataset)
    for name in ("observations", "actions", "rewards"):
        stored = np.concatenate([getattr(episode, name) for episode in episodes])
        np.testing.assert_array_equal(stored, getattr(rollouts, name), strict=True)
    states = np.concatenate([episode.infos["latent_state"] for episode in episodes])
    assert (states == rollouts.latent_states).all()
    for name, flags in {
        "terminations": rollouts.terminated,
        "truncations": rollouts.truncated,
    }.items():
        assert [getattr(episode, name)[-1] for episode in episodes] == flags.tolist()
        assert not any(getattr(episode, name)[:-1].any() for episode in episodes)

    listed = minari.list_local_datasets()["lab/grid/run-v0"]
    assert (listed["total_steps"], listed["description"]) == (rollouts.lengths.sum(), "Hello")
    assert list_local_namespaces() == ["lab", os.path.join("lab", "grid")]  # noqa: PTH118
    ended = dataset.filter_episodes(lambda episode: episode.terminations[-1])
    assert ended.total_steps == rollouts.lengths[rollouts.terminated].sum()
    dataset.update_dataset_from_buffer(
        [EpisodeBuffer(None, None, None, [1, 2], [0], [0.5], [True], [False])]
    )
    assert minari.load_dataset("lab/grid/run-v0")[20].rewards == [0.5]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(5, start=-2),
        spaces.Text(8, min_length=0, charset="aé漢 "),
        spaces.Box(0, 255, (32, 32, 3), np.uint8),
        spaces.Box(0, 1, ()),
        spaces.Dict(
            words=spaces.Text(4),
            pair=spaces.Tuple([spaces.MultiBinary(3), spaces.MultiDiscrete([2, 9])]),
        ),
    ],
    ids=lambda space: type(space).__name__,
)
def test_every_kind_of_space_is_stored_exactly(space):
    expected = bmdp_gym.simulate(Sampled(space), 4)
    dataset = bmdp_gym.record(Sampled(space), "any-v0", episodes=4)
    stored = read_rollouts(bmdp_gym.corrupt(dataset, "copy-v0", actions=1))
    assert dataset.observation_space == space
    assert batches.rows(stored.observations) == batches.rows(expected.observations)
    assert (stored.actions == 15 - expected.actions).all()


def test_continuous_actions_are_recorded_with_a_policy_and_a_horizon():
    def push(observation):
        return np.array([0.25])

    dataset = bmdp_gym.record(
        gym.make("Pendulum-v1"), "swing-v0", episodes=2, policy=push, horizon=3
    )
    assert dataset[1].actions.tolist() == [[0.25]] * 3
    assert dataset.storage.metadata["algorithm_name"] == "push"
    assert dataset.recover_environment().spec.max_episode_steps == 3


@pytest.mark.parametrize("name", ["MiniGrid-Fetch-5x5-N2-v0", "BabyAI-GoToObjS4-v0"])
def test_minigrid_is_recorded_as_it_comes(name):
    pytest.importorskip("minigrid")
    expected = bmdp_gym.simulate(gym.make(name), 4, horizon=5).observations
    dataset = bmdp_gym.record(gym.make(name), "grid-v0", episodes=4, horizon=5)
    missions = [text for episode in dataset for text in episode.observations["mission"]]
    assert missions == expected["mission"].tolist() and len(set(missions)) > 1
    assert batches.rows(decoders.read("grid-v0").observations) == batches.rows(expected)
    assert dataset.recover_environment().reset(seed=9)[0] in dataset.observation_space
    assert len(bmdp_gym.corrupt(dataset, "noisy-v0", actions=0.5)) == 4


class Plain(gym.Wrapper):
    pass


class Clipped(gym.wrappers.ClipReward):
    def __init__(self, env):
        super().__init__(env, 0, 1)


def local_wrapper(env):
    class Local(gym.wrappers.ClipReward):
        pass

    return Local(env, 0, 1)


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (Plain, "Plain does not record its arguments"),
        (Clipped, "Clipped records other arguments"),
        (local_wrapper, "Local cannot be imported"),
    ],
)
def test_a_wrapper_that_cannot_be_recovered_is_named(wrap, message):
    with pytest.warns(UserWarning, match=f"recover_environment will not work.*{message}"):
        dataset = bmdp_gym.record(wrap(small()), "wrapped-v0", episodes=1)
    with pytest.raises((ValueError, TypeError, AttributeError)):
        dataset.recover_environment()


@pytest.mark.filterwarnings("error")
def test_wrappers_that_record_their_arguments_are_recovered():
    env = bmdp_gym.RecordRegret(gym.wrappers.ClipReward(small(), 0, 1), np.int64(4))
    dataset = bmdp_gym.record(env, "wrapped-v0", episodes=2, horizon=4)
    assert dataset.env_spec.additional_wrappers[-1].entry_point == "bmdp_gym:RecordRegret"
    bmdp_gym.simulate(recovered := dataset.recover_environment(), 2)
    assert recovered.regrets == env.regrets


@pytest.mark.parametrize(
    ("inner", "outer", "horizon", "steps"),
    [(None, None, 50, 20), (None, None, 5, 5), (7, None, 50, 7), (7, 9, None, 7), (50, 9, 30, 9)],
)
def test_the_stored_limit_is_the_length_of_the_episodes(inner, outer, horizon, steps):
    env = gym.make("bmdp_gym/TwoState-v0", horizon=20, max_episode_steps=inner)
    env = gym.wrappers.TimeLimit(env, outer) if outer else env
    dataset = bmdp_gym.record(env, "cut-v0", episodes=1, horizon=horizon)
    assert dataset.env_spec.max_episode_steps == dataset.total_steps == steps
    assert bmdp_gym.simulate(dataset.recover_environment(), 1).lengths == [steps]


def test_numpy_keywords_keep_the_spec():
    env = gym.make("bmdp_gym/Custom-v0", transition=np.full((2, 1, 2), 0.5), horizon=np.int64(3))
    dataset = bmdp_gym.record(env, "custom-v0", episodes=np.int64(2), seed=np.int64(1))
    assert dataset.recover_environment().unwrapped.model.transition.tolist() == [[[0.5, 0.5]]] * 2


def test_what_minari_cannot_store_is_refused():
    with pytest.raises(ValueError, match="cannot store"):
        bmdp_gym.record(Sampled(spaces.Sequence(spaces.Discrete(2))), "any-v0", episodes=1)
    env = gym.wrappers.TransformObservation(small(), lambda x: x + 100, None)
    with pytest.raises(ValueError, match="not in Discrete"):
        bmdp_gym.record(env, "any-v0", episodes=1)


@pytest.mark.parametrize(
    "dataset_id",
    [
        *["", "run", "eps0.1-v0", "run-v01", "run-v0\n", "my run-v0", "a/run-v0", "ab//run-v0"],
        *["/ab/run-v0", "../run-v0", "data/run-v0", "ab/data/run-v0", "kept-v0/run-v0", None],
        "a/bb/run-v0",
    ],
)
def test_an_invalid_id_changes_nothing(dataset_id, minari_store):
    bmdp_gym.record(small(), "kept-v0", episodes=1)
    before = contents(minari_store)
    with pytest.raises(ValueError, match="invalid dataset id"):
        bmdp_gym.record(small(), dataset_id, episodes=1)
    assert contents(minari_store) == before


def test_minari_accepts_every_namespace_of_an_id():
    bmdp_gym.record(small(), "aa/b/c/run-v0", episodes=1)
    assert list(map(get_namespace_metadata, list_local_namespaces())) == [{}] * 3


def test_a_dataset_is_overwritten_only_when_asked():
    bmdp_gym.record(small(), "run-v0", episodes=1)
    with pytest.raises(FileExistsError, match="already exists"):
        bmdp_gym.record(small(), "run-v0", episodes=2)
    assert len(bmdp_gym.record(small(), "run-v0", episodes=3, overwrite=True)) == 3
    bmdp_gym.record(small(), "group-v0/run-v0", episodes=1)
    with pytest.raises(FileExistsError, match="not a dataset"):
        bmdp_gym.record(small(), "group-v0", episodes=1, overwrite=True)


@pytest.mark.parametrize("dataset_id", ["run-v0", "new/run-v0"])
def test_an_interrupted_write_changes_nothing(dataset_id, minari_store, monkeypatch):
    bmdp_gym.record(small(), "run-v0", episodes=1)
    before = contents(minari_store)

    def interrupted(items, *_):
        yield next(items)
        raise KeyboardInterrupt

    monkeypatch.setattr(writing, "track", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bmdp_gym.record(small(), dataset_id, episodes=5, overwrite=True)
    assert contents(minari_store) == before


@pytest.mark.skipif(sys.platform == "win32", reason="it has no locks that tell of a writer's end")
@pytest.mark.parametrize("moment", ["writing", "swapping"])
def test_the_next_write_undoes_a_killed_one(minari_store, moment):
    bmdp_gym.record(small(), "lab/run-v0", episodes=1)
    before = contents(minari_store)
    code = f"""
import os, pathlib, gymnasium, bmdp_gym
from bmdp_gym.recording.storage import writing
rename = pathlib.Path.rename
pathlib.Path.rename = lambda path, to: os._exit(9) if path.name == "new" else rename(path, to)
if {moment == "writing"}:
    writing.track = lambda items, *_: (os._exit(9) if k == 2 else x for k, x in enumerate(items))
bmdp_gym.record(gymnasium.make("bmdp_gym/TwoState-v0"), "lab/run-v0", episodes=5, overwrite=True)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    assert len(minari.list_local_datasets()) == (moment == "writing")
    assert len(list(minari_store.glob(f"{STAGING}*"))) == 1
    with pytest.raises(FileExistsError):
        bmdp_gym.record(small(), "lab/run-v0", episodes=1)
    assert contents(minari_store) == before


def test_a_corrupted_dataset_equals_corruption_in_memory_and_says_how():
    rates = {"episodes": 0.5, "contexts": 0.4, "actions": 0.3, "seed": 5}
    source = bmdp_gym.record(small(), "clean-v0", episodes=20)
    before = contents(source.storage.data_path)
    noisy = bmdp_gym.corrupt("clean-v0", "noisy-v0", **rates)
    expected, stored = (
        corrupt_rollouts(bmdp_gym.simulate(small(), 20), **rates),
        read_rollouts(noisy),
    )
    for name in ("observations", "actions", "rewards", "terminated", "truncated", "latent_states"):
        assert np.array_equal(getattr(stored, name), getattr(expected, name))
    for old, new in zip(source, noisy, strict=True):
        assert (new.infos["corrupted_observation"] == (old.observations != new.observations)).all()
        assert (new.infos["corrupted_action"][1:] == (old.actions != new.actions)).all()
    (note,) = noisy.storage.metadata["bmdp_gym"]["corruptions"]
    assert note.items() >= (rates | {"source": "clean-v0"}).items()
    assert note["touched_episodes"] == np.flatnonzero(expected.touched.episodes).tolist()
    assert noisy.env_spec == source.env_spec
    with pytest.raises(ValueError, match="never changed"):
        bmdp_gym.corrupt(source, "clean-v0", actions=1, overwrite=True)
    assert contents(source.storage.data_path) == before


def test_only_the_episodes_of_a_filtered_dataset_are_copied():
    source = bmdp_gym.record(small(), "clean-v0", episodes=6)
    copy = bmdp_gym.corrupt(source.filter_episodes(lambda e: e.id in (1, 4)), "copy-v0", actions=1)
    assert [e.observations.tolist() for e in copy] == [
        source[i].observations.tolist() for i in (1, 4)
    ]
    with pytest.raises(ValueError, match="no transitions"):
        bmdp_gym.corrupt(source.filter_episodes(lambda e: False), "empty-v0")


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_true_states_come_from_the_spec_when_none_are_stored(wrapped, data_format):
    env = bmdp_gym.BlockObservation(gym.make("FrozenLake-v1"), 64) if wrapped else small()
    decoding = env.decoding if wrapped else env.unwrapped.model.decoding
    source = as_stock_dataset(env, "stock-v0", data_format)
    for old, new in zip(source, bmdp_gym.corrupt("stock-v0", "noisy-v0", contexts=1), strict=True):
        changed = decoding[old.observations] != decoding[new.observations]
        assert changed.sum() == len(old) and (changed == new.infos["corrupted_observation"]).all()


def test_an_emission_that_contradicts_the_stored_states_is_not_used():
    dataset = bmdp_gym.record(small(), "clean-v0", episodes=9)
    other = gym.make("bmdp_gym/GridWorld-v0", size=2, instance_seed=1).spec.to_json()
    assert read_rollouts("clean-v0").emission is not None
    edit_metadata(dataset, lambda metadata: metadata.update(env_spec=other))
    assert read_rollouts("clean-v0").emission is None


def test_corruption_runs_no_code_that_a_dataset_names(tmp_path, monkeypatch):
    (tmp_path / "tripwire.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    dataset = bmdp_gym.record(gym.make("FrozenLake-v1"), "lake-v0", episodes=5)
    spec = gym.envs.registration.EnvSpec("Foreign-v0", "tripwire:Env").to_json()
    edit_metadata(dataset, lambda metadata: metadata.update(env_spec=spec))
    with pytest.warns(UserWarning, match="true states are unknown"):
        noisy = bmdp_gym.corrupt("lake-v0", "noisy-v0", contexts=0.5)
    assert (
        noisy.storage.metadata["bmdp_gym"]["corruptions"][0]["replacements"] == "other observations"
    )
    edit_metadata(dataset, lambda metadata: metadata.pop("action_space"))
    with pytest.raises(ValueError, match="would run code"):
        bmdp_gym.corrupt("lake-v0", "other-v0", contexts=0.5)


@pytest.mark.parametrize("name", ["metadata.json", "main_data.hdf5"])
def test_a_damaged_source_is_named(name):
    path = bmdp_gym.record(small(), "clean-v0", episodes=5).storage.data_path / name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="clean-v0 is damaged"):
        bmdp_gym.corrupt("clean-v0", "noisy-v0", actions=0.5)


@pytest.mark.parametrize(("note", "message"), [([], "damaged"), ({"format": 2}, "format 2")])
def test_a_record_of_origin_that_cannot_be_continued_is_refused(note, message):
    dataset = bmdp_gym.record(small(), "clean-v0", episodes=1)
    edit_metadata(dataset, lambda metadata: metadata.update(bmdp_gym=note))
    with pytest.raises(ValueError, match=message):
        bmdp_gym.corrupt("clean-v0", "noisy-v0", actions=0.5)


def test_a_dataset_of_format_1_still_opens_and_fits_its_environment(minari_store):
    shutil.copytree(FIXTURES / "dataset-format-1", minari_store / "fixture-v0")
    rollouts = read_rollouts("fixture-v0")
    decoding = minari.load_dataset("fixture-v0").recover_environment().decoding
    assert rollouts.touched.observations.any() and rollouts.emission is not None
    assert (
        (decoding[rollouts.observations] != rollouts.latent_states) == rollouts.touched.observations
    ).all()


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
@pytest.mark.filterwarnings("ignore")
def test_a_corrupted_copy_keeps_seeds_and_infos(data_format):
    infos = {"goal": {"at": np.arange(6.0).reshape(3, 2)}, "note": np.array([4, 5, 6])}
    steps = np.array([0, 1]), [0.0, 1.0], [False, True], [False, False]
    buffers = [
        EpisodeBuffer(
            None, seed, {"level": "a"}, np.arange(3), *steps, infos | {"word": list("abc")}
        )
        for seed in (7, 2**63)
    ]
    both = {"observation_space": spaces.Discrete(3), "action_space": spaces.Discrete(2)}
    source = minari.create_dataset_from_buffers(
        "lab/a-v0", buffers, data_format=data_format, **both
    )
    copy = bmdp_gym.corrupt(
        minari.MinariDataset(source.storage, np.array([1])), "lab/b-v0", actions=0.5
    )
    assert list(copy[0].infos["word"]) == [b"a", b"b", b"c"]
    (notes,) = copy.storage.get_episode_metadata([0])
    assert (notes["id"], notes["seed"], notes["options"]) == (0, 2**63, {"level": "a"})
    np.testing.assert_equal({name: copy[0].infos[name] for name in infos}, infos)
    assert copy[0].infos["corrupted_action"].sum() == 1
