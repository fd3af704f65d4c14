import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoders.model.filtering import NONE, Dynamics, Runs, forward, forward_backward
from decoders.model.merging import merged_while


def summed_over_paths(evidence, action, level, dynamics):
    """The joint probabilities of each position's state, and the flows, by enumeration."""
    beliefs, flows = np.zeros(evidence.shape), np.zeros(dynamics.transition.shape)
    positions, steps = np.arange(len(evidence)), slice(len(evidence) - 1)
    for path in map(np.array, itertools.product(range(3), repeat=len(evidence))):
        weight = dynamics.start[path[0]] * evidence[positions, path].prod()
        weight *= dynamics.transition[action[steps], path[:-1], path[1:]].prod()
        weight *= dynamics.levels[action[steps], level[steps], path[:-1]].prod()
        beliefs[positions, path] += weight
        np.add.at(flows, (action[steps], path[:-1], path[1:]), weight)
    return beliefs, flows


@given(st.integers(0, 2**32 - 1))
def test_filter_and_smoother_match_a_sum_over_all_paths(seed):
    rng = np.random.default_rng(seed)
    tables = rng.dirichlet([1] * 3, (2, 3)), rng.random((2, 2, 3)), *rng.dirichlet([1] * 3, 2)
    dynamics, (action, level) = Dynamics(*tables), rng.integers(2, size=(2, 5))
    evidence = rng.random((5, 3)) + 0.01
    evidence[range(5), rng.integers(3, size=5)] = 0
    action[-1] = NONE
    twice = Runs(*(np.tile(column, 2) for column in (action, level, range(5), np.arange(5) == 0)))

    beliefs, flows = summed_over_paths(evidence, action, level, dynamics)
    total, found = beliefs[0].sum(), forward_backward(evidence, twice, dynamics)
    assert found.log_likelihoods.sum() == pytest.approx(2 * np.log(total), abs=1e-3)
    assert found.beliefs[5:] == pytest.approx(beliefs / total, abs=1e-4)
    assert found.flows == pytest.approx(2 * flows / total, abs=1e-4)
    early = summed_over_paths(evidence[:3], action, level, dynamics)[0][-1]
    assert forward(evidence, twice, dynamics).beliefs[7] == pytest.approx(
        early / early.sum(), abs=1e-4
    )


def test_groups_merge_while_that_gains():
    places = np.array([0, 10, 1, 11.5, 30])
    gains = 2 - np.abs(places - places[:, None])
    assert merged_while(gains, lambda kept, gone: gains[[kept, gone]].min(axis=0)).tolist() == [
        0,
        1,
        0,
        1,
        2,
    ]
