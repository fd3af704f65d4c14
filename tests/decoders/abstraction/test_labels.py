import csv
import json

import numpy as np

import decoders


def labelled(values, tmp_path):
    walk = [values[at] for at in np.random.default_rng(0).integers(len(values), size=200)]
    abstraction = decoders.decode(decoders.Episodes.from_arrays([walk]), 2, method="two-phase")
    abstraction.write_labels(tmp_path / "labels.csv")
    with (tmp_path / "labels.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["observation", "state", "confidence"]
    assert [int(row[1]) for row in rows] == abstraction.predict(abstraction.contexts).tolist()
    assert all(0.5 <= float(row[2]) <= 1 for row in rows)
    return [row[0] for row in rows]


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    formulas, harmless = (
        ["=1+1", "+x", "-x", "@x", "\t=1", "'=1+1"],
        ["'a", "a,b", 'say "é"', "a\rb", "007"],
    )
    expected = {f"'{text}" for text in formulas} | set(harmless)
    assert set(labelled(formulas + harmless, tmp_path)) == expected


def test_negative_numbers_are_not_text(tmp_path):
    assert labelled([-2, -1, 3], tmp_path) == ["-2", "-1", "3"]


def test_structured_observations_are_json(tmp_path):
    values = [{"at": [0, n], "task": "=go"} for n in range(3)]
    assert list(map(json.loads, labelled(values, tmp_path))) == values


def test_the_end_is_left_out_and_the_pool_is_named(tmp_path):
    log = {"obs": [1, 2] * 20 + [3, 4], "action": [0] * 42, "done": [0, 1] * 21}
    decoders.decode(log, 2, method="two-phase", min_visits=2).write_labels(tmp_path / "labels.csv")
    lines = (tmp_path / "labels.csv").read_text(encoding="utf-8").splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == ["⟨rare⟩", "1", "2"]
