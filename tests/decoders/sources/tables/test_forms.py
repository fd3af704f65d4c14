"""Sequences, files without a header, and other libraries' tables."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import decoders
from decoders.sources.tables import log as table_log
from tests.decoders.plain import content, edges, read_text, walks

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("text", "between"),
    [
        ("a;b;c\nb;a", ";"),
        ("\ufeffa; b ;c\r\n\r\nb;a;;\r\n", ";"),
        (" a  b\tc \rb a\r", " "),
        ("a -> b -> c\nb -> a\n", "->"),
        ("a|b|c|\nb|a|\n", "|"),
        ("abc\nba\n", ""),
    ],
)
def test_one_episode_a_line(tmp_path, monkeypatch, text, between):
    path = tmp_path / "paths.txt.gz"
    path.write_bytes(gzip.compress(text.encode()))
    assert walks(decoders.read(path, sequences=between)) == [["a", "b", "c"], ["b", "a"]]
    monkeypatch.setattr(table_log, "CHUNK_ROWS", 1)
    counts = decoders.count(tmp_path, sequences=between)
    assert edges(counts) == {("a", 0, "b"): 1, ("b", 0, "c"): 1, ("b", 0, "a"): 1}


def test_one_episode_a_cell(tmp_path):
    text = "episode,path,action,reward 0,1;2;3,x;y,0;1 0,,, 0,2;1,y;x,5;0"
    expected = {
        "walks": [[1, 2, 3], [2, 1, None]],
        "actions": ["x", "y", "y", "x"],
        "rewards": [0, 1, 5, 0],
        "terminated": [False, False],
    }
    episodes = read_text(tmp_path, text, observation="path", sequences=";")
    assert (content(episodes), episodes.names.tolist()) == (expected, [2, 4])
    lists = pa.table({"obs": [[1, 2, 3], None, [2, 1]]})
    assert walks(decoders.read(lists, sequences=True)) == [[1, 2, 3], [2, 1]]
    with pytest.raises(ValueError, match="row 2: the actions 'x' are neither"):
        read_text(tmp_path, text.replace("x;y", "x"), observation="path", sequences=";")


def test_a_header_above_lines_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="first line is read as an episode"):
        read_text(tmp_path, "observation a;b", sequences=";")
    assert walks(read_text(tmp_path, "path a;b", sequences=";", header=True)) == [["a", "b"]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0 2 1", {}, [[0, 2, 1]]),
        ("#~states 3 2", {}, [[3, 2]]),
        ("3~ 2~", {}, [[3, 2]]),
        ("1.000e+00 1.200e+01", {}, [[1, 12]]),
        ("sep=; 1;a 1;b", {"episode": 0, "observation": 1}, [["a", "b"]]),
        ("a b", {"header": False}, [["a", "b"]]),
        ("1,a 1,b 2,c", {"episode": 0, "observation": 1}, [["a", "b"], ["c"]]),
        ("1\t0 1\t5", {"episode": "0", "observation": "1"}, [[0, 5]]),
        ("0,1 0,5", {"episode": 0, "observation": 1, "header": False}, [[1, 5]]),
        ("0,5;1 2,5;3", {"observation": [0, 1], "header": False}, [[[0.5, 1], [2.5, 3]]]),
        ("0.5~1 2~3", {"observation": "*", "header": False}, [[[0.5, 1], [2, 3]]]),
        ("user,page 1,a 1,b", {"episode": 0, "observation": 1, "header": True}, [["a", "b"]]),
    ],
)
def test_columns_by_position(tmp_path, text, options, expected):
    assert walks(read_text(tmp_path, text, **options)) == expected


def test_a_first_line_that_could_be_either_is_not_lost_silently(tmp_path):
    with pytest.raises(ValueError, match="could be a header or a row"):
        read_text(tmp_path, "ann,a ann,b", episode=0, observation=1)
    with pytest.warns(UserWarning, match="read as a header"):
        read_text(tmp_path, "0,1 0,5 0,6", episode=0, observation=1)


def test_polars_frames():
    pl = pytest.importorskip("polars")
    columns = {
        "episode": ["x", "x", "x"],
        "observation": [{"room": name, "bag": ["key", name]} for name in "aba"],
        "action": ["up", "down", None],
        "done": ["no", "yes", None],
    }
    expected = content(decoders.read(pa.table(columns)))
    frame = pl.DataFrame(columns)
    coded = frame.cast({"episode": pl.Categorical, "action": pl.Enum(["up", "down"])})
    for source in (frame, coded, frame.lazy()):
        assert content(decoders.read(source)) == expected
    wide = pl.Series([2**70, 1], dtype=pl.Int128)
    assert walks(decoders.read(wide)) == [[str(2**70), "1"]]
    assert walks(decoders.read(coded, observation="action", episode=False)) == [["up", "down"]]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["a", "b", "a"], pa.string_view()),
        (["a", "b", "a"], pa.binary_view()),
        ([[1, 2], [3, 4], [5, 6]], pa.list_view(pa.int8())),
        ([{"a": "x"}, {"a": "y"}, {"a": "z"}], pa.struct({"a": pa.string_view()})),
    ],
)
def test_view_types(values, kind):
    table = pa.table({"observation": pa.array(values, kind)})
    assert walks(decoders.read(table[1:])) == [values[1:]]


def test_one_step_a_column_with_one_flag_an_episode(tmp_path):
    text = "id,m1,m2,m3,terminated 7,a,a,b,1 8,b,c,,0"
    episodes = read_text(tmp_path, text, episode="id", observation="m*", sequences=True)
    assert walks(episodes) == [["a", "a", "b"], ["b", "c"]]
    assert (episodes.names.tolist(), episodes.terminated.tolist()) == ([7, 8], [True, False])


def test_lists_in_a_row_are_not_taken_for_vectors():
    with pytest.raises(ValueError, match="pass sequences=True"):
        decoders.read(pa.table({"obs": [[0, 1]] * 2, "reward": [[0, 1]] * 2}))


@pytest.mark.parametrize(
    "text", ['"x","y" "a",1,2 "b",3,4', '"x"~"y" "1"~1~2 "2"~3~4', "x,y 1,1,2 2,3,4"]
)
def test_row_names_have_no_header(tmp_path, text):
    assert walks(read_text(tmp_path, text, observation=["x", "y"])) == [[[1, 2], [3, 4]]]


def test_columns_of_words_form_one_observation(tmp_path):
    text = "page,items home,1 cart,2 ,2"
    episodes = read_text(tmp_path, text, observation=["page", "items"])
    assert walks(episodes) == [[("home", 1), ("cart", 2), ("", 2)]]
    assert decoders.count(episodes).contexts.lookup([["cart", 2], ["cart", 1]]).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ([np.array([0, 1, 0]), np.array([1, 1])], {}),
        ([pd.Series([0, 1, 0]), [1, 1]], {}),
        (np.array([[0, 1, 0], [1, 1, np.nan]]), {"sequences": True}),
        ({"obs": np.array([[0, 1, 0], [1, 1, -1]])}, {"sequences": True, "missing": -1}),
        ({"obs": [np.array([0, 1, 0]), np.array([1, 1])]}, {"sequences": True}),
    ],
)
def test_arrays_by_episode(source, options):
    assert walks(decoders.read(source, **options)) == [[0, 1, 0], [1, 1]]


def test_a_marker_is_no_observation_but_may_be_a_reward(tmp_path):
    text = "episode,obs,action,reward 0,1,0,-1 0,2,-1,-1 0,-1.0,-1,-1"
    found = content(read_text(tmp_path, text, missing=-1))
    assert (found["walks"], found["rewards"]) == ([[1, 2]], [-1])


def test_a_vector_keeps_its_other_cells(tmp_path):
    (tmp_path / "log.csv").write_text("obs_0,obs_1\n1,2\n3,NA\n?,4\n")
    lists = pa.table({"obs": [[1, 2], [3, None], [-9, 4]]})
    for episodes in decoders.read(tmp_path, missing="?"), decoders.read(lists, missing=-9):
        np.testing.assert_equal(episodes.observations, [[1, 2], [3, np.nan], [np.nan, 4]])
        assert episodes.is_unlogged.tolist() == [False, True, True]


def test_binned_values_are_ids():
    bins = pd.cut(pd.Series([1, 7, 2]), [0, 5, 10])
    assert walks(episodes := decoders.read(bins)) == [["(0, 5]", "(5, 10]", "(0, 5]"]]
    assert decoders.count(episodes).contexts.lookup(bins).tolist() == [0, 1, 0]


def test_a_named_range_index_orders_a_parquet_file(tmp_path, monkeypatch):
    monkeypatch.setattr(table_log, "CHUNK_ROWS", 2)
    frame = pd.DataFrame({"obs": list("cba")}, pd.RangeIndex(2, -1, -1, name="step"))
    frame.to_parquet(tmp_path / "log.parquet", row_group_size=2)
    assert walks(decoders.read(tmp_path / "log.parquet")) == [["a", "b", "c"]]
