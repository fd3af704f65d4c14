"""States through time: filter, smooth, the tracker, timescales and coarse states."""

import csv

import numpy as np
import pandas as pd
import pytest

import decoders
from decoders import Episodes, accuracy
from tests.decoders.worlds import dirichlet, roll_out

STICKY = (0.97 * np.eye(3) + 0.01)[:, None]


def overlapping(transition, n_episodes, horizon, seed=0):
    """Three Gaussians two deviations apart, and the true states."""
    world = roll_out(transition, 1, n_episodes, horizon, seed=seed)
    readings = np.random.default_rng(seed).normal(2 * world.states)[..., None]
    return Episodes.from_arrays(
        readings, world.actions, world.states[:, :-1] == 1
    ), world.states.ravel()


@pytest.fixture(scope="module")
def sticky():
    log = overlapping(STICKY, 20, 300)[0]
    return decoders.decode(Episodes(log.observations, log.lengths))


def test_tracking_matches_the_true_model_where_observations_overlap(sticky):
    log, states = overlapping(STICKY, 1, 5_000, seed=1)
    belief, best = np.ones(3), []
    for reading in log.observations[:, 0]:
        belief = belief @ STICKY[:, 0] * np.exp(-((reading - [0, 2, 4]) ** 2) / 2)
        belief /= belief.sum()
        best.append(belief.argmax())
    filtered = accuracy(states, sticky.filter(log).argmax(axis=1))
    assert accuracy(states, sticky.predict(log.observations)) < 0.83
    assert filtered == pytest.approx(accuracy(states, best), abs=0.01)
    assert accuracy(states, sticky.smooth(log).argmax(axis=1)) > filtered + 0.01
    assert sticky.verdict.helps and "track=True" in str(sticky.verdict)
    assert sticky.timescales == pytest.approx(-1 / np.log(0.97), rel=0.35)


def test_the_tracker_is_the_filter_and_uses_rewards(tmp_path):
    log, states = overlapping(0.5 * dirichlet(3) + 0.5 * STICKY, 40, 50)
    bins = type(
        "Bins",
        (),
        {"predict": lambda _, x: np.digitize(x[:, 0], [1, 3]), "predict_proba": posterior},
    )
    found, tracker = (found := decoders.assess(log, bins())), found.tracker()
    beliefs = [tracker.reset(log.observations[0])]
    beliefs += map(tracker.step, log.actions[:50], log.observations[1:51], log.rewards[:50])
    assert np.array(beliefs) == pytest.approx(found.filter(log)[:51], abs=1e-5)
    unpaid = Episodes(log.observations, log.lengths, log.actions)
    paid, blind = (accuracy(states, found.smooth(one).argmax(axis=1)) for one in (log, unpaid))
    assert paid > blind + 0.05
    with pytest.raises(ValueError, match="move by actions"):
        found.filter(Episodes(log.observations, log.lengths))
    with pytest.raises(ValueError, match="call reset"):
        found.tracker().step(0, log.observations[0])


def posterior(_, readings):
    odds = np.exp(-((readings - [0, 2, 4]) ** 2) / 2)
    return odds / odds.sum(axis=1, keepdims=True)


def test_an_unseen_id_is_placed_by_its_neighbours_and_steps_are_written(tmp_path):
    cycle = decoders.decode(Episodes.from_arrays([list("abc" * 100)]))
    table = pd.DataFrame({"episode": "=x", "step": [0, 1, 2, 5], "obs": ["a", "new", "c", "c"]})
    cycle.write_steps(tmp_path / "steps.csv", table)
    with (tmp_path / "steps.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["episode", "step", "state", "confidence"]
    states = cycle.predict(list("abcc"))
    assert [row[:3] for row in rows] == [
        ["'=x", str(t), str(s)] for t, s in zip(table.step, states, strict=True)
    ]
    assert np.array_equal(cycle.prepare(table).observations, table.obs)


def wells(n_wells):
    """A walk over ten places a well, and the well of each place."""
    size = 10 * n_wells
    energy = 2.5 * np.cos(2 * np.pi * (np.arange(size) + 0.5) / 10)
    moves = (
        (np.eye(size, k=1) + np.eye(size, k=-1))
        * np.minimum(np.exp(energy[:, None] - energy), 1)
        / 2
    )
    world = roll_out((moves + np.diag(1 - moves.sum(axis=1)))[:, None], 1, 24, 2_000)
    return Episodes.from_arrays(world.states), np.arange(size) // 10


@pytest.mark.parametrize("n_wells", [2, 3])
def test_wells_are_found_unaided_and_judged_at_their_own_timescale(n_wells, tmp_path):
    log, well = wells(n_wells)
    fine = decoders.decode(log)
    decoders.coarsen(log, fine).save(tmp_path / "coarse")
    coarse = decoders.load(tmp_path / "coarse")
    assert fine.n_states > 2 * n_wells and coarse.n_states == n_wells
    assert accuracy(well[log.observations], coarse.predict(log.observations)) > 0.99
    assert coarse.verdict.helps and coarse.verdict.lag > 5
    assert decoders.assess(log, coarse).verdict.helps
    assert coarse.timescales[0] == pytest.approx(fine.timescales[0], rel=0.3)
    assert decoders.coarsen(log, fine, 1).n_states == 1
    with pytest.raises(ValueError, match="can be at most"):
        decoders.coarsen(log, fine, 100)


@pytest.mark.parametrize(("n_rows", "seed"), [(3_000, 0), (12_000, 1)])
def test_only_the_right_groups_of_noisy_readings_help(n_rows, seed):
    rng = np.random.default_rng(seed)
    worn, phase = (np.cumsum(rng.random(n_rows) < rate) % n for rate, n in [(0.005, 2), (0.1, 3)])
    log = [rng.normal(2.5 * np.c_[worn, phase])]
    fine = decoders.decode(log, 6, verdict=False)
    coarse = decoders.coarsen(log, fine)
    assert accuracy(worn, coarse.smooth(log).argmax(axis=1)) > 0.99 and coarse.verdict.helps
    too_many = decoders.coarsen(log, fine, 3).verdict
    assert too_many.outcome == "doubtful" and "separation" in str(too_many)
    noise = [rng.permutation(log[0])]
    assert decoders.coarsen(noise, fine, 2).verdict.outcome == "no structure"


def test_labels_that_are_known_to_be_unsure_are_not_called_stray():
    rng = np.random.default_rng(0)
    worn = np.cumsum(rng.random(6_000) < 0.01) % 2
    assert decoders.decode([rng.normal(2.5 * worn)[:, None]], 2).verdict.helps


def test_groups_of_vectors_are_saved(sticky, tmp_path):
    log = Episodes((full := overlapping(STICKY, 5, 300)[0]).observations, full.lengths)
    (coarse := decoders.coarsen(log, sticky, 2)).save(tmp_path / "coarse")
    assert np.array_equal(decoders.load(tmp_path / "coarse").smooth(log), coarse.smooth(log))
