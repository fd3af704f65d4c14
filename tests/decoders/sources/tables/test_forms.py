"""Sequences, files without a header, and other libraries' tables."""

import gzip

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
        "walks": [[1, 2, 3], [2, 1]],
        "actions": ["x", "y", "y"],
        "rewards": [0, 1, 5],
        "terminated": [False, False],
    }
    episodes = read_text(tmp_path, text, observation="path", sequences=";")
    assert (content(episodes), episodes.names.tolist()) == (expected, [2, 4])
    lists = pa.table({"obs": [[1, 2, 3], None, [2, 1]]})
    assert walks(decoders.read(lists, sequences=True)) == expected["walks"]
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
