"""Logs that could be misread without anybody noticing."""

import warnings
from itertools import pairwise

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import decoders
from bmdp_gym.cli import main
from decoders.sources.tables import log as table_log
from tests.decoders.plain import content, edges, everything, read_text, walks

pytestmark = pytest.mark.filterwarnings("error")

ROWS = np.arange(36)
LOG = pa.table(
    {
        "episode": ROWS // 3,
        "step": ROWS % 3,
        "obs": ROWS % 5,
        "action": pa.array(["a/b", "c d", None] * 12),
    }
)


@pytest.mark.parametrize("columns", [["episode"], ["action"], ["step", "episode"]])
def test_a_partitioned_folder_keeps_its_columns(tmp_path, columns):
    pq.write_to_dataset(
        LOG.drop_columns("step") if columns == ["episode"] else LOG, tmp_path, columns
    )
    episodes = decoders.read(tmp_path)
    assert content(episodes.select(episodes.names == 7)) == content(decoders.read(LOG[21:24]))
    assert everything(decoders.count(tmp_path)) == everything(decoders.count(LOG))


def test_a_partition_that_lost_the_order_is_refused(tmp_path):
    pq.write_to_dataset(LOG.drop_columns("step"), tmp_path, ["action"])
    with pytest.raises(ValueError, match="split by action lose the order"):
        decoders.read(tmp_path)


def test_a_folder_names_all_that_it_skips(tmp_path):
    logs, other = tmp_path / "logs", tmp_path / "other"
    logs.mkdir(), other.mkdir()
    for at, path in enumerate([logs / "a.parquet", logs / "b.parquet.gzip", other / "c.pq"]):
        pq.write_table(pa.table({"obs": [at, at]}), path)
    (logs / "linked").symlink_to(other)
    (other / "loop").symlink_to(logs)
    for name in ("notes.txt", "_old.csv", "_SUCCESS", "model.npz"):
        (logs / name).touch()
    skipped = "skipped '_old.csv', 'linked/loop', 'model.npz', 'notes.txt';"
    with pytest.warns(UserWarning, match=skipped):
        assert walks(decoders.read(logs)) == [[0, 0], [1, 1], [2, 2]]


def test_an_autoreset_is_no_transition(tmp_path):
    text = "obs,action,next_obs,terminated s,0,m,0 m,0,end,1 ,,, end,1,s,0"
    with pytest.warns(UserWarning, match="row 5: this row .* is dropped"):
        assert walks(read_text(tmp_path, text)) == [["s", "m", "end"]]
    assert read_text(tmp_path, text, autoreset=False).n_steps == 3


def test_one_chance_meeting_in_a_shuffled_log_is_no_autoreset(tmp_path):
    assert read_text(tmp_path, "obs,next_obs,done a,b,1 b,c,0 a,d,0 c,a,0 b,d,0").n_steps == 5


def vector_log(copies, mode):
    """What a user would log, and which of its rows are real."""
    settings = {"max_episode_steps": 9, "vector_kwargs": {"autoreset_mode": mode}}
    envs, rng = gym.make_vec("FrozenLake-v1", copies, "sync", **settings), np.random.default_rng(0)
    obs, rows = envs.reset(seed=0)[0], []
    for _ in range(60):
        action = rng.integers(4, size=copies)
        rows.append((obs, action, *envs.step(action)[:4]))
        obs = rows[-1][2]
    names = ["obs", "action", "next_obs", "reward", "terminated", "truncated"]
    log = dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True))
    return pa.table(log), ~np.append(np.zeros(copies, bool), log["terminated"] | log["truncated"])[
        :-copies
    ]


@pytest.mark.parametrize("copies", [1, 5])
def test_the_resets_of_a_real_vector_environment(monkeypatch, copies):
    log, is_real = vector_log(copies, gym.vector.AutoresetMode.NEXT_STEP)
    expected = edges(decoders.count(log.filter(is_real)))
    monkeypatch.setattr(table_log, "CHUNK_ROWS", 23)
    for function in (decoders.read, decoders.count):
        with pytest.warns(UserWarning, match=rf"dropped.*\({np.sum(~is_real)} such"):
            assert edges(decoders.count(function(log))) == expected
    log, _ = vector_log(copies, gym.vector.AutoresetMode.SAME_STEP)
    episodes = decoders.read(log)
    assert (episodes.n_steps, episodes.first_steps) == (len(log), None)
    assert episodes.unlogged[episodes.last_rows[episodes.terminated]].all()


def reset_log(starts, lengths, is_next_step):
    """Episodes from these starts that pay at their last step, and end in an id of their own."""
    rows = []
    for start, following, length in zip(starts, np.roll(starts, -1), lengths, strict=True):
        walk = [start, *range(100, 99 + length), 200 if is_next_step else following]
        rows += [(x, y, at == length - 1) for at, (x, y) in enumerate(pairwise(walk))]
        rows += [(200, following, False)] * is_next_step
    obs, next_obs, done = zip(*rows, strict=True)
    return pa.table({"obs": obs, "next_obs": next_obs, "reward": done, "terminated": done})


@pytest.mark.parametrize("is_next_step", [False, True])
@pytest.mark.parametrize(("n_starts", "longest"), [(1, 6), (8, 6), (99, 3)])
def test_a_row_is_dropped_only_if_it_is_proved_a_reset(is_next_step, n_starts, longest):
    rng = np.random.default_rng(0)
    lengths = rng.integers(3, longest + 1, size=40)
    log = reset_log(rng.integers(n_starts, size=40), lengths, is_next_step)
    with warnings.catch_warnings(action="ignore"):
        assert decoders.read(log).lengths.tolist() == lengths.tolist()


def test_resets_that_cannot_be_told_from_steps_need_the_option():
    log = reset_log(np.arange(40), 3 + np.arange(40) % 3, is_next_step=False)
    with pytest.raises(ValueError, match="autoreset=False"):
        decoders.read(log)
    assert decoders.read(log, autoreset=False).n_steps == len(log)


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("act", "action"),
        ("rew", "reward"),
        ("datetime", "time"),
        ("createdAt", "time"),
        ("was_done", "terminated"),
        ("next_state", "next_observation"),
        ("action_prob", "propensity"),
    ],
)
def test_an_unused_column_that_looks_like_a_role_is_pointed_out(tmp_path, name, role):
    text = f"episode,obs,{name},format,update 0,a,1,1,1 0,b,1,1,1"
    with pytest.warns(UserWarning, match=f"'{name}' is not used; .* with {role}="):
        read_text(tmp_path, text)
    read_text(tmp_path, text, **{role: False})


def test_the_command_prints_the_roles(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("user,Obs,note\n" + "0,a,\n0,b,\n" * 9)
    flags = ["--episode", "user", "--states", "1", "--method", "spectral"]
    assert main(["decode", str(tmp_path / "log.csv"), *flags]) == 0
    assert "observation = 'Obs'; episode = 'user'; unused: 'note'" in capsys.readouterr().err


@pytest.mark.parametrize("function", [decoders.read, decoders.count])
@pytest.mark.parametrize("at_once", [1, 3])
def test_ids_that_start_again_are_not_joined(function, at_once):
    rows = np.arange(600)
    run = pa.table({"episode": rows // (4 * at_once) * at_once + rows % at_once, "obs": rows % 7})
    with pytest.raises(ValueError, match=r"row 600: the episode 0 comes again.*interleaved=False"):
        function(pa.concat_tables([run, run[:300]]))
    numbered = run.append_column("step", pa.array(rows // at_once % 4))
    expected = decoders.count([run, run[:300]])
    found = function(pa.concat_tables([numbered, numbered[:300]]))
    assert everything(decoders.count(found)) == everything(expected)


def test_the_caller_says_what_a_returning_id_means(tmp_path):
    text = "episode,obs 0,a 0,b 1,c 1,d 0,e 0,f"
    assert read_text(tmp_path, text, interleaved=False).lengths.tolist() == [1, 1, 1]
    assert read_text(tmp_path, text, interleaved=True).lengths.tolist() == [3, 1]


def test_runs_with_marked_ends_may_be_appended(tmp_path):
    episodes = read_text(tmp_path, "episode,obs,action 0,a,0 0,b, 1,c,1 1,d, 0,e,0 0,f,")
    assert (walks(episodes), episodes.resumed) == ([["a", "b"], ["e", "f"], ["c", "d"]], None)


def test_an_interleaved_log_pasted_twice_is_pointed_out():
    log = pa.table({"episode": ROWS % 2, "obs": ROWS % 5})
    with pytest.warns(UserWarning, match="pasted twice"):
        decoders.read(pa.concat_tables([log, log]))


@pytest.mark.parametrize("cell", ['"1,250.25"', '"1.250,25"', '"1~250,25"', "1'250.25"])
def test_a_number_with_both_marks_is_clear(tmp_path, cell):
    assert read_text(tmp_path, f"obs,reward a,{cell} b,950").rewards.tolist() == [1250.25, 950]


def test_a_point_in_a_semicolon_file_may_mark_thousands(tmp_path):
    text = "obs;reward a;1.250 b;999 c;"
    with pytest.raises(ValueError, match=r"the point in 1.250 .*--decimal"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, decimal=",").rewards.tolist() == [1250, 999]
    assert read_text(tmp_path, text, decimal=".").rewards.tolist() == [1.25, 999]
    assert read_text(tmp_path, text.replace("999", "0.5")).rewards.tolist() == [1.25, 0.5]
    both = 'obs,reward a,"1,250.5" b,"2,000" c,'
    assert read_text(tmp_path, both, decimal=".").rewards.tolist() == [1250.5, 2000]


def test_readers_hand_their_warnings_back(tmp_path):
    """So that they reach the caller from a cluster's workers."""
    from decoders.sources.locating import open_logs
    from decoders.sources.options import Options

    (tmp_path / "log.csv").write_text('episode,observation\n0,a\n0,"\n0,"\n0,b\n')
    with warnings.catch_warnings(action="error"):
        (log,) = open_logs(tmp_path / "log.csv", Options())
        (warning,) = log.count(map)[1]
    assert "spans several lines" in warning
