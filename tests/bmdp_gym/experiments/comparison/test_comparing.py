import csv
import os
import sys
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import pytest

from bmdp_gym import cli
from bmdp_gym.experiments import Comparison, Problem, compare
from bmdp_gym.experiments.comparison import trial
from bmdp_gym.experiments.definition import Run
from bmdp_gym.experiments.isolation import Stopped, isolated

MINE = """
import numpy as np, decoders

class Parity:
    def predict(self, ids):
        return np.asarray(ids) % 2

def parity(episodes, n_states, seed):
    assert n_states == 2 and episodes.rewards is None
    episodes.observations[:] //= 2  # which no other method may notice
    print("chatter")
    return Parity()

def raises(episodes, n_states, seed):
    raise SystemExit("no\\nluck")

def declines(episodes, n_states, seed):
    raise decoders.Unsuitable("too few pixels")

def hangs(episodes, n_states, seed):
    return sum(range(10**12))  # one call, which no signal interrupts
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("mine.py").write_text(MINE)
    yield
    sys.modules.pop("mine", None)


def test_the_command_scores_a_users_methods_and_resumes(mine, capfd):
    methods = ["mine:parity", "mine:raises", "mine:declines", "svd-kmeans"]
    command = [
        "compare",
        "--problem",
        "two-state",
        "--steps",
        "3000",
        "--seeds",
        "1",
        "--jobs",
        "1",
        "--out",
        "here",
    ]
    command += [f"--method={name}" for name in methods]
    assert cli.main(command) == 0
    output, errors = capfd.readouterr()
    assert "chatter" not in output and "failed on two-state: SystemExit: no luck" in errors
    parity, raises, declines, svd = csv.DictReader(
        Path("here/summary.csv").read_text().splitlines()
    )
    assert float(parity["accuracy"]) < 0.65 and float(svd["accuracy"]) > 0.97
    assert float(svd["return"]) == pytest.approx(float(svd["best_return"]), rel=0.03)
    assert (svd["states"], svd["true_states"], svd["truthful"]) == ("2", "2", "1")
    assert (raises["accuracy"], raises["return"], raises["failed"]) == ("0", "0", "1")
    assert (declines["accuracy"], declines["not_run"]) == ("", "1")
    assert all(Path("here", name).exists() for name in ("figure.png", "table.md", "table.tex"))

    journal = Path("here/runs.jsonl").read_bytes()
    again = compare("two-state", "svd-kmeans", seeds=1, steps=3_000, out="here")
    assert again.summary()[0]["accuracy"] == pytest.approx(float(svd["accuracy"]))
    assert Path("here/runs.jsonl").read_bytes() == journal

    Path("mine.py").write_text(MINE.replace("def parity", "def old").replace("hangs", "parity"))
    [row] = compare(
        "two-state", "mine:parity", seeds=1, steps=3_000, out="here", time_limit=0.1
    ).rows
    assert (row["status"], row["accuracy"], row["seconds"]) == ("timed out", 0, 0.1)


def test_a_crash_costs_one_item():
    def work(item, time_limit):
        with time_limit(60):
            return os._exit(1) if item == 1 else 10 * item

    assert dict(isolated(work, [0, 1, 2], 1)) == {0: 0, 1: Stopped.CRASHED, 2: 20}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"problems": "maze"}, "one of two-state"),
        ({"methods": "mine:absent"}, "cannot import"),
        ({"methods": [lambda a, b, c: 0, lambda a, b, c: 1]}, "label them"),
        ({"methods": []}, "no method"),
        ({"seeds": 0}, "seeds"),
        ({"first_seed": -1}, "first_seed"),
        ({"seeds": 10**9}, "runs"),
        ({"time_limit": 0}, "time_limit"),
        ({"steps": -1}, "steps"),
    ],
)
def test_bad_requests_are_refused_before_any_run(arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        compare(**arguments, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def rows(method, *results):
    common = dict.fromkeys(trial.MEASURES) | {"problem": "p", "score": "accuracy", "reason": ""}
    return [
        common
        | {"method": method, "told": method == "b", "seed": seed}
        | (
            {"accuracy": 0, "status": one}
            if isinstance(one, str)
            else {"accuracy": one, "status": "finished"}
        )
        for seed, one in enumerate(results)
    ]


def test_failures_count_and_declining_some_seeds_gains_nothing():
    result = Comparison(
        rows("a", 0.9, 0.9, "timed out")
        + rows("b", 0.8, 0.8, 0.8)
        + rows("c", 0.9, "not run", "not run")
        + rows("d", *["not run"] * 3)
    )
    heading, _, line = result.table(style="markdown").splitlines()[:3]
    assert heading == "| Problem | a | b† | c | d |"
    assert (
        line
        == "| p | 0.60 ± 0.30 (1 timed out) | **0.80 ± 0.00** | 0.30 ± 0.30 (2 not run) | not run |"
    )
    assert "**0.90 (1 timed out)** | 0.80 |" in result.table(style="markdown", median=True)


def test_a_failure_is_never_the_best():
    result = Comparison(rows("a", 0.0) + rows("c", "failed"))
    assert "| p | **0.00** | failed |" in result.table(style="markdown")


def test_names_stay_text(tmp_path):
    Comparison(rows(r"=a|<b>_$\frac$ 5%", 0.5)).save(tmp_path)
    assert r"=a\|\<b\>\_\$\\frac\$ 5%" in (tmp_path / "table.md").read_text(encoding="utf-8")
    assert r"\_\$\textbackslash{}frac\$ 5\%" in (tmp_path / "table.tex").read_text(encoding="utf-8")
    assert ",'=a" in (tmp_path / "results.csv").read_text(encoding="utf-8")


def test_methods_with_memory_are_scored_by_their_filter(monkeypatch):
    monkeypatch.setattr("decoders.methods.baselines.remembering.MOST_STARTS", 1)
    maze = asdict(
        Problem("maze", "TMaze", {"length": 1, "emission": "states"}, steps=600, horizon=3)
    )
    for method in ["auto", *trial.WITH_MEMORY]:
        setting = {"problem": maze, "told": method in ("stacked", "baum-welch"), "time_limit": 60}
        outcome = trial.attempt({method: method}, Run.of(setting, method, 0), nullcontext)
        [row] = outcome.rows
        assert row["status"] == trial.FINISHED
        if method != "baum-welch":  # which one start may leave at a local optimum
            assert (row["return"] == 1) == (method != "auto")
