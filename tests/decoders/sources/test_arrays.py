import h5py
import numpy as np
import pytest

import decoders
from tests.decoders.plain import content, walks

pytestmark = pytest.mark.filterwarnings("error")

D4RL = {
    "observations": np.arange(10, dtype=">f4").reshape(5, 2) / 2,
    "actions": np.array([[0], [1], [1], [0], [1]]),
    "rewards": np.array([0, 1, 2, 3, 0], np.float32),
    "terminals": np.array([0, 1, 0, 0, 0], np.float32),
    "timeouts": np.array([False, False, False, False, True]),
}


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays | {"metadata/algorithm": "random", "infos/goal": [1, 2]})
    return path


def test_the_d4rl_layout(tmp_path):
    np.savez_compressed(tmp_path / "log.npz", **D4RL)
    lists = {name: list(array) for name, array in D4RL.items()}
    for source in (D4RL, lists, tmp_path / "log.npz", save_hdf5(tmp_path / "log.hdf5", D4RL)):
        assert content(decoders.read(source)) == {
            "walks": [[[0, 0.5], [1, 1.5], None], [[2, 2.5], [3, 3.5], [4, 4.5], None]],
            "actions": [0, 1, 1, 0, 1],
            "rewards": [0, 1, 2, 3, 0],
            "terminated": [True, False],
        }
        assert decoders.count(source).n_transitions == 5


def test_a_replay_buffer_of_several_environments():
    steps = np.array([[0, 5], [1, 6], [0, 7]])
    buffer = {
        "observations": steps[..., None],
        "next_observations": steps[..., None] + 1,
        "actions": steps[..., None] % 2,
        "rewards": steps * 1.0,
        "dones": np.array([[0, 0], [1, 0], [0, 1]], np.float32),
        "timeouts": np.array([[0, 0], [0, 0], [0, 1]], np.float32),
    }
    assert content(decoders.read(buffer)) == {
        "walks": [[0, 1, 2], [0, 1], [5, 6, 7, 8]],
        "actions": [0, 1, 0, 1, 0, 1],
        "rewards": [0, 1, 0, 5, 6, 7],
        "terminated": [True, False, False],
    }


def test_a_group_is_a_dict(tmp_path):
    parts = {"observations/room": [b"a", b"b"], "observations/view": np.ones((2, 1, 2), np.uint8)}
    assert walks(decoders.read(save_hdf5(tmp_path / "log.h5", parts), episode=False)) == [
        [{"room": room, "view": [[1, 1]]} for room in "ab"]
    ]


def test_trajectories(tmp_path):
    np.save(tmp_path / "run-2.npy", np.array([3, 1, 2], np.int32))
    np.save(tmp_path / "run-10.npy", np.array([1, 1], np.int32))
    assert walks(decoders.read(tmp_path)) == [[3, 1, 2], [1, 1]]


def test_bad_arrays_get_one_line(tmp_path):
    pickled = np.array([{"a": 1}, {"a": 2}])
    np.save(tmp_path / "pickled.npy", pickled)
    np.savez(tmp_path / "pickled.npz", observations=pickled)
    np.savez(tmp_path / "uneven.npz", observations=[1, 2, 3], actions=[0, 1])
    np.savez(tmp_path / "single.npz", observations=1)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "uneven.npz").read_bytes()[:-40])
    save_hdf5(tmp_path / "link.h5", {"observations": h5py.ExternalLink("other.h5", "x")})
    messages = {
        "pickled.npy": "Python objects",
        "pickled.npz": "Object arrays",
        "uneven.npz": "one row a step",
        "single.npz": "single value",
        "cut.npz": "damaged",
        "link.h5": "links are not followed",
    }
    for name, message in messages.items():
        with pytest.raises(ValueError, match=f"{name}.*{message}"):
            decoders.read(tmp_path / name)
