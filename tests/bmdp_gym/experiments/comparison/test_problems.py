import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import decoders
from bmdp_gym.experiments import PROBLEMS, Problem, is_truthful, planning_success
from bmdp_gym.experiments.comparison.behaviour import returns_of
from bmdp_gym.recording.recipes import read_recipe
from tests.locations import ROOT


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name != "four-rooms"])
def test_a_log_has_its_budget_and_its_seed_fixes_it(name):
    problem = PROBLEMS[name]
    if problem.env == "MiniGrid":
        pytest.importorskip("minigrid")
    log, again, fresh = problem.log(0, 30), problem.log(0, 30), problem.fresh(0, 30)
    assert log.episodes.n_steps == 30
    assert (log.latent_states is None) == (problem.score == "return")
    np.testing.assert_array_equal(log.observations, again.observations)
    assert not np.array_equal(log.observations, fresh.observations)


@settings(max_examples=25, deadline=None)
@given(st.integers(1, 200), st.integers(1, 12), st.integers(0, 9))
def test_no_false_step_joins_two_episodes(steps, horizon, seed):
    keywords = {"grid": ["S.G"], "slip": 0, "emission": "states"}
    problem = Problem("", "GridWorld", keywords, horizon=horizon)
    log, model = problem.log(seed, steps), problem.make_env().unwrapped.model
    before, after = log.episodes.before_and_after(log.observations)
    assert log.lengths.sum() == steps and 1 <= log.lengths.min() <= log.lengths.max() <= horizon
    assert model.transition[before, log.actions, after].all() and (before != 2).all()
    assert not log.observations[log.episodes.first_rows].any()
    assert (log.rewards == (after == 2)).all() and (log.returns == log.terminated).all()


def test_each_behaviour():
    assert PROBLEMS["t-maze"].log().returns.mean() == pytest.approx(0.96, abs=0.01)
    log = dataclasses.replace(PROBLEMS["distracted-log"], epsilon=0).log(steps=500)
    watched, _ = log.episodes.before_and_after(log.observations[:, -2:])
    assert (log.actions == (watched > 0).sum(axis=1)).all()
    actions = Problem("", "TwoState", policy="persistent", epsilon=0.3).log().actions
    assert np.mean(actions[1:] == actions[:-1]) == pytest.approx(0.8, abs=0.02)


def test_only_the_log_is_corrupted_and_only_decoders_lose_the_rewards():
    problem = PROBLEMS["corrupted"]
    decoding = problem.make_env(3).unwrapped.model.decoding
    log, fresh = problem.log(3, 1_000), problem.fresh(3, 1_000)
    assert np.count_nonzero(decoding[log.observations] != log.latent_states) == 250
    assert (decoding[fresh.observations] == fresh.latent_states).all()
    assert PROBLEMS["two-state"].shown(log).rewards is None and log.rewards.any()
    exact = {
        name: PROBLEMS[name].is_exact(PROBLEMS[name].log(0, 9))
        for name in ("corrupted", "t-maze", "zipf")
    }
    assert exact == {"corrupted": False, "t-maze": False, "zipf": True}


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        *((name, f"random-{name}") for name in ("sticky", "corrupted")),
        *((name, name) for name in ("multi-maze", "periodic-cart", "tangled", "video")),
        *((name, name) for name in ("door-key", "four-rooms")),
    ],
)
def test_a_recipe_matches_its_problem(name, recipe):
    problem, recipe = PROBLEMS[name], read_recipe(ROOT / "datasets" / f"{recipe}.toml")
    assert (recipe["env"], recipe.get("keywords", {})) == (problem.env, problem.keywords)
    assert (recipe["horizon"], recipe["episodes"]) == (
        problem.horizon,
        problem.steps / problem.horizon,
    )


def test_returns_stop_with_their_episode():
    envs = Problem("", "GridWorld", {"grid": ["S.G"]}, horizon=9).copies(3_000, 0, fresh=True)
    returns = returns_of(
        envs, lambda observations, step: np.full(len(observations), step % 2), 5, 0
    )
    exact = envs.model.policy_value(np.tile(np.arange(5)[:, None] % 2, 3), 5)
    assert returns.mean() == pytest.approx(exact, abs=0.02) and returns.max() == 1


class Merged:
    def __init__(self, size):
        self.size = size

    def predict(self, states):
        return states // self.size


def test_planning_succeeds_with_the_true_states_only():
    problem = Problem("", "PeriodicCart", {"emission": "states"}, steps=2_000)
    log, env = problem.log(), problem.make_env()
    true, halved, one = (decoders.assess(log.episodes, Merged(size)) for size in (1, 2, 40))
    assert planning_success(true, env) == 1 and planning_success(halved, env) < 0.55
    assert planning_success(one, env) == pytest.approx(1 / 40, abs=0.015)

    for outcome, claim, error, exact, expected in [
        ("helps", 0.0, 0.19, True, True),
        ("helps", None, 0.21, True, False),
        ("helps", 0.2, 0.34, True, True),
        ("helps", 0.2, 0.36, False, False),
        ("doubtful", 0.0, 0.0, True, False),
        ("doubtful", 0.0, 0.0, False, True),
        ("doubtful", 0.0, 0.1, True, True),
    ]:
        verdict = dataclasses.replace(true.verdict, outcome=outcome)
        answer = dataclasses.replace(true, verdict=verdict, expected_error=claim)
        assert is_truthful(answer, error, exact=exact) == expected


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("TwoState", {"policy": "best"}, "one of uniform"),
        ("TwoState", {"steps": 10**13}, "memory"),
        ("TwoState", {"keywords": {"epsilon": print}}, "plain JSON"),
        ("CartPole-v1", {"action_levels": 3}, "action_levels"),
        ("CartPole-v1", {"policy": "greedy", "steps": 9}, "exact model"),
        ("Nowhere", {}, "Use a Gymnasium id"),
    ],
)
def test_bad_problems_are_refused(env, settings, message):
    with pytest.raises(ValueError, match=message):
        Problem("", env, **settings).log()
