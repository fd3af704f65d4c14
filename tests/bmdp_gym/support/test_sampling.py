import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bmdp_gym.support.sampling import Sampler, alias_table

weights = st.floats(1e-9, 1e3) | st.sampled_from([1.0, 2.0, 3.0])


@given(st.lists(weights, min_size=1, max_size=60))
def test_an_alias_table_holds_exactly_its_distribution(weights):
    probability = np.array(weights) / sum(weights)
    keep, alias = alias_table(probability)
    implied = (keep + np.bincount(alias, 1 - keep, len(keep))) / len(keep)
    assert keep.min() > -1e-12 and keep.max() < 1 + 1e-12
    np.testing.assert_allclose(implied, probability, atol=1e-12)


def test_draws_follow_each_row_and_never_give_the_impossible():
    table = np.array([[0.7, 0, 0.2, 0.1], [0, 0.5, 0.5, 0], [0, 0, 0, 1]])
    rows = np.repeat(np.arange(3), 50_000)
    drawn = Sampler.of_table(table).draw(rows, np.random.default_rng(0))
    frequency = np.bincount(4 * rows + drawn).reshape(3, 4) / 50_000
    np.testing.assert_allclose(frequency, table, atol=0.008)
    assert not frequency[table == 0].any()


def test_single_draws_equal_batched_ones():
    sampler = Sampler.of_table(np.random.default_rng(0).dirichlet(np.ones(7), 5))
    rows, rng = np.arange(500) % 5, np.random.default_rng(1)
    one_by_one = [sampler.draw_one(row, rng) for row in rows]
    assert one_by_one == sampler.draw(rows, np.random.default_rng(1)).tolist()
