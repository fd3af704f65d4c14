"""Dirty cells, and more states than a first cut shows."""

import numpy as np
import pytest

import decoders
from decoders import Episodes, accuracy, decode


def dials(n_dials, size, n_steps, rng):
    """Each action turns one dial. Returns the actions, the dials' values and the states."""
    actions = rng.integers(n_dials, size=n_steps)
    values = np.vstack([np.zeros(n_dials), np.eye(n_dials)[actions].cumsum(axis=0)]) % size
    return actions, values.astype(int), values @ size ** np.arange(n_dials)


@pytest.mark.parametrize("dirt", [np.nan, -9999, 1e12])
def test_bad_cells_cost_only_what_they_hide(dirt, tmp_path):
    rng = np.random.default_rng(0)
    actions, _, states = dials(2, 2, 3_000, rng)
    clean = rng.normal(rng.normal(size=(4, 12))[states.astype(int)], 0.2)
    dirty = np.where(rng.random(clean.shape) < 0.01, dirt, clean)
    for learned_from in clean, dirty:
        decode(Episodes.from_arrays([learned_from], [actions])).save(tmp_path / "saved")
        found = decoders.load(tmp_path / "saved")
        assert found.n_states == 4 and accuracy(states, found.predict(dirty)) > 0.995


def test_splitting_goes_on_until_every_combination_is_a_state():
    rng = np.random.default_rng(0)
    actions, values, states = dials(3, 4, 6_000, rng)
    shown = rng.normal(np.eye(4)[values].reshape(len(values), -1), 0.1)
    log = Episodes.from_arrays([shown], [actions])
    found = decode(log)
    assert found.n_states == 64 and accuracy(states, found.predict(shown)) > 0.99


def test_too_few_states_claim_no_small_error():
    rng = np.random.default_rng(0)
    actions, _, states = dials(2, 3, 1_500, rng)
    shown = rng.normal(np.eye(9)[states.astype(int)], 0.05)
    found = decode(Episodes.from_arrays([shown], [actions]), 5)
    assert found.verdict.findings[0].check == "missing states" and found.expected_error > 0.2
