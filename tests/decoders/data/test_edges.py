import pickle
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoders.data import edges
from decoders.support.sorting import sort_by_bits, stable_order

seeds = st.integers(0, 2**32)
either_way = pytest.mark.parametrize("many", [1, 10**9], ids=["kernels", "scipy"])


def draw_steps(rng, n_steps, n_contexts, n_actions):
    """Steps among a few of the contexts, so that edges repeat and most contexts have none."""
    used = np.append(rng.integers(n_contexts, size=4), n_contexts - 1).astype(np.int32)
    action = rng.integers(n_actions, size=n_steps).astype(np.int16)
    return [rng.choice(used, n_steps), action, rng.choice(used, n_steps)]


def as_items(found):
    source = np.repeat(np.arange(len(found.offsets) - 1), np.diff(found.offsets))
    return list(
        zip(zip(source, found.action, found.neighbour, strict=True), found.weight, strict=True)
    )


@either_way
@given(seeds, st.integers(0, 200), st.sampled_from([1, 2, 65, 70_000]), st.integers(1, 5))
def test_steps_are_counted_in_order(many, seed, n_steps, n_contexts, n_actions):
    steps = draw_steps(np.random.default_rng(seed), n_steps, n_contexts, n_actions)
    expected = sorted(Counter(zip(*steps, strict=True)).items())
    with patch.object(edges, "MANY", many):
        found = edges.count_steps(steps, n_contexts, n_actions)
    assert as_items(found) == expected
    assert [column.dtype for column in found] == [np.int64, np.int16, np.int32, np.int32]


@either_way
@given(seeds, st.integers(1, 40), st.integers(1, 70), st.integers(1, 3))
def test_lists_add_up_to_the_count_of_all_their_steps(many, seed, n_parts, n_contexts, n_actions):
    rng, sizes = np.random.default_rng(seed), (n_contexts, n_actions)
    steps = [draw_steps(rng, rng.integers(30), *sizes) for _ in range(n_parts)]
    expected = sorted(Counter(zip(*np.hstack(steps), strict=True)).items())
    parts = [edges.count_steps(part, *sizes) for part in steps]
    parts[0] = pickle.loads(pickle.dumps(parts[0]))
    parts[0].neighbour.flags.writeable = False  # as when a worker has sent it
    with patch.object(edges, "MANY", many):
        assert as_items(edges.add(parts, *sizes)) == expected


@given(seeds, st.integers(0, 20), st.integers(0, 40), st.sampled_from([7, 100, 1_000]))
def test_a_sort_by_some_bits_is_stable(seed, low, n_bits, piece):
    keys = np.random.default_rng(seed).integers(2**62, size=300)
    order = np.argsort(keys >> low & (1 << n_bits) - 1, kind="stable")
    with patch("decoders.support.sorting.KEYS_PER_PIECE", piece):
        assert np.array_equal(sort_by_bits(keys.copy(), low, low + n_bits), keys[order])


@given(st.lists(st.integers(0, 9), min_size=1))
def test_the_stable_order_is_numpys(codes):
    codes = np.array(codes, np.int32)
    assert np.array_equal(stable_order(codes), np.argsort(codes, kind="stable"))
