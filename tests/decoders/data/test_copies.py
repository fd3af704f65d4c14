import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoders import Episodes
from decoders.data.copies import fingerprints
from decoders.data.log import Log
from tests.decoders.worlds import dirichlet, roll_out

CYCLE = np.roll(np.eye(8), 1, axis=1)[:, None]


def log_of(world, rows=slice(None), form=lambda ids: ids):
    return Episodes.from_arrays(form(world.observations)[rows], world.actions[rows])


def as_vectors(ids):
    return np.random.default_rng(0).normal(ids[..., None], size=(*ids.shape, 3))


@pytest.mark.parametrize("form", [lambda ids: ids, lambda ids: ids.astype(str), as_vectors])
@pytest.mark.parametrize(
    ("n_episodes", "horizon", "n_copies"),
    [(200, 20, 200), (200, 20, 400), (200, 20, 70), (200, 20, 1), (1, 2_000, 1), (500, 4, 250)],
)
def test_copies_are_counted_once(n_episodes, horizon, n_copies, form):
    world = roll_out(dirichlet(4), 20, n_episodes * 4, horizon)
    rows = np.arange(n_episodes + n_copies) % n_episodes
    keep = Log(log_of(world, rows, form)).is_original
    assert keep[:n_episodes].all()
    assert keep[n_episodes:].mean() <= (0.02 if horizon > 4 else 0.2)


def test_short_episodes_pasted_twice_keep_their_honest_repeats():
    world = roll_out(dirichlet(3), 2, 1_000, 1)
    keep = Log(log_of(world, np.arange(2_000) % 1_000)).is_original
    kept = world.observations[np.flatnonzero(keep) % 1_000]
    assert sorted(kept.tolist()) == sorted(world.observations.tolist())


def keeps_all(episodes):
    return Log(episodes).is_original.all()


@given(
    st.integers(0, 1_000),
    st.sampled_from([1, 2, 5, 30]),
    st.sampled_from([1, 3, 40]),
    st.sampled_from([0.01, 0.1, 1.0]),
)
def test_honest_repeats_keep_their_weight(seed, horizon, size, concentration):
    world = roll_out(dirichlet(5, 2, concentration, seed), size, 500, horizon, seed=seed, zipf=1.5)
    assert keeps_all(log_of(world))


def test_deterministic_episodes_keep_their_weight():
    assert keeps_all(log_of(roll_out(CYCLE, 1, 200, 50)))
    assert keeps_all(Episodes.from_arrays(np.tile(np.arange(200.0)[:, None] / 7, (50, 1, 1))))
    assert keeps_all(Episodes.from_arrays([(np.arange(40) + k) % 30 for k in range(30)] * 2))


def test_episodes_that_pay_differently_are_no_copies():
    world, rows = roll_out(dirichlet(4), 20, 50, 20), np.arange(100) % 50
    rewards = np.random.default_rng(0).random((100, 20))
    assert keeps_all(Episodes.from_arrays(world.observations[rows], world.actions[rows], rewards))


@pytest.mark.parametrize("form", [lambda ids: ids, lambda ids: ids.astype(str), as_vectors])
def test_a_fingerprint_follows_its_episode_into_any_log(form):
    world, rows = roll_out(dirichlet(4), 20, 50, 20), np.array([31, 4, 17])
    hashes = fingerprints(log_of(world, form=form))
    assert len(set(hashes)) == 50
    assert np.array_equal(fingerprints(log_of(world, rows, form)), hashes[rows])


@pytest.mark.parametrize(("n_episodes", "horizon"), [(200, 20), (1, 2_000)])
def test_folds_are_even_and_keep_episodes_whole_with_their_copies(n_episodes, horizon):
    world = roll_out(dirichlet(4), 20, n_episodes, horizon)
    log = Log(log_of(world, np.arange(2 * n_episodes) % n_episodes))
    fold = np.repeat(log.folds.fold, log.folds.end - log.folds.begin).reshape(2, n_episodes, -1)
    assert np.array_equal(*fold)
    assert np.bincount(fold.ravel()) / fold.size == pytest.approx(1 / 8, abs=0.03)
    assert n_episodes == 1 or not np.ptp(fold, axis=2).any()
    assert log.without_folds(range(2)).n_steps == np.sum(fold >= 2)
