import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, ward
from scipy.stats import dirichlet_multinomial, multinomial

from decoders import Episodes, decode, misclassification
from decoders.data.log import Log
from decoders.methods.vectors.cells import Cells
from decoders.methods.vectors.chains import Chains
from decoders.methods.vectors.merging import MergePath
from decoders.methods.vectors.profiles import Profiles
from decoders.model.evidence import reward_levels
from decoders.support.whitening import Whitening
from tests.decoders.worlds import chains_of

SEEDS = st.integers(0, 2**32 - 1)
LENGTHS = st.lists(st.integers(0, 60), min_size=1, max_size=8).filter(any)


def random_episodes(lengths, rng, width=3):
    return Episodes.from_arrays(
        [rng.normal(size=(length + 1, width)) for length in lengths],
        [rng.integers(2, size=length) for length in lengths],
        [rng.integers(2, size=length) for length in lengths],
        rng.random(len(lengths)) < 0.5,
    )


@given(LENGTHS, SEEDS)
def test_a_split_gives_every_step_to_one_part(lengths, seed):
    rng = np.random.default_rng(seed)
    episodes = random_episodes(lengths, rng)
    whole = chains_of(episodes, 2)
    parts = Chains.split(Log(episodes), 10**6, rng)
    assert sorted(np.concatenate([part.rows[part.steps] for part in parts])) == list(whole.steps)
    for part in parts:
        assert (part.rows[part.steps + 1] == part.rows[part.steps] + 1).all()
        assert (part.action[part.steps] == whole.action[part.rows[part.steps]]).all()


@given(LENGTHS, st.integers(1, 12), st.sampled_from([None, 1, 2]), SEEDS)
def test_any_small_data_gives_a_proper_model(lengths, width, n_states, seed):
    episodes = random_episodes(lengths, np.random.default_rng(seed), width)
    found = decode(episodes, n_states)
    assert found.transition.sum(axis=2) == pytest.approx(1)
    assert found.predict_proba(episodes.observations).sum(axis=1) == pytest.approx(1)
    assert found.n_states == (n_states or found.n_states)


@given(SEEDS, st.integers(1, 5))
def test_whitening_keeps_exactly_the_directions_that_vary(seed, rank):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, rank)) @ rng.normal(size=(rank, 9)) * 10.0 ** rng.integers(-6, 6, 9)
    x = np.column_stack([x, np.full(200, 0.3), x[:, 0]])
    white = Whitening.fit(x.__getitem__, 200, 10).apply(x.__getitem__, 200)
    assert white.T @ white / 200 == pytest.approx(np.eye(rank), abs=1e-3)


def test_the_evidence_is_a_dirichlet_multinomial():
    counts = np.array([[3.0, 1, 0, 2], [1, 3, 4, 2]])
    ordered = multinomial.logpmf(counts[0], 6, [0.25] * 4) - 6 * np.log(0.25)
    expected = dirichlet_multinomial.logpmf(counts[0], [1, 1, 1, 1], 6) - ordered
    assert Profiles(counts, np.zeros(4, int)).evidence(counts)[0] == pytest.approx(expected)


@given(SEEDS)
def test_the_gain_of_a_merge_is_the_change_in_evidence(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.random((5, 6)) * 3) + np.eye(5, 6) + np.eye(5, 6, 1)
    profiles = Profiles(counts, np.array([0, 0, 0, 1, 1, 2]))
    apart = profiles.evidence(counts)
    expected = profiles.evidence(counts[1:] + counts[0]) - apart[1:] - apart[0]
    assert profiles.merging_gains(profiles.columns(), 0, np.arange(1, 5)) == pytest.approx(expected)


@given(SEEDS, st.integers(1, 9))
def test_cells_are_grouped_as_scipy_does_by_wards_method(seed, count):
    points = np.random.default_rng(seed).normal(size=(10, 3))
    groups = Cells(np.arange(10), points, np.eye(10, dtype=bool)).grouped(points, count)
    assert misclassification(fcluster(ward(points), count, "maxclust"), groups) == 0


@pytest.mark.parametrize(("touching", "expected"), [(True, 2), (False, 3)])
def test_a_blend_is_a_state_only_if_it_stands_apart(touching, expected):
    counts = np.array([[900.0, 100], [905, 95], [500, 500], [100, 900]]).repeat(3, axis=1)
    labels, centres = np.arange(4).repeat(1000), np.arange(4.0)[:, None]
    cells = Cells(labels, centres, np.full((4, 4), touching))
    path = MergePath.of(cells, Profiles(counts, np.zeros(6, int)))
    assert path.best == expected
    assert path.membership(expected)[2].max() == pytest.approx(0.5 if touching else 1, abs=0.02)


def test_rare_rewards_get_levels_of_their_own():
    levels = reward_levels(np.r_[np.zeros(1000), np.arange(1, 21)])
    assert len(set(levels[:1000])) == 1 and levels[0] not in levels[1000:]
    assert len(set(levels[1000:])) > 2
