import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import decoders
from bmdp_gym import cli, simulate, theory
from bmdp_gym.envs import BlockEnv
from bmdp_gym.theory import sample_size
from bmdp_gym.theory.contexts import decoding_error, without_rewards


@given(st.integers(1, 500), st.integers(1, 400))
def test_the_search_finds_the_turning_point(answer, start):
    found = sample_size.fewest(lambda count: count >= answer, 1, start, most=400, precision=1)
    assert found == (answer if answer <= 400 else None)


def test_the_estimate_holds_on_fresh_data(monkeypatch):
    monkeypatch.setattr(sample_size, "MAX_TRIALS", 2)
    env = BlockEnv("TwoState", 20, n_contexts=600, epsilon=0.4)
    needed = theory.episodes_needed(env.model, 0.02, horizon=20)
    assert needed.bound <= needed.oracle <= needed.estimate
    assert needed.threshold == 36  # 600 / (20 · 16/3 · 0.4²), rounded up

    def mean_error(share):
        runs = (simulate(env, int(share * needed.estimate), seed=100 + k) for k in range(3))
        fits = (decoders.decode(without_rewards(rollouts), 2) for rollouts in runs)
        return np.mean([decoding_error(env.model, fit) for fit in fits])

    assert mean_error(1.25) < 0.02 < mean_error(0.75)


def test_a_miniature_has_the_errors_of_the_whole():
    env = BlockEnv("Random", 20, n_states=3, n_contexts=40_000, zipf=0.8)
    small, share = sample_size.miniature(env.model)
    assert small.n_contexts < 4_010
    whole = theory.oracle_error(env.model, simulate(env, 16_000).episodes)
    part = theory.oracle_error(small, simulate(BlockEnv(small, 20), int(16_000 * share)).episodes)
    assert part == pytest.approx(whole, abs=0.015)


def test_no_amount_is_enough_for_states_that_behave_alike(monkeypatch):
    monkeypatch.setattr(sample_size, "MAX_STEPS", 10_000)
    needed = theory.episodes_needed(BlockEnv("TwoState", 10, epsilon=0).model, 0.1, horizon=10)
    assert (needed.estimate, needed.oracle, needed.threshold, needed.bound) == (None,) * 4
    assert needed.most_tried == 1_000


@pytest.mark.parametrize("error", [0, 5, float("nan")])
def test_an_error_out_of_range_is_refused(error):
    with pytest.raises(ValueError, match="error must be a number from"):
        theory.episodes_needed(BlockEnv("TwoState", 10).model, error, horizon=10)


def test_the_command(monkeypatch, capsys):
    monkeypatch.setattr(sample_size, "MAX_STEPS", 1_000)
    command = ["episodes-needed", "TwoState", "--set", "epsilon=0.01", "--error", "0.1"]
    assert cli.main(command) == 0
    assert re.search(r"estimate +over 10 .*threshold +1,875 ", capsys.readouterr().out, re.S)
    assert cli.main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["estimate"] is None
    assert cli.main(["episodes-needed", "FrozenLake-v1"]) == 1
    assert "no exact block-MDP model" in capsys.readouterr().err
