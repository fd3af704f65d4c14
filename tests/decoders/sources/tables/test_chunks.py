"""Counting in chunks equals reading the whole table, wherever the chunks end."""

import warnings
from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import decoders
from decoders.sources.tables import arranging, linking_kernel, stitching
from decoders.sources.tables import log as table_log
from decoders.sources.tables.habits import Habits
from decoders.sources.tables.remarks import Remarks
from tests.decoders.plain import edges, everything

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    monkeypatch.setattr(stitching, "BUCKETS", 3)
    monkeypatch.setattr(arranging, "MANY", 5)  # so that interleaved rows are linked, not moved
    monkeypatch.setattr(linking_kernel, "FEWEST_BITS", 2)


@st.composite
def tables(draw, optional):
    """Rows with missing values, whose episodes are in order, interleaved or shuffled."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = 20
    ids = draw(st.sampled_from([[3, 1, 2], ["9", "10", "2"], ["9", "10", "10", "9", "x"]]))

    def some(values):
        return [
            None if rng.random() < 0.1 else values[at]
            for at in rng.integers(len(values), size=n_rows)
        ]

    episode = rng.integers(4, size=n_rows)
    episode = np.sort(episode) if draw(st.booleans()) else episode
    columns = {
        "episode": episode.astype(draw(st.sampled_from([int, str, float]))),
        "time": (rng.permutation if draw(st.booleans()) else np.arange)(n_rows) // 2,
        "next_observation": some(ids),
        "action": some(draw(st.sampled_from([[0, 2], [1, 1, 40], ["up", "0"]]))),
        "reward": rng.integers(3, size=n_rows),
        "terminated": rng.random(n_rows) < 0.2,
        "truncated": rng.random(n_rows) < 0.1,
    }
    strides = 1 + rng.integers(6, size=n_rows) // 5
    columns["step"] = [strides[:at][episode[:at] == episode[at]].sum() for at in range(n_rows)]
    if draw(st.booleans()):  # rows without an action have no reward either
        columns["reward"] = pa.array(columns["reward"], mask=np.equal(columns["action"], None))
    chosen = {name: columns[name] for name in optional if draw(st.integers(0, 2))}
    if "action" not in chosen and "reward" in chosen:
        chosen["reward"] = strides
    observations = pa.array(some(ids))
    coded = draw(st.booleans())  # as text comes from Parquet
    return pa.table(
        {"observation": observations.dictionary_encode() if coded else observations} | chosen
    )


def plain_tally(rows):
    found, last = Counter(), {}
    for row in sorted(rows, key=lambda row: row.get("time", 0)):
        before = row if "next_observation" in row else last.get(row.get("episode"))
        last[row.get("episode")] = row
        if before is not None:
            after = row.get("next_observation", row["observation"])
            found[before["observation"], before.get("action", 0), after] += 1
    return {tuple(map(str, step)): n for step, n in found.items() if None not in step}


def with_warnings(function, table):
    with warnings.catch_warnings(record=True, action="always") as caught:
        return function(table), [str(warning.message) for warning in caught]


@given(tables(["episode", "time", "next_observation", "action"]), st.integers(3, 25))
def test_counts_equal_a_plain_tally(monkeypatch, table, chunk_rows):
    monkeypatch.setattr(table_log, "CHUNK_ROWS", chunk_rows)
    time = "time" if "time" in table.column_names else None
    counts = decoders.count(table, time=time, interleaved=True)
    found = {tuple(map(str, step)): n for step, n in edges(counts).items()}
    assert found == plain_tally(table.to_pylist())


@settings(max_examples=35)
@given(
    tables(
        [
            "episode",
            "time",
            "step",
            "next_observation",
            "action",
            "reward",
            "terminated",
            "truncated",
        ]
    ),
    st.integers(3, 12),
)
def test_chunks_change_nothing(monkeypatch, table, chunk_rows):
    options = {"interleaved": chunk_rows % 3 > 0, "autoreset": False}
    if "time" in table.column_names:
        options |= {"time": "time", "gap": 1 if chunk_rows % 2 else None}
    assume("step" not in table.column_names or "episode" in table.column_names)
    try:
        episodes, warned = with_warnings(partial(decoders.read, **options), table)
    except ValueError as error:
        assume("no transitions" not in str(error))
        raise
    monkeypatch.setattr(table_log, "CHUNK_ROWS", chunk_rows)
    counts, warned_in_chunks = with_warnings(partial(decoders.count, **options), table)
    assert everything(counts) == everything(decoders.Counts.from_episodes(episodes))
    assert warned_in_chunks == warned


def test_row_groups_are_counted_apart_and_errors_know_their_row(tmp_path, monkeypatch):
    monkeypatch.setattr(table_log, "CHUNK_ROWS", 4)
    rows = np.arange(30)
    columns = {"episode": rows // 7, "observation": rows % 5, "reward": np.ones(30)}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet", row_group_size=2)
    expected = Counter((row % 5, 0, (row + 1) % 5) for row in range(29) if row % 7 < 6)
    assert edges(decoders.count(tmp_path / "log.parquet")) == expected

    columns["reward"][23] = np.nan  # the last row of a chunk, whose step ends in the next
    pq.write_table(pa.table(columns), tmp_path / "log.parquet", row_group_size=2)
    with pytest.raises(ValueError, match="row 24: the reward nan"):
        decoders.count(tmp_path / "log.parquet")


def test_finished_episodes_are_forgotten_when_ids_ascend():
    rows = np.arange(1000)
    table = pa.table({"episode": rows // 3, "observation": rows % 5, "row": rows})
    pieces = (
        stitching.Piece.of(table[at : at + 200], Habits(), Remarks(), "outer") for at in rows[::200]
    )
    assert len(stitching.stitch(pieces, Habits()).loose) <= 20
