import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import decoders
from bmdp_gym.cli import main

QUICK = ["--states", "2", "--method", "two-phase"]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    """Two states that mostly alternate. A page's number is even in one and odd in the other."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(1500) < 0.9) % 2
    pages = 2 * rng.integers(5, size=1500) + states
    users = [f"u{row // 50}" for row in range(1500)]
    frame = pd.DataFrame({"episode": users, "observation": pages})
    frame.to_csv("log.csv", index=False)
    return frame


def test_outputs_hold_the_decoded_states(capsys):
    files = ["--out", "saved", "--labels", "labels.csv", "--report", "report.html"]
    assert main(["decode", "log.csv", "--states", "2", *files]) == 0
    saved, labels = decoders.load("saved"), pd.read_csv("labels.csv")
    assert decoders.misclassification(labels.observation % 2, labels.state) == 0
    assert saved.predict(labels.observation).tolist() == labels.state.tolist()
    assert "log.csv" in Path("report.html").read_text(encoding="utf-8")
    printed = capsys.readouterr().out
    assert "1,470 transitions in 30 episodes: 10 distinct observations" in printed
    assert saved.verdict.helps
    assert str(saved.verdict) in printed
    assert "Expected error" in printed


def test_options_name_the_columns_of_several_sources(log, capsys):
    log = log.set_axis(["user", "page"], axis=1).assign(reward="none", odd=log.observation % 2)
    log.to_parquet("a.parquet")
    log.to_csv("b.tsv", sep="\t")
    columns = ["--episode", "user", "--observation", "page,odd", "--reward", ""]
    assert main(["decode", "a.parquet", "b.tsv", *QUICK, *columns, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["n_transitions"], result["n_episodes"], result["n_contexts"]) == (2940, 60, 10)


def test_distrusted_episodes_go_by_their_ids(monkeypatch, capsys):
    decoded = decoders.decode("log.csv", 2, method="two-phase")
    doubted = replace(decoded, episode_reliability=np.where(np.arange(30) % 20 == 3, 0.1, 0.9))
    monkeypatch.setattr(decoders, "decode", lambda *_, **__: doubted)
    main(["decode", "log.csv", "--json"])
    assert json.loads(capsys.readouterr().out)["distrusted_episodes"] == ["u3", "u23"]
    main(["decode", "log.csv"])
    assert "Distrusted episodes (2): 'u3', 'u23'" in capsys.readouterr().out


def test_a_large_log_is_decoded_from_its_counts(monkeypatch, capsys):
    main(["decode", "log.csv", *QUICK, "--labels", "whole.csv"])
    monkeypatch.setattr(decoders.sources, "MODEST_ROWS", 100)
    main(["decode", "log.csv", *QUICK, "--labels", "counted.csv"])
    first, second = np.split(np.array(capsys.readouterr().out.splitlines()), 2)
    assert first[:2].tolist() == second[:2].tolist()
    assert first[2].startswith("The abstraction helps") and second[2][:21] == first[2][:21]
    assert Path("whole.csv").read_bytes() == Path("counted.csv").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["log.csv", "--labels", "./log.csv"], "part of the input"),
        (["log.csv", "--labels", "link.csv"], "part of the input"),
        ([".", "--out", "log.csv"], "part of the input"),
        (["log.csv", "--out", "x", "--labels", "x"], "two outputs"),
        (["log.csv", "--report", "no/report.html"], "no folder"),
        (["log.csv", "--method", "magic"], "unknown method"),
        (["log.csv", "--states", "0"], "number of states"),
        (["log.csv", "--action", "move"], "no column 'move'"),
        (["nothing.csv"], "no file, folder or Minari dataset"),
    ],
)
def test_bad_input_gets_one_line_before_any_decoding(arguments, message, monkeypatch, capsys):
    monkeypatch.delattr(decoders, "decode")
    Path("link.csv").symlink_to("log.csv")
    before = Path("log.csv").read_bytes()
    assert main(["decode", *arguments]) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert Path("log.csv").read_bytes() == before


@pytest.mark.parametrize(("flags", "distrusted"), [([], []), (["--no-robust"], None)])
def test_the_defences_can_be_turned_off(capsys, flags, distrusted):
    assert main(["decode", "log.csv", "--states", "2", "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["distrusted_episodes"] == distrusted
