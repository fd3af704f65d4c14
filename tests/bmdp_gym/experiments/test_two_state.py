import numpy as np
import pytest
from PIL import Image

from bmdp_gym import cli, experiments
from bmdp_gym.experiments import Results, two_state


def test_the_sweeps_are_the_published_ones():
    sizes = {sweep.name: len(sweep.settings) for sweep in two_state.SWEEPS}
    assert sizes == {"horizon": 9, "episodes": 9} | dict.fromkeys(
        ["epsilon", "delta1", "delta2", "delta3"], 10
    )
    last = [tuple(sweep.settings[-1].values()) for sweep in two_state.SWEEPS]
    assert last == [
        (20, 100, 0.3, 0, 0, 0),
        (45, 100, 0.3, 0, 0, 0),
        (30, 50, 0.45, 0, 0, 0),
        (30, 100, 0.35, 0.9, 0.2, 0.2),
        (30, 100, 0.35, 0.7, 0.9, 0.2),
        (30, 100, 0.35, 0.7, 0.2, 0.9),
    ]


def test_the_product_is_fixed():
    for sweep in experiments.available()["fixed-product"].sweeps:
        assert len({setting["episodes"] * setting["horizon"] for setting in sweep.settings}) == 1


@pytest.mark.parametrize("method", two_state.EXPERIMENT.methods)
def test_rewards_do_not_give_the_states_away(method):
    assert two_state.trial(method, 0, episodes=30, horizon=50, epsilon=0)["error"] > 0.35
    assert two_state.trial(method, 0, episodes=45, horizon=100, epsilon=0.45)["error"] < 0.02


def test_contexts_never_seen_count():
    # At most 21 of the 100 contexts occur, and half of the rest must be wrong.
    assert two_state.trial("two-phase", 0, episodes=1, horizon=20, epsilon=0.5)["error"] > 0.28


def test_the_command_writes_tables_and_a_plot(tmp_path, capsys):
    options = ["--sweep", "600-steps", "--method", "oracle", "--repeats", "2", "--jobs", "1"]
    assert cli.main(["experiment", "fixed-product", "--out", str(tmp_path), *options]) == 0
    results = Results.load(tmp_path)
    assert len(results) == 18
    assert f"{results.column('error').mean():.3f}" in capsys.readouterr().out
    assert Image.open(tmp_path / "plot.png").width > 800


def test_the_plot_shows_boxes_the_oracle_and_the_bound():
    rows = [
        {"sweep": "horizon", **setting, "method": method, "error": error / setting["horizon"]}
        for setting in two_state.SWEEPS[0].settings[:2]
        for method, error in [("two-phase", 6), ("auto", 3), ("oracle", 1), ("oracle", 2)]
    ]
    figure = two_state.plot(Results(rows, ["error"]))
    labels = {text.get_text() for text in figure.legends[0].get_texts()}
    assert labels == {"two-phase", "auto", "oracle", "lower bound", "chance"}
    lines = {line.get_label(): line.get_ydata() for line in figure.axes[0].lines}
    np.testing.assert_allclose(lines["oracle"], [0.075, 0.05])
    np.testing.assert_allclose(
        lines["lower bound"], np.exp(-0.67 * np.array([4, 6])) / 16, rtol=0.05
    )


def test_the_list_and_bad_names(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["experiment"]) == 0
    assert "two-state: " in capsys.readouterr().out
    for bad in (["three-state"], ["two-state", "--sweep", "T"], ["two-state", "--repeats", "0"]):
        assert cli.main(["experiment", *bad]) == 1
        assert bad[-1] in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
