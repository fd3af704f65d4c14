import dataclasses

import pytest

from bmdp_gym import experiments
from bmdp_gym.corruption.adversaries import ADVERSARIES
from bmdp_gym.experiments import Sweep, attacks
from bmdp_gym.experiments.results import Results


def test_every_adversary_has_a_sweep():
    assert {sweep.name for sweep in experiments.available()["attacks"].sweeps} > set(ADVERSARIES)


def test_a_small_run_shows_the_damage_and_is_plotted(tmp_path):
    sweeps = [
        Sweep(attack, [{"attack": attack, "budget": budget} for budget in (0, 0.06)])
        for attack in ("decoy-block", "random")
    ]
    small = dataclasses.replace(attacks.EXPERIMENT, sweeps=sweeps)
    results = experiments.run(small, tmp_path, repeats=1, jobs=1)
    assert not any(results.column("failure")) and (tmp_path / "plot.png").exists()
    assert results.where(budget=0).column("error").max() == 0
    assert results.where(sweep="random").column("error").max() < 0.05
    assert results.where(sweep="decoy-block", method="two-phase").column("error").max() > 0.4


def test_rewards_are_withheld():
    assert attacks.draw_data(0, "hubs", 0.1)[1].rewards is None


@pytest.mark.parametrize(
    ("errors", "expected"),
    [([0, 0.05, 0.25, 0], 0.125), ([0.2, 0, 0, 0], 0), ([0, 0, 0, 0.1], 0.3), ([0] * 4, None)],
)
def test_the_breaking_budget_is_the_first_crossing(errors, expected):
    rows = [{"budget": k / 10, "error": error, "failure": ""} for k, error in enumerate(errors)]
    assert attacks.breaking_budget(Results(rows, ["error"])) == pytest.approx(expected)
