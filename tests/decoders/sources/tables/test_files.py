"""One table, as people really save it, and the other things that a source can be."""

import bz2
import gzip
import json
import lzma
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import decoders
from decoders import sources
from decoders.sources import locating
from decoders.sources.options import Options
from tests.decoders.plain import content, edges, walks

pytestmark = pytest.mark.filterwarnings("error")

CSV = "episode,observation,action,reward\n0,é,up,0.5\n0,NA,down,-1\n0,007,,\n1,é,up,2\n1,é,,\n"
EXPECTED = {
    "walks": [["é", "NA", "007"], ["é", "é"]],
    "actions": ["up", "down", "up"],
    "rewards": [0.5, -1, 2],
    "terminated": [False, False],
}
HEADER, *ROWS = (line.split(",") for line in CSV.splitlines())
RECORDS = [
    {key: float(v) if key == "reward" else v for key, v in zip(HEADER, row, strict=True) if v}
    for row in ROWS
]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)
SAVED = {
    "clean.csv": CSV,
    "CAPITALS.CSV": CSV.replace("episode,observation", "Episode ID,OBSERVATION "),
    "tabs.tsv": CSV.replace(",", "\t"),
    "bars.txt": CSV.replace(",", "|"),
    "german.csv": CSV.replace(",", ";").replace("0.5", "0,5"),
    "quoted-comma.csv": CSV.replace("0.5", '"0,5"').replace("-1", "−1"),
    "excel.csv": "\ufeffsep=,\r\n" + CSV.replace("\n", ",\r\n") + ",,,,\r\n",
    "mark.csv": "\ufeff" + CSV,
    "mac.csv": CSV.replace("\n", "\r"),
    "title.csv": 'Observations,,,\n\n# the "May export\n' + CSV,
    "gaps.csv": CSV.replace("\n0,NA", "\n\n,,,\n   \n0,NA").rstrip(),
    "spaces.csv": CSV.replace(",", ", "),
    "log.csv.gz": gzip.compress(CSV.encode()),
    "log.csv.bz2": bz2.compress(CSV.encode()),
    "log.csv.xz": lzma.compress(CSV.encode()),
    "log.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "log.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "log.ndjson.gz": gzip.compress(JSONL.encode()),
    "mixed.jsonl": JSONL.replace('"0"', "0", 1)
    .replace("}", ', "x": []}', 1)
    .replace("2.0", '2, "x": 1'),
}


def write(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_same_episodes(tmp_path, name):
    assert content(decoders.read(write(tmp_path / name, SAVED[name]))) == EXPECTED


def test_typed_tables_give_the_same_episodes(tmp_path):
    frame = pd.DataFrame(RECORDS)
    frame.astype({"observation": "category"}).to_parquet(tmp_path / "log.parquet")
    table = pa.Table.from_pylist(RECORDS)
    for source in (frame, table, table.to_batches()[0], str(tmp_path / "log.parquet")):
        assert content(decoders.read(source)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    path = write(tmp_path / "log.csv", CSV.encode(encoding))
    with pytest.raises(ValueError, match=r"not utf-8 text.*--encoding"):
        decoders.read(path)
    assert content(decoders.read(path, encoding=encoding)) == EXPECTED


@pytest.mark.parametrize("ids", [["2024-01-01", "2024-01-01 00:00"], [2**64, 2**64 + 1]])
def test_json_ids_stay_as_typed(tmp_path, ids):
    lines = "".join(json.dumps({"observation": name}) + "\n" for name in ids)
    assert walks(decoders.read(write(tmp_path / "log.jsonl", lines))) == [list(map(str, ids))]


BROKEN = {
    "empty.csv": ("", "the file is empty"),
    "cut.csv": (CSV[:-3], "row 6 has 2 cells, but the header 4"),
    "cut.csv.gz": (SAVED["log.csv.gz"][:-9], "damaged or cut short"),
    "cut.csv.xz": (SAVED["log.csv.xz"][:-20], "damaged or cut short"),
    "cut.jsonl": (JSONL[:-5], "line 5 is not a whole JSON object"),
    "cut.parquet": (b"PAR1 and no more", "damaged or cut short"),
    "bare-comma.csv": (CSV.replace("0.5", "0,5"), "row 2 has 5 cells"),
    "thousands.csv": (CSV.replace("0.5", '"1,234"'), "row 2: .* decimal comma or a thousands"),
    "both.csv": (SAVED["german.csv"].replace("-1", "1.23"), "row 3: .* others have a comma"),
    "twice.csv": (CSV + CSV, "row 7 repeats the header"),
    "quote.csv": ('episode,observation\n0,a\n0,"\n0,b\n0,c\n0,d\n', "row 3 opens a quote"),
    "cut-in-quote.csv": ('episode,observation\n0,a\n0,b\n0,"hal', "row 4 .*quote"),
    "deep.jsonl": ('{"observation": ' + "[" * 99 + "]" * 99 + "}", "nested more than 32 deep"),
    "keys.jsonl": ('{"observation": {"a": 1}}\n{"observation": {"b": 1}}', "differ in their keys"),
    "latin.jsonl": ('{"observation": "é"}'.encode("cp1252"), "line 1 .*utf-8"),
    "wide.csv": ("observation" + "," * 400_000, "columns are more than the limit"),
    "long.csv": ("observation\n" + "a" * 3_000_000, "row 2 is longer than 1 MB"),
    "array.json": (json.dumps(RECORDS), "JSON array"),
    "book.xlsx": ("PK", r"\.xlsx files are unsupported"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_gets_one_line(tmp_path, name):
    data, message = BROKEN[name]
    with pytest.raises(ValueError, match=f"{name}.*{message}") as raised:
        decoders.read(write(tmp_path / name, data))
    assert "\n" not in str(raised.value)


def test_json_may_change_after_its_first_lines(tmp_path, monkeypatch):
    monkeypatch.setattr("decoders.sources.tables.json_table.TYPING_LINES", 1)
    for values in ([1, 2**63 + 1, "x"], [[1, 2], [0.5, 3]], [None, 1, 2]):
        lines = [json.dumps({"observation": v, f"unused {n}": n}) for n, v in enumerate(values)]
        path = write(tmp_path / "log.jsonl", "\n".join(lines))
        expected = list(map(str, values)) if "x" in values else [v for v in values if v]
        with warnings.catch_warnings(action="ignore"):
            assert walks(decoders.read(path)) == [expected]


def test_long_text_that_repeats_is_held_once(tmp_path):
    texts = pa.DictionaryArray.from_arrays([0, 1] * 1000, ["a" * 10_000, "b" * 10_000])
    pq.write_table(pa.table({"observation": texts}), tmp_path / "log.parquet", store_schema=False)
    (log,) = locating.open_logs(tmp_path / "log.parquet", Options())
    assert sum(chunk.nbytes for chunk in log._samples()) < 100_000
    assert decoders.count(tmp_path / "log.parquet").count.tolist() == [1000, 999]


def test_a_quote_that_may_be_stray_is_pointed_out(tmp_path):
    path = write(tmp_path / "log.csv", 'episode,observation\n0,a\n0,"\n0,"\n0,b\n')
    with pytest.warns(UserWarning, match="spans several lines"):
        decoders.read(path)
    assert walks(decoders.read(write(path, 'episode,observation\n0,"a\nb"\n0,c'))) == [
        ["a\nb", "c"]
    ]


def test_files_keep_their_episodes_apart_unless_joined(tmp_path):
    for number, walk in {2: "ab", 10: "cd"}.items():
        rows = "".join(f"0,{name}\n" for name in walk)
        write(tmp_path / "logs" / f"part-{number}.csv", "episode,observation\n" + rows)
    write(tmp_path / "logs" / "_SUCCESS", "")
    write(tmp_path / "logs" / ".part-2.csv.crc", "")
    episodes = decoders.read(tmp_path / "logs")
    assert walks(episodes) == [["a", "b"], ["c", "d"]]
    assert episodes.names[1] == "part-10.csv:0"
    assert walks(decoders.read(tmp_path / "logs", joined=True)) == [["a", "b", "c", "d"]]


@pytest.mark.parametrize("joined", [True, False])
def test_empty_shards_add_nothing(tmp_path, joined):
    table = pa.table({"observation": [{"room": "a"}, {"room": "b"}], "action": [[0, 1], None]})
    for name, rows in {"a": 0, "b": 2, "c": 0}.items():
        table[:rows].to_pandas().to_parquet(tmp_path / f"{name}.parquet")
    assert walks(decoders.read(tmp_path, joined=joined)) == [[{"room": "a"}, {"room": "b"}]]
    assert decoders.count(tmp_path, joined=joined).n_transitions == 1


def test_a_folder_with_times_is_one_log(tmp_path):
    write(tmp_path / "logs" / "a.csv", "episode,step,observation\n0,0,1\n0,2,3\n")
    pd.DataFrame({"episode": [0], "step": [1], "observation": [2]}).to_parquet(
        tmp_path / "logs/b.pq"
    )
    assert edges(decoders.count(tmp_path / "logs")) == {(1, 0, 2): 1, (2, 0, 3): 1}


def test_sources_of_every_kind_count_together(tmp_path):
    episodes = decoders.Episodes.from_arrays([[1, 2]])
    path = write(tmp_path / "log.csv", "observation\n1\n2\n")
    kinds = [episodes, decoders.count(episodes), path, pa.table({"observation": [1, 2]})]
    assert edges(sources.gather(kinds)) == {(1, 0, 2): 4}
    with pytest.raises(ValueError, match="cannot be turned back"):
        decoders.read(kinds)
    with pytest.raises(ValueError, match=r"other\.csv has actions and .*log\.csv has none"):
        decoders.count([path, write(tmp_path / "other.csv", CSV)])


def test_gather_counts_only_large_logs_that_repeat(tmp_path, monkeypatch):
    ids, vectors = (
        write(tmp_path / "a.csv", CSV),
        write(tmp_path / "b.csv", "obs_0,obs_1" + "\n1,2" * 9),
    )
    assert content(sources.gather(ids)) == EXPECTED
    monkeypatch.setattr(sources, "MODEST_ROWS", 4)
    assert sources.gather(ids).n_transitions == 3
    assert sources.gather(vectors).observations.shape == (9, 2)
    assert sources.gather(pa.table({"observation": [[0, n] for n in range(9)]})).n_steps == 8
    assert sources.gather(pa.table({"observation": [[0, 1]] * 9})).n_contexts == 1


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ("nothing.csv", {}, FileNotFoundError, "no file, folder or Minari dataset 'nothing.csv'"),
        ("some/thing-v0", {}, FileNotFoundError, "no Minari dataset some/thing-v0 in"),
        (".", {}, ValueError, "holds no table"),
        ([], {}, ValueError, "empty"),
        ([7], {}, ValueError, "Episodes.from_arrays"),
        (np.eye(2), {}, ValueError, "episodes or vectors: pass sequences=True"),
        ("x.csv", {"colour": 1}, TypeError, "unknown option 'colour'"),
        (decoders.Episodes.from_arrays([[1, 2]]), {"time": "t"}, ValueError, "not a table"),
    ],
)
def test_what_is_no_source(tmp_path, monkeypatch, source, options, error, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        decoders.read(source, **options)
