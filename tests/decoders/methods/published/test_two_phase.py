import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from decoders import Counts, Episodes, decode
from decoders.methods.published import two_phase
from tests.decoders.worlds import roll_out, two_state


@pytest.mark.parametrize(
    ("n_transitions", "expected"),
    [(12_000, 3), (15_000, 0), (3_000, 20), (100, 20)],  # 1000·4⁻⁴ = 3.9; the last two are capped
)
def test_number_to_trim(n_transitions, expected):
    assert two_phase.number_to_trim(n_transitions, 1_000, 3) == expected


def test_trimming_zeroes_the_busiest_row_and_its_column():
    matrix = csr_array(np.array([[1.0, 1, 0], [5, 5, 5], [0, 2, 3]]))
    assert two_phase.trim(matrix, 1).toarray().tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 3]]


@pytest.mark.parametrize("size", [20, 250])
def test_low_rank_is_the_truncated_svd(size):
    rng = np.random.default_rng(0)
    dense = rng.poisson(3 * np.kron(np.eye(2) + 0.1, np.ones((size // 2, size // 2)))).astype(float)
    left, right = two_phase.low_rank(csr_array(dense), 2, rng)
    u, s, vt = np.linalg.svd(dense)
    np.testing.assert_allclose(left @ right.T, u[:, :2] * s[:2] @ vt[:2], atol=1e-3)


def test_the_likelihood_is_the_published_sum():
    world = roll_out(two_state(0.2), 3, 5, 40)
    counts, labels = Counts.from_episodes(world.episodes()), world.decoding
    flows = counts.between_states(labels, 2)
    expected = np.zeros((6, 2))
    before, after = world.observations[:, :-1].ravel(), world.observations[:, 1:].ravel()
    for x, a, y in zip(before, world.actions.ravel(), after, strict=True):
        expected[x] += np.log(flows[:, a, labels[y]] / flows[:, a].sum(axis=1))
        expected[y] += np.log(flows[labels[x], a] / flows.sum(axis=(0, 1)))
    matrices = [counts.matrix(action) for action in range(3)]
    np.testing.assert_allclose(two_phase.log_likelihood(matrices, labels, 2), expected, rtol=1e-5)


def test_the_second_phase_improves_on_the_first():
    worlds = [roll_out(two_state(0.3), 50, 20, 100, seed=seed) for seed in range(4)]
    first, both = (
        np.mean([world.error(decode(world.episodes(), 2, method=method)) for world in worlds])
        for method in ("spectral", "two-phase")
    )
    assert both <= 0.005 < first < 0.3


@pytest.mark.parametrize("view", ["action 2 alone", "actions pooled"])
def test_the_sources_two_observations(view):
    """With data to spare for the full problem, neither view of it does better than chance."""
    policy = np.array([[0.0, 0, 1]] * 2) if view == "action 2 alone" else None
    world = roll_out(two_state(0.3), 50, 100, 100, policy=policy)
    assert (
        world.error(decode(Episodes.from_arrays(world.observations), 2, method="two-phase")) > 0.35
    )
    whole = roll_out(two_state(0.3), 50, 100, 100)
    assert whole.error(decode(whole.episodes(), 2, method="two-phase")) == 0


def test_large_problems_form_no_square_array(monkeypatch):
    monkeypatch.setattr(two_phase, "MAX_ENTRIES", 200_000)
    world = roll_out(two_state(0.35), 1_500, 1_000, 100)
    decode(roll_out(two_state(0.3), 5, 5, 9).episodes(), 2, method="two-phase")  # load the code
    tracemalloc.start()
    abstraction = decode(world.episodes(), 2, method="two-phase", verdict=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3_000**2 * 4
    assert world.error(abstraction) < 0.005


@given(st.lists(st.integers(0, 5), min_size=2, max_size=12), st.integers(1, 4))
def test_tiny_data_gives_a_valid_model(observations, n_states):
    n_states = min(n_states, len(set(observations)))
    episodes = Episodes.from_arrays([observations], [[x % 3 for x in observations[1:]]])
    abstraction = decode(episodes, n_states, method="two-phase")
    np.testing.assert_allclose(abstraction.transition.sum(axis=2), 1)
