"""`bmdp plan`."""

import csv
import json
import warnings

import numpy as np
import pytest

from bmdp_gym.cli import main
from bmdp_gym.cli.reading import read_sources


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


def planned(rows, tmp_path, capsys, *flags, header="episode,observation,action,reward"):
    (path := tmp_path / "log.csv").write_text("\n".join([header, *rows]))
    assert main(["plan", str(path), "--json", *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    firsts = [row for row in result["actions"] if not row["from_step"]]
    return result, {row["observation"]: row["action"] for row in firsts}


def test_a_shop_whose_only_reward_is_in_the_last_row(tmp_path, capsys):
    # A quick sale pays 1. Paying for a cart succeeds half the time, and brings 10.
    rng, rows = np.random.default_rng(0), []
    for episode in range(300):
        place, reward = "home", 0
        while not reward:
            action = rng.choice(["sell", "advise"])
            reward = (1 if place == "home" else 10 * rng.integers(2)) * (action == "sell")
            rows.append(f"{episode},{place},{action},{reward}")
            place = "cart" if action == "advise" else place
    result, actions = planned(rows, tmp_path, capsys)
    assert actions == {"home": "advise", "cart": "sell"}
    assert result["value"] == pytest.approx(10, abs=0.1) and result["high"] <= 10
    assert result["logged"] == pytest.approx(5.5, abs=0.6)


def test_a_bandit_log(tmp_path, capsys):
    rng = np.random.default_rng(0)
    seen, taken = rng.integers(20, size=2000), rng.integers(1, 3, size=2000)
    paid = rng.random(2000) < np.where(taken == 1 + seen % 2, 0.8, 0.2)
    rows = [f"{k},{seen[k]},{taken[k]},{int(paid[k])}" for k in range(2000)]
    result, actions = planned(rows, tmp_path, capsys, "--horizon", "1")
    assert actions == {x: 1 + x % 2 for x in range(20)} and result["n_states"] == 2
    assert result["low"] < 0.8 < result["high"] and result["logged"] == pytest.approx(paid.mean())


def test_json_holds_the_warnings_of_every_stage(log, capsys, monkeypatch):
    def read(*arguments, **keywords):
        warnings.warn("a row was odd", stacklevel=1)
        return read_sources(*arguments, **keywords)

    monkeypatch.setattr("bmdp_gym.cli.plan.read_sources", read)
    with warnings.catch_warnings(action="default"):
        assert main(["plan", *log, "--json", "--track", "--robust"]) == 0
    printed = capsys.readouterr()
    assert "a row was odd" in json.loads(printed.out)["warnings"] and "odd" in printed.err


def test_a_plan_with_memory_turns_as_the_cue_said(tmp_path, capsys):
    rows = ["episode,observation,action,reward"]
    for k, (cue, go, turn) in enumerate(
        np.random.default_rng(0).choice(["left", "right"], (150, 3))
    ):
        rows += [f"{k},{cue},{go},0", f"{k},fork,{turn},{int(cue == turn)}", f"{k},end,,"]
    (path := tmp_path / "log.csv").write_text("\n".join(rows))
    assert main(["plan", str(path), "--memory", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["n_states"] == 5 and result["value"] == pytest.approx(1, abs=0.02)
    assert main(["decode", str(path), "--memory", "--labels", str(tmp_path / "labels.csv")]) == 0
    assert "4 distinct observations" in capsys.readouterr().out
    assert len((tmp_path / "labels.csv").read_text().splitlines()) == 5
