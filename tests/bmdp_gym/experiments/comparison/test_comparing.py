import csv
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from bmdp_gym import cli
from bmdp_gym.experiments import PROBLEMS, Comparison, Problem, Results, compare
from bmdp_gym.experiments.comparison import trial
from bmdp_gym.experiments.definition import Run
from bmdp_gym.experiments.isolation import CRASHED, TIMED_OUT, Answer, Isolation
from tests.bmdp_gym.experiments.test_runner import run, toy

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

def helped(episodes, n_states, seed):
    import helper
    return helper.decode(episodes)
"""
HELPER = """
import os, pathlib, mine

def decode(episodes):
    if (fuse := pathlib.Path("fuse")).exists():
        fuse.unlink()
        os.kill(os.getppid(), 9)
        sum(range(10**12))
    return mine.Parity()
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("mine.py").write_text(MINE)
    Path("helper.py").write_text(HELPER)
    yield
    for name in "mine", "helper":
        sys.modules.pop(name, None)


@pytest.fixture
def scheduler(mine):
    """A cluster whose worker will be killed within a run, or None without Dask."""
    if find_spec("distributed") is None:
        yield None
        return
    from distributed import LocalCluster

    Path("fuse").touch()
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", silence_logs=50, **options) as cluster:
        yield cluster.scheduler_address


def attempted(problem, method, told=True):
    one = Run.of({"told": told, "time_limit": 60}, method, 0)
    return trial.attempt(pickle.dumps(problem), pickle.dumps(method), one, lambda *_: None).rows[0]


def test_the_command_scores_a_users_methods_as_if_here_and_resumes(mine, scheduler, capfd):
    methods = ["mine:helped", "svd-kmeans", "mine:parity", "mine:raises", "mine:declines"]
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
    assert cli.main(command + [f"--scheduler={scheduler}"] * bool(scheduler)) == 0
    assert not Path("fuse").exists()
    assert run(toy(), "there", scheduler=scheduler) == run(toy(), "local")
    output, errors = capfd.readouterr()
    assert "chatter" not in output and "failed on two-state: SystemExit: no luck" in errors
    _, svd, parity, raises, declines = csv.DictReader(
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

    loaded = Results.load("here")
    assert len(loaded) == 5 and loaded.where(method="mine:raises").summary()[0]["failed"] == 1
    for method in methods[:2]:
        [row] = loaded.where(method=method).rows
        here = attempted(replace(PROBLEMS["two-state"], steps=3_000), method)
        assert row | here | {"seconds": row["seconds"]} == row

    Path("helper.py").write_text("raise OSError('changed')")
    rows = compare("two-state", methods[:2], seeds=1, steps=3_000, out="here").rows
    assert [row["reason"] for row in rows] == ["OSError: changed", ""]
    assert Path("here/runs.jsonl").read_bytes().count(b"\n") == journal.count(b"\n") + 1
    assert Results.load("here").where(method="mine:helped").column("accuracy") == [0]


@pytest.mark.parametrize("stopped", [TIMED_OUT, CRASHED])
def test_a_stopped_run_counts_as_the_worst_and_only_a_crash_is_tried_again(
    stopped, tmp_path, monkeypatch
):
    calls, worst = [], dict.fromkeys(trial.MEASURES) | {"accuracy": 0}
    answer = Answer(worst, stopped, {"module absent": "missing"})
    monkeypatch.setattr(Isolation, "call", lambda *_: calls.append(1) or answer)
    monkeypatch.setattr(Comparison, "save", lambda *_: None)
    for _ in range(2):
        [row] = compare("two-state", "auto", seeds=1, first_seed=7, time_limit=9, out=tmp_path).rows
    expected = ("timed out", 9, 1) if stopped == TIMED_OUT else ("failed", None, 2)
    assert (row["status"], row["seconds"], len(calls)) == expected
    assert (row["accuracy"], row["seed"]) == (0, 7)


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


def test_any_letter_compiles_in_latex(tmp_path):
    table = Comparison(rows("ε-Ω µ² Gödel ǘ я中😀", 0.5)).table(style="latex")
    assert table.isascii()
    assert r"$\varepsilon$-$\Omega$ $\mu$\textsuperscript{2} G\"{o}del" in table
    assert r"\unichr{044F}\unichr{4E2D}" in table
    if shutil.which("pdflatex"):
        every = "".join(map(chr, [*range(1, 0x500), *range(0x1E00, 0x2300)]))
        tables = (
            Comparison(rows(every[k : k + 40], 0.5)).table(style="latex")
            for k in range(0, len(every), 40)
        )
        page = (
            r"\documentclass{article}\usepackage{booktabs}\begin{document}"
            + "\\clearpage\n".join(tables)
        )
        (tmp_path / "page.tex").write_text(page + r"\end{document}", encoding="ascii")
        command = ["pdflatex", "-halt-on-error", "-draftmode", "page"]
        subprocess.run(command, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


def test_methods_with_memory_are_scored_by_their_filter(monkeypatch):
    monkeypatch.setattr("decoders.methods.baselines.remembering.MOST_STARTS", 1)
    maze = Problem("maze", "TMaze", {"length": 1, "emission": "states"}, steps=600, horizon=3)
    for method in ["auto", *trial.WITH_MEMORY]:
        row = attempted(maze, method, told=method in ("stacked", "baum-welch"))
        assert row["status"] == trial.FINISHED
        if method != "baum-welch":  # which one start may leave at a local optimum
            assert (row["return"] == 1) == (method != "auto")
