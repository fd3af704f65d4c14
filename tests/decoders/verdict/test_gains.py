import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoders.verdict.gains import _hashed, _repeated, chance, gain, joint

ROWS = st.lists(st.tuples(st.integers(0, 3), st.sampled_from([0, 1, 7, 49_999_999])), min_size=1)


@given(ROWS)
def test_combinations_are_numbered_and_counted_as_a_dict_would(rows):
    columns = np.array(rows).T
    assert (
        len(set(zip(joint(*columns), rows, strict=True)))
        == len(set(joint(*columns)))
        == len(set(rows))
    )
    steps, sizes = _repeated(_hashed(np.zeros(len(rows), np.uint64), *columns))
    repeated = {row: rows.count(row) for row in rows if rows.count(row) > 1}
    assert {rows[step]: size for step, size in zip(steps, sizes, strict=True)} == repeated


def measured(target, group, state):
    return gain(target, chance(target, state), (state, group), state)


@given(st.integers(0, 999), st.sampled_from([2, 30, 1_000]), st.sampled_from([2, 5, 200]))
def test_an_independent_group_gains_nothing(seed, n_groups, n_targets):
    rng = np.random.default_rng(seed)
    target = np.minimum(rng.zipf(1.5, 3_000), n_targets)
    assert (
        measured(target, rng.integers(n_groups, size=3_000), rng.integers(3, size=3_000)).size == 0
    )


@pytest.mark.parametrize("steps_a_group", [3, 100])
def test_the_size_is_the_mutual_information_however_thin_the_data(steps_a_group):
    rng = np.random.default_rng(0)
    group = rng.integers(20_000 // steps_a_group, size=20_000)
    state = group % 2
    bias = np.where(state == 1, rng.random(20_000)[group], 0.5)
    found = measured((rng.random(20_000) < bias).astype(int), group, state)
    # A uniformly drawn bias tells ln 2 − 1/2 nats of a coin. The grid of strengths is coarse.
    assert found.by_state[0] == 0
    assert 0.5 < found.by_state[1] / ((np.log(2) - 0.5) / 2) < 2
