from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import decoders
from decoders.data.placeholders import RARE
from tests.decoders.plain import content, edges, everything, walks

chains = st.lists(st.lists(st.integers(0, 6), min_size=2, max_size=9), min_size=1, max_size=4)


@given(chains, st.integers(1, 4))
def test_a_lag_pairs_every_observation_with_a_later_one(chains, lag):
    expected = Counter((x, 0, y) for c in chains for x, y in zip(c, c[lag:], strict=False))
    assume(expected)
    assert edges(decoders.count(decoders.Episodes.from_arrays(chains), lag=lag)) == expected


def test_a_lag_sums_rewards_and_keeps_the_end():
    episodes = decoders.Episodes.from_arrays([[0, 1], range(5)], None, [[9], [1, 2, 4, 8]], [1, 1])
    found = content(decoders.read(episodes, lag=2))
    assert found["walks"] == [[0, 2, 4], [1, 3]]
    assert (found["rewards"], found["terminated"]) == ([3, 12, 6], [True, False])
    lagged = decoders.read(episodes, lag=2)
    assert (lagged.overlap, lagged.resumed.tolist()) == (2, [False, True])
    assert decoders.count(lagged).starts.tolist() == [1, 0, 0, 0, 0]


@given(chains, st.integers(1, 3))
def test_rare_observations_are_pooled(chains, least):
    visits = Counter(x for chain in chains for x in chain)
    assume(max(visits.values()) >= least)
    source = decoders.Episodes.from_arrays(chains)
    episodes = decoders.read(source, min_visits=least)
    assert walks(episodes) == [
        [x if visits[x] >= least else RARE.number for x in c] for c in chains
    ]
    assert everything(decoders.count(source, min_visits=least)) == everything(
        decoders.count(episodes)
    )


def test_the_end_is_not_pooled():
    log = {"obs": list("abac"), "action": [0] * 4, "done": [0, 0, 0, 1]}
    assert walks(decoders.read(log, min_visits=2)) == [["a", RARE.text, "a", RARE.text, None]]


@pytest.mark.parametrize(
    ("actions", "options", "message"),
    [
        ([[0, 0]], {"lag": 2}, "without actions"),
        (None, {"lag": 3}, "longer than the longest"),
        (None, {"lag": 0}, "at least 1"),
        (None, {"min_visits": 2}, "no observation has more than 1"),
    ],
)
def test_what_cannot_be_coarsened(actions, options, message):
    with pytest.raises(ValueError, match=message):
        decoders.read(decoders.Episodes.from_arrays([np.arange(3)], actions), **options)
