"""Random episodes come back the same from every convention for ends, in every form."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import decoders
from decoders.sources.tables import log as table_log
from tests.decoders.plain import content, everything

pytestmark = pytest.mark.filterwarnings("error")

# For each writer, its flags on a last step that terminated, and on one that hit a time limit.
WRITERS = {
    "none": {},
    "Gymnasium": {"terminated": (1, 0), "truncated": (0, 1)},
    "Gymnasium, both set": {"terminations": (1, 0), "truncations": (1, 1)},
    "a loop with done for terminated": {"done": (1, 0), "truncated": (0, 1)},
    "old Gym": {"is_done": (1, 1)},
    "Stable-Baselines3": {"dones": (1, 1), "timeouts": (0, 1)},
    "D4RL": {"terminals": (1, 0), "timeouts": (0, 1)},
    "d3rlpy": {"episode_terminals": (1, 1), "terminals": (1, 0)},
    "RLDS": {"is_last": (1, 1), "is_terminal": (1, 0)},
    "SCOPE-RL": {"done": (1, 1), "terminal": (0, 1)},
    "RLlib": {"dones": (1, 1), "terminateds": (1, 0), "truncateds": (0, 1)},
}


@dataclass
class Episode:
    observations: list
    actions: list
    rewards: list
    terminated: bool


def draw_episodes(rng):
    """The final observations differ from all others, so that no log passes for one of resets."""
    return [
        Episode(
            [*rng.integers(4, size=n).tolist(), 9],
            rng.integers(2, size=n).tolist(),
            rng.integers(-1, 3, size=n).tolist(),
            bool(rng.integers(2)),
        )
        for n in rng.integers(1, 5, size=rng.integers(2, 6))
    ]


def rows_of(episode, writer, form):
    steps = zip(episode.observations, episode.actions, episode.rewards, strict=False)
    rows = [{"obs": x, "action": a, "reward": r} for x, a, r in steps]
    if form == "transitions":
        for row, after in zip(rows, episode.observations[1:], strict=True):
            row["next_obs"] = after
    flagged = len(rows) - (writer != "RLDS")
    if form == "final row":
        junk = 1 if writer == "RLDS" else None
        rows.append({"obs": episode.observations[-1], "action": junk, "reward": junk})
    for name, values in WRITERS[writer].items():
        for at, row in enumerate(rows):
            row[name] = values[not episode.terminated] * (at == flagged)
    return rows


def lay_out(episodes, layout, rng):
    """The table of each episode's rows, and the options that read it."""
    if layout == "lists":
        rows = [{key: [row[key] for row in rows] for key in rows[0]} for rows in episodes]
        return pa.Table.from_pylist(rows), {"sequences": True}
    if layout == "wide":
        keys = list(episodes[0][0])
        columns = {
            f"{key}.{at}": [rows[at][key] if at < len(rows) else None for rows in episodes]
            for key in keys
            for at in range(5)
        }
        options = {"observation": "obs.*", "action": "action.*", "reward": "reward.*"}
        return pa.table(columns), options | {"sequences": True}
    rows = [
        row | {"episode": number, "step": at + 1}
        for number, rows in enumerate(episodes)
        for at, row in enumerate(rows)
    ]
    if layout == "interleaved":
        rows.sort(key=lambda row: row["step"])
    elif layout == "shuffled":
        rng.shuffle(rows)
    dropped = {"bare": ["episode", "step"], "steps": ["episode"], "shuffled": []}
    return pa.Table.from_pylist(rows).drop_columns(dropped.get(layout, ["step"])), {}


@settings(max_examples=70)
@given(
    st.sampled_from(list(WRITERS)),
    st.sampled_from(["steps", "final row", "transitions"]),
    st.sampled_from(["ids", "bare", "steps", "interleaved", "shuffled", "lists", "wide"]),
    st.sampled_from(["memory", "csv", "parquet"]),
    st.integers(2, 12),
    st.integers(0, 2**32),
)
def test_episodes_come_back(tmp_path, monkeypatch, writer, form, layout, kind, chunk_rows, seed):
    writer = "none" if layout == "wide" else writer
    form = "final row" if writer == "RLDS" else form
    assume(writer != "none" or layout != "bare" or form == "final row")
    assume(layout != "wide" or form != "transitions")
    rng = np.random.default_rng(seed)
    episodes = draw_episodes(rng)
    assume(layout != "steps" or any(len(episode.actions) > 1 for episode in episodes[:-1]))
    source, options = lay_out([rows_of(e, writer, form) for e in episodes], layout, rng)
    if layout == "shuffled":
        episodes = [episodes[at] for at in dict.fromkeys(source["episode"].to_pylist())]
    if kind == "parquet":
        pyarrow.parquet.write_table(source, source := tmp_path / "log.parquet", row_group_size=3)
    elif kind == "csv" and layout != "lists":
        pyarrow.csv.write_csv(source, source := tmp_path / "log.csv")

    monkeypatch.setattr(table_log, "CHUNK_ROWS", chunk_rows)
    found = decoders.read(source, **options)
    known = {"none": False, "old Gym": True}
    assert content(found) == {
        "walks": [[*e.observations[:-1], None if form == "steps" else 9] for e in episodes],
        "actions": [action for e in episodes for action in e.actions],
        "rewards": [reward for e in episodes for reward in e.rewards],
        "terminated": [known.get(writer, e.terminated) for e in episodes],
    }
    assert (found.first_steps, found.resumed, found.interrupted) == (None, None, None)
    assert everything(decoders.count(source, **options)) == everything(decoders.count(found))
