import csv
import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bmdp_gym import experiments
from bmdp_gym.experiments import Experiment, Results, Sweep, plots
from tests.locations import FIXTURES

FIXTURE = FIXTURES / "experiment-v1"


def toy(**changes):
    def trial(method, seed, size, scale):  # a closure, so that workers need not import this file
        draw = np.random.default_rng(seed).random(size).sum()
        return {"total": scale * draw + (method == "shifted")}

    sweeps = [Sweep.over("size", [1, 2], scale=1), Sweep.over("scale", [1, 10], size=2)]
    methods, worst = ["plain", "shifted"], lambda **setting: {"total": 100}
    experiment = Experiment("toy", "", sweeps, methods, trial, ["total"], worst, repeats=3)
    return dataclasses.replace(experiment, **changes)


def run(experiment, folder, **options):
    return experiments.run(experiment, folder, **{"jobs": 1} | options)


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_tidy_rows_and_their_summary(tmp_path):
    results = run(toy(), tmp_path)
    rows, summary = read_csv(tmp_path / "results.csv"), read_csv(tmp_path / "summary.csv")
    assert list(rows[0]) == ["sweep", "scale", "size", "method", "repeat", "total", "failure"]
    assert (len(rows), len(summary)) == (2 * 2 * 2 * 3, 2 * 2 * 2)
    plain = results.where(sweep="size", size=1, method="plain").column("total")
    shifted = results.where(sweep="size", size=1, method="shifted").column("total")
    assert len(set(plain)) == 3
    np.testing.assert_allclose(shifted - plain, 1)  # the methods met the same data
    assert float(summary[0]["total"]) == pytest.approx(plain.mean())
    assert float(summary[0]["total_standard_error"]) == pytest.approx(plain.std(ddof=1) / 3**0.5)
    assert Results.load(tmp_path) == results


def test_cores_and_order_change_nothing(tmp_path):
    run(toy(), tmp_path / "one")
    run(toy(), tmp_path / "two", sweeps=["scale"], methods=["shifted"], repeats=2)
    run(toy(), tmp_path / "two", jobs=2)
    one, two = ((tmp_path / name / "results.csv").read_bytes() for name in ("one", "two"))
    assert one == two
    assert run(toy(), tmp_path / "other", seed=1) != Results.load(tmp_path / "one")


@settings(max_examples=8)
@given(st.floats(0, 1))
def test_a_journal_cut_anywhere_resumes_without_repeating_work(tmp_path_factory, share):
    folder, calls = tmp_path_factory.mktemp("cut"), []
    whole = run(toy(), folder, repeats=1)
    header, _, body = (folder / "runs.jsonl").read_bytes().partition(b"\n")
    kept = body[: int(share * len(body))]
    (folder / "runs.jsonl").write_bytes(header + b"\n" + kept)

    def counted(*arguments, **setting):
        calls.append(arguments)
        return toy().trial(*arguments, **setting)

    assert run(toy(trial=counted), folder, repeats=1) == whole == Results.load(folder)
    assert len(calls) == 3 * 2 - kept.count(b"\n")  # the sweeps cross at one setting


def test_the_command_resumes_after_a_kill(tmp_path):
    options = ["--sweep", "horizon", "--method", "oracle", "--jobs", "1", "--repeats", "999"]
    command = [sys.executable, "-m", "bmdp_gym", "experiment", "two-state", *options]
    journal = tmp_path / "results" / "two-state" / "runs.jsonl"
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and not (
            journal.exists() and journal.read_text().count("\n") > 3
        ):
            time.sleep(0.01)
        process.kill()
    experiment = dataclasses.replace(experiments.available()["two-state"], plot=None)
    assert len(Results.load(journal.parent)) >= 3
    chosen = {"sweeps": "horizon", "methods": "oracle", "repeats": 1}
    resumed = run(experiment, journal.parent, **chosen).where(sweep="horizon", repeat=0)
    assert resumed == run(experiment, tmp_path / "new", **chosen).where(sweep="horizon")


@pytest.mark.parametrize(
    ("changes", "seed", "cause"),
    [
        ({}, 1, "seed 0"),
        ({"revision": 2}, 0, "revision 1"),
        ({"name": "other"}, 0, "experiment toy"),
        ({"sweeps": [Sweep.over("size", [1, 3], scale=1)]}, 0, "other sweeps"),
    ],
)
def test_results_of_other_settings_are_not_mixed(tmp_path, changes, seed, cause):
    run(toy(), tmp_path, repeats=1)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=f"holds the results of {cause}"):
        run(toy(**changes), tmp_path, seed=seed)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="not results"):
        run(toy(), tmp_path)


@pytest.mark.parametrize("bad", [lambda: 1 / 0, lambda: {"total": np.nan}, dict, list])
def test_a_failed_run_is_recorded_and_counts(tmp_path, bad):
    def trial(method, seed, size, scale):
        return bad() if size == 1 and method == "plain" else {"total": 1}

    with pytest.warns(UserWarning, match="3 of 18 runs failed"):
        results = run(toy(trial=trial), tmp_path)
    first, second = results.summary()[:2]
    assert (first["total"], first["failed"], second["total"], second["failed"]) == (100, 3, 1, 0)
    assert "Error" in read_csv(tmp_path / "results.csv")[0]["failure"]


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="one core runs trials in this process")
def test_a_killed_worker_is_one_clear_error(tmp_path):
    parent = os.getpid()

    def trial(method, seed, **setting):
        assert os.getpid() != parent
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(ChildProcessError, match="a worker was killed"):
        run(toy(trial=trial), tmp_path, jobs=2)


@pytest.mark.parametrize("note", ["=1+1", "\t=1+1"])
def test_curves_are_summarised_and_drawn_point_by_point(tmp_path, note):
    def trial(method, seed, size, scale):
        return [{"step": step, "total": size * step, "note": note} for step in (1, 2, 4)]

    results = run(toy(trial=trial), tmp_path, sweeps=["size"]).where(sweep="size", size=2)
    _, (axes,) = plots.panels(1)
    plots.curves(axes, results, "step", "total", ["plain"])
    assert axes.lines[0].get_xydata().tolist() == [[1, 2], [2, 4], [4, 8]]
    assert read_csv(tmp_path / "results.csv")[0]["note"] == f"'{note}"


def test_a_comparison_of_version_1_still_opens():
    results = Results.load(FIXTURES / "comparison-v1").where(method="svd-kmeans")
    assert results.column("accuracy") == pytest.approx([1, 0.982], abs=0.001)


def test_version_1_still_opens_but_takes_no_runs_of_another_release(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "old")
    results = run(toy(), folder, repeats=1)
    assert results.where(sweep="scale", method="plain").column("total").tolist() == [1.5, 12.5]
    with pytest.raises(ValueError, match=r"results of bmdp-gym 0\.0\.1"):
        run(toy(), folder, repeats=2)


@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        (0, {"version": 2, "sweeps": None}, "format version 2: upgrade"),
        (0, {"sweeps": {"size": [3]}}, "damaged at line 1"),
        (2, {"rows": [{"total": "high"}]}, "damaged at line 3"),
        (1, {"setting": 7}, "damaged at line 2"),
    ],
)
def test_a_damaged_or_newer_journal_is_named(tmp_path, line, change, message):
    lines = (FIXTURE / "runs.jsonl").read_text().splitlines()
    lines[line] = json.dumps(json.loads(lines[line]) | change)
    (tmp_path / "runs.jsonl").write_text("\n".join(lines) + "\n")
    with pytest.raises(ValueError, match=message):
        Results.load(tmp_path)
