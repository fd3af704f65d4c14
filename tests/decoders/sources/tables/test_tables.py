"""What the rows of a table mean."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import decoders
from tests.decoders.plain import content, edges, read_text, walks

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path):
    return partial(read_text, tmp_path)


def test_a_rows_action_and_reward_lead_to_the_next_row(read):
    episodes = read("episode,observation,action,reward b,5,1,0.5 a,7,0,2 b,6,, a,8,1,3 a,7,,")
    assert content(episodes) == {
        "walks": [[5, 6], [7, 8, 7]],
        "actions": [1, 0, 1],
        "rewards": [0.5, 2, 3],
        "terminated": [False, False],
    }
    assert episodes.names.tolist() == ["b", "a"]


def test_ids_stay_as_typed(read):
    ids = ["NA", "null", "007", "7", "7.0", "NaN", "true", "1e3", str(2**64)]
    assert walks(read(" ".join(["observation", *ids]))) == [ids]
    assert walks(read("episode,observation 7,a 007,b 7,c 007,d")) == [["a", "c"], ["b", "d"]]


def test_text_that_spells_integers_becomes_integers(read):
    episodes = read("observation,action,reward 10,1.0,1 -2,3.0,1 9,NA,NA")
    assert (walks(episodes), episodes.actions.tolist()) == ([[10, -2, 9]], [1, 3])


def test_rows_may_be_transitions(read):
    rows = "a,0,b,1,0 b,1,c,2,1 c,0,a,3,0 b,0,b,4,0"
    assert content(read(f"obs,action,next_obs,reward,done {rows}")) == {
        "walks": [["a", "b", "c"], ["c", "a"], ["b", "b"]],
        "actions": [0, 1, 0, 0],
        "rewards": [1, 2, 3, 4],
        "terminated": [True, False, False],
    }


@pytest.mark.parametrize(
    ("rows", "terminated"),
    [
        ("a,0,False,False b,,, c,1,False,True d,,,", None),
        ("a,0,True,False b,,, c,1,False,True d,,,", [True, False]),
        ("a,0,, b,,true, c,1,, d,,,true", [True, False]),
    ],
)
def test_flags_end_episodes(read, rows, terminated):
    episodes = read(f"observation,action,terminated,truncated {rows}")
    assert walks(episodes) == [["a", "b"], ["c", "d"]]
    assert episodes.has_terminated.tolist() == (terminated or [False, False])


@pytest.mark.parametrize(
    "times",
    [
        ("10", "9", "100"),
        ("1.5", "-2", "1e2"),
        ("1700000000000000002", "1700000000000000001", "1700000000000000003"),
        ("2024-01-02~10:00:00", "2024-01-01~23:00:00", "2024-02-01~00:00:00.5"),
        ("2024-01-01T10:00:00Z", "2024-01-01T11:00:00+02:00", "2024-01-01T09:00:00-05:00"),
    ],
)
def test_time_orders_the_rows(read, times):
    text = "time,observation {},b {},a {},c".format(*times)
    assert walks(read(text, time="time")) == [["a", "b", "c"]]
    assert walks(read(text, time=False, episode=False)) == [["b", "a", "c"]]


def test_equal_times_keep_the_order_of_rows_that_are_in_order(read):
    assert walks(read("time,observation 1,b 1,a 2,c")) == [["b", "a", "c"]]


def test_options_name_the_columns(read):
    text = "user,page,action,click 1,a,x,left 1,b,y,"
    episodes = read(text, episode="user", observation="Page", action="click")
    assert (walks(episodes), episodes.actions.tolist()) == ([["a", "b"]], ["left"])
    assert read(text, episode="user", observation="action").actions is None


def test_a_column_that_may_hold_episodes_is_pointed_out(read):
    with pytest.warns(UserWarning, match="one episode; if one of 'session'"):
        read("session,observation 1,a 2,b")


def test_ids_that_look_alike_are_pointed_out(read):
    with pytest.warns(UserWarning, match="' a' and 'a' count as two observations"):
        assert walks(read("observation a ~a")) == [["a", " a"]]
    with pytest.warns(UserWarning, match="count as two observations"):
        read("observation \u00e9 e\u0301")
    with pytest.warns(UserWarning, match="'Up' and 'up' count as two actions"):
        read("observation,action a,up A,Up a,")
    assert walks(read("observation 1 ~1~ 2")) == [[1, 1, 2]]


def test_empty_columns_are_absent_columns(read):
    episodes = read("episode,observation,action,reward 0,a,, 0,b,,")
    assert (walks(episodes), episodes.actions, episodes.rewards) == ([["a", "b"]], None, None)


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("x1,x2", {"observation": ["x1", "x2"]}),
        ("x1,x2", {"observation": "x*"}),
        ("obs_9,obs_10", {}),
    ],
)
def test_several_columns_form_a_vector(read, header, options):
    assert walks(read(f"{header} 0.5,1 2,-3e1", **options)) == [[[0.5, 1], [2, -30]]]


def test_list_and_dict_columns(tmp_path):
    vectors = [[0.5, 1.0], [2.0, 3.0], None, [4.0, 5.0], [6.0, 7.0]]
    with pytest.warns(UserWarning, match="row 3"):
        assert walks(decoders.read(pa.table({"observation": vectors}))) == [
            vectors[:2],
            vectors[3:],
        ]

    dicts = [{"room": "hall", "noise": n, "at": [n % 2, 0]} for n in range(3)]
    pq.write_table(pa.table({"observation": dicts}), tmp_path / "log.parquet")
    pd.DataFrame({"observation": dicts}).to_json(
        tmp_path / "log.jsonl", orient="records", lines=True
    )
    for name in ("log.parquet", "log.jsonl"):
        assert walks(decoders.read(tmp_path / name)) == [dicts]
        assert decoders.count(tmp_path / name, keys=["room", "at"]).n_contexts == 2


def test_frames_as_pandas_users_build_them():
    frame = pd.DataFrame(
        {
            "episode": pd.Categorical(["b", "b", "a", "a"]),
            "time": pd.to_datetime([2, 1, 1, 2], unit="D", utc=True),
            "observation": [1, "x", 2.5, "x"],
            "action": [np.nan, 1, 0, np.nan],
            "notes": [object()] * 4,
        }
    )
    expected = {("x", 1, "1"): 1, ("2.5", 0, "x"): 1}
    assert (
        edges(decoders.count(frame))
        == edges(decoders.count(frame.set_index("episode")))
        == expected
    )
    hands = [(14, 3, False), (12, 3, True)]
    assert decoders.count(pd.DataFrame({"observation": hands})).contexts.lookup(hands).tolist() == [
        1,
        0,
    ]
    images = pd.DataFrame({"observation": [np.full((2, 3), n) for n in range(4)]})
    assert decoders.read(images).observations.shape == (4, 2, 3)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("episode,state 0,1", {}, "no column 'observation' among 'episode', 'state'"),
        ("observation 1 2", {"action": "move"}, "no column 'move'"),
        ("observation,Observation 1,2", {}, "several columns could be the observation"),
        ("a,b 1,2", {"observation": "a", "action": "a"}, "cannot be both"),
        ("observation", {}, "no transitions"),
        ("episode,observation,action 0,,0 1,,1", {}, "no transitions"),
        ("episode,observation 0,a 1,b", {}, "no transitions"),
        ("episode,observation 0,a ,b 0,c", {}, "row 3: the episode is missing"),
        ("episode,time,observation 0,1,a 0,,b", {}, "row 3: the time is missing"),
        ("time,observation 01/02/2024,a 02/01/2024,b", {}, "row 2: the time '01/02/2024'"),
        ("time,observation 2024-01-01,a soon,b", {}, "row 3: the time 'soon'"),
        ("observation,reward a,1 b, c,1", {}, "row 3: the reward '' is not a finite number"),
        ("observation,reward a,inf b,", {}, "row 2: the reward 'inf'"),
        ("observation,done a,no b,maybe", {}, "row 3: done is 'maybe'"),
        ("obs_0,obs_1 1,2 3,inf", {}, "row 3: obs_1 is 'inf'"),
        ("obs_0,obs_1 1,2 x,4", {}, "row 3: obs_0 is 'x'"),
        ("observation a b", {"keys": ["x"]}, "not dicts"),
    ],
)
@pytest.mark.parametrize("function", [decoders.read, decoders.count])
def test_faults_are_named_with_their_row(tmp_path, function, text, options, message):
    (tmp_path / "log.csv").write_text(text.replace(" ", "\n"))
    with pytest.raises(ValueError, match=message) as raised:
        function(tmp_path / "log.csv", **options)
    assert "log.csv" in str(raised.value)


@pytest.mark.parametrize(
    ("observations", "message"),
    [
        ([[1, 2], [3]], "row 1: the observation .* differs in length"),
        ([[True], [None]], "row 1: the observation has a missing part"),
        ([[1.0], [np.inf]], "row 1: the observation holds an infinite"),
        ([1.0, 2.0**60], "row 1: .* too large to be exact"),
    ],
)
def test_faults_in_typed_columns(observations, message):
    with pytest.raises(ValueError, match=message):
        decoders.read(pa.table({"observation": observations}))


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"action": [0.13, 0.72, None]}, {}, [0.13, 0.72]),
        ({"action": ["0,13", "1e-05", ""]}, {}, [0.13, 1e-5]),
        ({"action": [[0.5, 1], [2, 3], None]}, {}, [[0.5, 1], [2, 3]]),
        ({"u1": [0.5, 2, None], "u2": [1, 3, None]}, {"action": "u*"}, [[0.5, 1], [2, 3]]),
    ],
)
def test_continuous_actions_are_read_but_not_counted(columns, options, expected):
    table = pa.table({"observation": list("abc")} | columns)
    assert decoders.read(table, **options).actions.tolist() == expected
    with pytest.raises(ValueError, match=r"actions are continuous, such as 0.*--action-bins"):
        decoders.count(table, **options)


def test_continuous_actions_keep_a_long_log_from_being_counted(monkeypatch):
    monkeypatch.setattr("decoders.sources.MODEST_ROWS", 4)
    log = {"observation": np.arange(99) % 2, "action": np.linspace(0, 1, 99)}
    assert decoders.gather(log).actions.tolist() == log["action"].tolist()
    assert decoders.gather(log | {"action": log["observation"] / 2}).n_actions == 2  # doses
