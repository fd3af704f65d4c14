import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import rel_entr

from bmdp_gym import BlockMDP, theory
from bmdp_gym.emissions import Contexts
from bmdp_gym.envs import BlockEnv


def model_of(name, **keywords):
    return BlockEnv(name, 10, **keywords).model


def two_state_information(epsilon):
    """The limit for large n, worked out by hand."""
    return 1 - math.exp(-(8 / 3) * epsilon * math.log((0.5 + epsilon) / (0.5 - epsilon)))


def information_on_a_grid(model, horizon, context):
    m, p = model.occupancy(None, horizon).mean(axis=0), model.transition
    i, q = model.decoding[context], model.emission_probability[context]
    altered = np.append(0, np.geomspace(1e-7, 1, 5_000))
    values = []
    for j in set(range(model.n_states)) - {i}:
        total = np.zeros_like(altered)
        for s, a in itertools.product(range(model.n_states), range(model.n_actions)):
            u, v = altered * p[s, a, j], q * p[s, a, i]
            total += m[s, a] * (rel_entr(u, v) + rel_entr(1 - u, 1 - v))
        total[1:] += altered[1:] * sum(m[j] * rel_entr(p[j], p[i]).sum(axis=1))
        values.append(total.min())
    return model.n_contexts * min(values)


@pytest.mark.parametrize("epsilon", [0, 0.1, 0.3, 0.45])
def test_two_state_information_has_its_closed_form(epsilon):
    model = model_of("TwoState", n_contexts=200_000, epsilon=epsilon)
    information = theory.context_information(model, 10)
    np.testing.assert_allclose(information, two_state_information(epsilon), atol=2e-5)


@given(st.integers(2, 4), st.integers(1, 3), st.sampled_from([0, 1.5]), st.integers(0, 99))
def test_information_is_the_least_divergence(n_states, n_actions, zipf, seed):
    sizes = {"n_states": n_states, "n_actions": n_actions, "n_contexts": 9}
    model = model_of("Random", **sizes, sizes="uneven", zipf=zipf, instance_seed=seed)
    expected = [information_on_a_grid(model, 4, context) for context in range(3)]
    np.testing.assert_allclose(theory.context_information(model, 4)[:3], expected, rtol=2e-3)


def test_many_emission_probabilities_are_interpolated_closely():
    model = model_of("Random", n_states=3, n_contexts=3_000, zipf=1.0)
    contexts = np.argsort(model.emission_probability)[[0, 1500, -20, -4, -1]]
    expected = [information_on_a_grid(model, 5, context) for context in contexts]
    np.testing.assert_allclose(theory.context_information(model, 5)[contexts], expected, rtol=2e-3)


def test_impossible_transitions_leave_the_chance_of_going_unseen():
    model = model_of("RiverSwim")
    expected = [information_on_a_grid(model, 50, context) for context in range(8)]
    np.testing.assert_allclose(theory.context_information(model, 50)[:8], expected, rtol=2e-3)
    assert theory.eta(model) == math.inf
    assert theory.lower_bound(model, 10, 50) == 0


def test_eta_is_the_largest_of_its_ratios():
    assert theory.eta(model_of("TwoState", epsilon=0.3)) == pytest.approx(4)
    even = BlockMDP(np.full((2, 1, 2), 0.5))
    assert theory.eta(even.observed_through(Contexts(2, [0, 1, 1, 1]))) == 3
    skewed = Contexts(2, [0, 0, 1, 1], [0.5, 0.5, 0.1, 0.9])
    assert theory.eta(even.observed_through(skewed)) == pytest.approx(9)


def test_the_bound_and_the_model_information():
    model = model_of("TwoState", n_contexts=100_000, epsilon=0.3)
    bound = math.exp(-2 * two_state_information(0.3)) / (2 * 4 * 2)
    assert theory.lower_bound(model, 20_000, 10) == pytest.approx(bound, rel=1e-3)
    assert theory.model_information(model, 20_000, 10) == pytest.approx(-math.log(bound) / 2, 1e-3)
    assert theory.lower_bound(model_of("TwoState", epsilon=0), 50, 10) == pytest.approx(0.25)
    assert theory.lower_bound(model_of("Random", n_states=1), 5, 10) == 0


def test_the_signal_of_the_two_state_problem():
    signal = theory.detection_signal(model_of("TwoState", epsilon=0.2), 7, 30)
    assert signal == pytest.approx(16 / 3 * 0.2**2 * 7 * 30 / 100)
    assert theory.detection_signal(model_of("TwoState", epsilon=0), 7, 30) == 0


def test_the_signal_of_a_planted_partition_is_degree_times_eigenvalue_squared():
    stay = 0.4 * np.eye(5) + 0.6 / 5
    model = model_of("Custom", transition=stay[:, None], n_contexts=1_000)
    assert theory.detection_signal(model, 300, 10) == pytest.approx(2 * 3 * 0.4**2)


def test_other_models_are_refused():
    with pytest.raises(ValueError, match="vectors or images"):
        theory.eta(model_of("DiabolicalLock"))
    with pytest.raises(ValueError, match=r"env\.unwrapped\.model"):
        theory.lower_bound(BlockEnv("TwoState", 10), 1, 1)
