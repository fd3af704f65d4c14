import numpy as np
import pytest

from decoders import decode
from decoders.data.outcomes import Outcomes, analyse_variance
from tests.decoders.worlds import roll_out, two_state

SCALES = [(0, 1), (0, 1e160), (-1e280, 1e280), (0, 1e-200), (1e9, 1)]


@pytest.mark.parametrize(("origin", "unit"), SCALES)
def test_merged_tallies_keep_the_spread_of_rewards_of_any_scale(origin, unit):
    rng = np.random.default_rng(0)
    context, plain = rng.integers(3, size=60), np.append(np.zeros(10), rng.random(50))
    parts = [
        Outcomes.tally(context[rows], context[rows] * 0, origin + unit * plain[rows], None)
        for rows in np.split(np.arange(60), [10, 11, 30])
    ]
    sums, squares = Outcomes.merge(parts).rescaled(origin, unit)
    np.testing.assert_allclose(sums, np.bincount(context, plain), rtol=1e-5)
    np.testing.assert_allclose(squares, np.bincount(context, plain**2), rtol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("origin", "unit"), SCALES[1:])
def test_rewards_of_any_scale_tell_states_apart(origin, unit):
    world = roll_out(two_state(0), 15, 20, 100)
    rewards = np.random.default_rng(0).normal(world.states[:, :-1], 0.5)
    found = decode(world.episodes(origin + unit * rewards), 2, verdict=False)
    assert world.error(found) == 0
    assert sorted((found.reward.mean(axis=1) - origin) / unit) == pytest.approx([0, 1], abs=0.05)


def test_rewards_that_cannot_be_added_up_are_refused():
    with pytest.raises(ValueError, match="-1e\\+308 is too large"):
        Outcomes.tally(np.arange(2), np.zeros(2, int), np.array([1, -1e308]), None)


def test_the_analysis_of_variance_recovers_both_variances():
    rng = np.random.default_rng(0)
    cell, group = rng.integers(2_000, size=30_000), np.arange(2_000) % 5
    values = rng.normal(rng.normal(10 * group, 0.5)[cell], 2)
    found = analyse_variance(*(np.bincount(cell, values**power) for power in range(3)), group)
    assert found[:2] == pytest.approx((0.25, 4), rel=0.1)
