import io

import minari
import pytest

from bmdp_gym.cli import main
from bmdp_gym.cli.options import parse_settings
from bmdp_gym.envs.naming import full_id, own_specs


def test_envs_lists_and_describes_every_environment(capsys):
    assert main(["envs"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert listed == [spec.id for spec in own_specs()]
    assert all(main(["envs", name]) == 0 for name in listed)
    assert "epsilon=0.3" in capsys.readouterr().out


def test_output_survives_a_narrow_encoding(monkeypatch):
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["envs", "TwoState"]) == main(["corrupt", "--help"]) == 0
    assert b"--budget" in output.buffer.getvalue()


def test_record_and_then_corrupt(capsys):
    record = "record TwoState lab/run-v0 --episodes 4 --horizon 150 --set n_contexts=30"
    assert main(record.split()) == 0
    assert (
        main(["corrupt", "lab/run-v0", "lab/noisy-v0", "--episodes", "0.5", "--actions", "0.1"])
        == 0
    )
    output = capsys.readouterr().out
    assert "lab/run-v0: 4 episodes, 600 steps" in output
    assert "0 observations and 30 actions are corrupted, in 2 episodes" in output
    assert minari.load_dataset("lab/noisy-v0").observation_space.n == 30


def test_another_environment_is_recorded_behind_the_block_wrapper():
    command = (
        "record FrozenLake-v1 lake-v0 --episodes 3 --set is_slippery=False --block n_contexts=48"
    )
    assert main(command.split()) == 0
    dataset = minari.load_dataset("lake-v0")
    assert dataset.observation_space.n == 48 and dataset.env_spec.kwargs["is_slippery"] is False


def test_options_replace_the_values_of_a_recipe(tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text(
        'dataset_id="a-v0"\nenv="TwoState"\nepisodes=9\nhorizon=7\n[keywords]\nn_contexts=8'
    )
    assert main(["record", str(path), "b-v0", "--episodes", "2", "--set", "epsilon=0.1"]) == 0
    dataset = minari.load_dataset("b-v0")
    assert (dataset.total_steps, dataset.observation_space.n) == (14, 8)
    assert dataset.env_spec.kwargs["epsilon"] == 0.1


@pytest.mark.parametrize(
    "name", ["TwoState", "two-state", "two_state", "TwoState-v0", "bmdp_gym/TwoState"]
)
def test_short_names(name):
    assert full_id(name) == "bmdp_gym/TwoState-v0"


def test_settings_are_read_as_people_type_them():
    typed = ["a=1", "b = .5", "c=FALSE", "d=None", "e=[1, true]", "f=['S.G']", "map-name=8x8"]
    expected = {"a": 1, "b": 0.5, "c": False, "d": None, "e": [1, True], "f": ["S.G"]}
    assert parse_settings(typed) == expected | {"map_name": "8x8"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("envs Nothing", "no environment 'Nothing'"),
        ("record Nothing run-v0 --episodes 1", "one of TwoState"),
        ("record TwoState run-v0", "--episodes"),
        ("record TwoState run --episodes 1", "invalid dataset id"),
        ("record TwoState run-v0 --episodes 0", "episodes must be"),
        ("record TwoState run-v0 --episodes 1 --set epsilon", "KEY=VALUE"),
        ("record TwoState run-v0 --episodes 1 --set epsilon=0,3", "epsilon must be a number"),
        ("record TwoState run-v0 --episodes 1 --set zipf=1 --set zipf=2", "twice"),
        ("record TwoState run-v0 --episodes 1 --set horizon=9 --horizon 5", "two horizons"),
        ("record Random run-v0 --episodes 1 --set n_contexts=2", "more states"),
        ("record FrozenLake-v1 run-v0 --episodes 1 --set slippery=1", "slippery"),
        ("record CartPole-v1 run-v0 --episodes 1 --block n_contexts=9", "needs Discrete"),
        ("record missing.toml", "missing.toml"),
        ("corrupt missing-v0 run-v0 --actions 0.1", "no Minari dataset missing-v0"),
        ("corrupt missing-v0 run-v0 --actions 20", "from 0 to 1"),
    ],
)
def test_bad_input_gets_one_line(command, message, capsys):
    assert main(command.split()) != 0
    output, error = capsys.readouterr()
    assert not output and error.count("\n") == 1 and message in error
    assert minari.list_local_datasets() == {}


def test_corruption_that_changes_nothing_says_so(capsys):
    assert main(["record", "TwoState", "lab/run-v0", "--episodes", "4"]) == 0
    assert main(["corrupt", "lab/run-v0", "lab/noisy-v0", "--contexts", "0.1"]) == 0
    assert "warning" not in capsys.readouterr().err
    assert main(["corrupt", "lab/run-v0", "lab/same-v0", "--episodes", "0.5"]) == 0
    assert "warning: nothing was corrupted" in capsys.readouterr().err
