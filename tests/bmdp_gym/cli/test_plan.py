"""`bmdp plan`."""

import csv
import json

import numpy as np
import pytest

from bmdp_gym.cli import main


@pytest.fixture
def log(tmp_path):
    """Walking swaps the two places. Resting pays 1 in the park and 0.1 at home."""
    rng, rows = np.random.default_rng(0), ["episode,place,action,reward"]
    for episode in range(100):
        in_park = False
        for walks in rng.random(3) < 0.5:
            step = "@walk,0" if walks else f"rest,{1 if in_park else 0.1}"
            rows.append(f"{episode},{'=park' if in_park else 'home'},{step}")
            in_park ^= walks
        rows.append(f"{episode},{'=park' if in_park else 'home'},,")
    (path := tmp_path / "log.csv").write_text("\n".join(rows))
    return [str(path), "--observation", "place"]


def test_from_a_log_to_a_table_whose_text_stays_text(log, tmp_path, capsys):
    out = tmp_path / "actions.csv"
    assert main(["plan", *log, "--out", str(out)]) == 0
    printed = capsys.readouterr().out
    assert "Planned for 3 steps" in printed and "of the plan: 2 (95% interval 2 to 2)" in printed
    with out.open(newline="") as file:
        rows = [
            (row["observation"], row["from_step"], row["action"]) for row in csv.DictReader(file)
        ]
    assert rows == [("'=park", "0", "rest"), ("home", "0", "'@walk"), ("home", "2", "rest")]


def test_a_saved_abstraction_a_discount_and_json(log, tmp_path, capsys):
    saved = str(tmp_path / "states.npz")
    assert main(["decode", *log, "--out", saved]) == 0
    capsys.readouterr()
    assert main(["plan", *log, "--abstraction", saved, "--discount", "0.5", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["value"] == pytest.approx(1, abs=1e-4) and 0 < result["logged"] < 1
    assert [row["action"] for row in result["actions"]] == ["rest", "@walk"]
    assert main(["plan", *log, "--abstraction", saved, "--out", saved]) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--reward", ""], "no rewards"), (["--abstraction", "x", "--states", "2"], "for decoding")],
)
def test_bad_input(log, flags, message, capsys):
    assert main(["plan", *log, *flags]) == 1
    assert message in capsys.readouterr().err
