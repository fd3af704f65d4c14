import numpy as np
import pytest

from decoders.model.drift import drift_evidence, drift_rates, local_means, trend


def test_local_means_solve_the_penalised_least_squares_of_a_random_walk():
    rng = np.random.default_rng(0)
    sizes = rng.integers(3, size=(9, 2)).astype(float)
    sums, rates, differences = sizes * rng.normal(size=(9, 2)), [0.3, 5], np.diff(np.eye(9), axis=0)
    found = local_means(sums, sizes, np.array(rates))
    for column, rate in enumerate(rates):
        system = np.diag(sizes[:, column]) + differences.T @ differences / rate
        np.testing.assert_allclose(found[:, column], np.linalg.solve(system, sums[:, column]))
    pooled = local_means(sums, sizes, np.zeros(2))
    np.testing.assert_allclose(pooled, np.tile(sums.sum(axis=0) / sizes.sum(axis=0), (9, 1)))


@pytest.mark.parametrize("shift", [0, 0.4])
def test_only_a_group_that_changes_gets_a_rate(shift):
    rng = np.random.default_rng(0)
    step, group = rng.integers([12, 10], size=(6000, 2)).T
    outcome = rng.random(6000) < 0.3 + shift * (group == 3) * (step > 5)
    rates, evidence = drift_rates(drift_evidence(step, group, 1 * outcome))
    assert np.flatnonzero(rates > 1e-3).tolist() == ([3] if shift else [])
    assert (evidence > 0) == bool(shift)


def test_a_trend_is_a_line_and_no_switch_or_pair_of_points():
    step = np.tile(np.arange(20), 3)
    values = np.r_[1 - step[:20] / 50, step[:20] >= 10, [0] * 10 + [1] * 10]
    step[40:] = np.repeat([2, 9], 10)
    np.testing.assert_allclose(trend(step, np.arange(60) // 20, values), [-0.02, 0, 0])
