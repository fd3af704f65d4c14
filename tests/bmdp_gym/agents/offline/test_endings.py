"""Logs that do not say which of their episodes ended by themselves."""

import warnings

import numpy as np
import pyarrow as pa
import pytest

import bmdp_gym
import decoders
from bmdp_gym.agents import evaluate, plan
from decoders import Episodes
from tests.bmdp_gym.agents.offline.logs import ONE_STATE, RAW

pytestmark = pytest.mark.filterwarnings("error:the log has no end flags")

N = 2_000


def visits(lengths, first_days=0, **columns):
    """A table in which every step pays about 1, and a row is a day."""
    rng, user = np.random.default_rng(0), np.repeat(np.arange(len(lengths)), lengths)
    step = np.arange(len(user)) - np.searchsorted(user, user)
    day = np.datetime64("2025-01-01") + step + np.broadcast_to(first_days, len(lengths))[user]
    page, action = rng.integers(2, size=(2, len(user)))
    rows = {"episode": user, "time": day, "observation": page, "action": action}
    rows["reward"] = rng.normal(1, 0.1, len(user))
    is_last = step + 1 == lengths[user]
    return pa.table(rows | {name: flags[user] & is_last for name, flags in columns.items()})


def value(log, horizon):
    return evaluate(log, None, ONE_STATE, horizon=horizon).value


def staying(horizon):
    """The return if a fifth of the users leave at each step."""
    return (1 - 0.8**horizon) / 0.2


@pytest.fixture
def stays():
    return np.random.default_rng(1).geometric(0.2, N)


@pytest.mark.parametrize(
    "drawn",
    [
        lambda rng: rng.geometric(0.2, N),
        lambda rng: rng.geometric(0.2, 40),
        lambda rng: rng.integers(1, 6, N),
        lambda rng: 1 + rng.poisson(5, N),
        lambda rng: 2 * rng.geometric(0.3, N),
        lambda rng: np.where(rng.random(N) < 0.6, 1, rng.geometric(0.1, N)),
    ],
)
def test_scattered_ends_are_terminations(drawn):
    lengths = drawn(np.random.default_rng(0))
    assert value(visits(lengths), 8) == pytest.approx(lengths.clip(0, 8).mean(), rel=0.08)


def test_an_export_keeps_the_ends_that_were_inferred(stays):
    exported = bmdp_gym.export_decoded(log := visits(stays[:60]), ONE_STATE, "visits-v0")
    assert value(exported, 8) == pytest.approx(value(log, 8), rel=0.02)


def test_a_log_that_is_only_counted_says_that_its_ends_are_lost(stays, monkeypatch):
    monkeypatch.setattr("decoders.sources.MODEST_ROWS", 100)
    with pytest.warns(UserWarning, match="only counted"):
        plan(visits(stays), ONE_STATE, horizon=8)
    with warnings.catch_warnings(action="error"):
        decoders.gather(visits(stays, terminated=stays > 0))
        decoders.gather(visits(0 * stays + 5))


def test_a_huge_step_number_takes_no_memory(stays):
    log = visits(stays).drop_columns("time")
    user = log["episode"].to_numpy()
    step = np.arange(len(user)) - np.searchsorted(user, user) + 10**12 * (user == 7)
    assert value(log.append_column("step", [step]), 8) == pytest.approx(staying(8), rel=0.04)


def test_a_time_limit_among_them_is_seen_through(stays):
    assert value(visits(stays.clip(0, 4)), 12) == pytest.approx(staying(12), rel=0.04)


def test_so_is_the_end_of_the_recording(stays):
    first_days = np.random.default_rng(2).integers(8, size=N)
    log = visits(np.minimum(stays, 8 - first_days), first_days)
    assert value(log, 8) == pytest.approx(staying(8), rel=0.04)


def test_flags_keep_their_meaning(stays):
    assert value(visits(stays, terminated=stays < 0), 8) == pytest.approx(8, rel=0.01)
    assert value(visits(stays, truncated=stays > 0), 8) == pytest.approx(8, rel=0.01)
    limits = np.random.default_rng(2).integers(1, 9, N)
    log = visits(np.minimum(stays, limits), truncated=stays >= limits)
    assert value(log, 8) == pytest.approx(staying(8), rel=0.04)


def test_several_sources_are_read_as_one(stays):
    parts = [decoders.read(visits(half)) for half in np.split(stays, 2)]
    assert value(parts, 8) == pytest.approx(staying(8), rel=0.04)


@pytest.mark.parametrize("lengths", [np.repeat([4, 8], 100), np.array([4, 4, 9, 14, 30])])
def test_a_few_lengths_are_time_limits_and_named_where_that_matters(lengths):
    log = visits(lengths)
    assert value(log, 4) == pytest.approx(4, rel=0.05)
    with pytest.warns(UserWarning, match="no end flags.*after 4 steps"):
        assert value(log, 8) == pytest.approx(8, rel=0.05)
    with pytest.warns(UserWarning, match="no end flags"):
        plan(log, ONE_STATE, horizon=8)


def test_a_few_lengths_are_terminations_if_the_state_tells_them():
    routes = [[0, 1, 5], [0, 2, 3, 4, 4, 5]] * 100
    actions = [[0] * (len(route) - 1) for route in routes]
    log = Episodes.from_arrays(routes, actions, [np.ones(len(each)) for each in actions])
    assert evaluate(log, None, RAW, horizon=9).value == pytest.approx(3.5, rel=0.02)


@pytest.mark.parametrize("form", ["ids", "vectors", "memory"])
def test_the_abstraction_holds_the_same_chances_of_ending(form):
    rng, chances = np.random.default_rng(0), np.array([[0.1, 0.1], [0.1, 0.5]])
    state = np.cumsum(rng.random((800, 7)) < 0.2, axis=1) % 2
    action, seen = rng.integers(2, size=(800, 6)), 3 * state + rng.integers(3, size=state.shape)
    lengths = np.c_[rng.random((800, 5)) < chances[state[:, :5], action[:, :5]], [1] * 800].argmax(
        1
    )
    seen = rng.normal(9 * state)[..., None] if form == "vectors" else seen
    log = Episodes.from_arrays(
        [each[: n + 2] for each, n in zip(seen, lengths, strict=True)],
        [each[: n + 1] for each, n in zip(action, lengths, strict=True)],
    )
    found = decoders.decode(log, 2, memory=form == "memory", verdict=False).termination
    assert found[found[:, 1].argsort()] == pytest.approx(chances, abs=0.05)
