import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoders import misclassification
from decoders.methods.published import kmedians


def refined(points, weights, medians):
    points = np.asarray(points, float)
    order = np.argsort(points.T, axis=1).astype(np.int32)
    return kmedians.refine(points, np.asarray(weights, float), np.asarray(medians, float), order)


def test_the_median_is_taken_in_each_coordinate():
    points = np.array([[0.0, 9], [1, 0], [2, 5]])
    assert refined(points, [1, 1, 1], [[0, 0]]).tolist() == [[1, 5]]
    assert kmedians.refine_with_pyclustering(points, np.zeros((1, 2))).tolist() == [[1, 5]]


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(0, 4)), min_size=1, max_size=9))
def test_a_weight_acts_like_so_many_copies(pairs):
    values, weights = np.array([*pairs, (0, 1)]).T
    assert refined(values[:, None], weights, [[99]]) == np.median(np.repeat(values, weights))


@pytest.mark.parametrize("seed", range(3))
def test_equal_weights_agree_with_pyclustering(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(60, 4)) + 2 * rng.integers(3, size=(60, 1))
    ours = refined(points, np.ones(60), points[:3])
    np.testing.assert_allclose(ours, kmedians.refine_with_pyclustering(points, points[:3]))


@pytest.mark.parametrize("backend", kmedians.BACKENDS)
def test_both_back_ends_find_separate_clusters(backend):
    rng = np.random.default_rng(0)
    truth = np.arange(45) % 3
    points = 8 * np.eye(3)[truth] + rng.normal(size=(45, 3))
    labels = kmedians.kmedians(points, np.ones(45), 3, rng, backend=backend)
    assert misclassification(truth, labels) == 0
