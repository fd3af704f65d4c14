import numpy as np
import pytest

import decoders
from bmdp_gym.experiments import PROBLEMS, Problem
from decoders.methods.baselines.geometric import cca_kmeans, kmeans, pca_kmeans
from decoders.methods.baselines.spectral import svd_kmeans

GEOMETRIC = [kmeans, pca_kmeans, cca_kmeans]


def accuracy(method, problem, n_states, steps=3_000):
    fresh, state_map = (
        problem.fresh(steps=1_000),
        method(problem.log(steps=steps).episodes, n_states, 0),
    )
    return decoders.accuracy(fresh.latent_states, state_map.predict(fresh.observations))


def test_whitening_sees_through_loud_noise():
    keywords = {"n_states": 3, "emission": "hadamard", "distractors": 13, "distractor_kind": "loud"}
    raw, *whitened = (accuracy(one, Problem("", "Random", keywords), 3) for one in GEOMETRIC)
    assert raw < 0.5 and min(whitened) > 0.99


def test_pca_drops_faint_noise_which_whitening_would_amplify():
    keywords = {"n_states": 4, "emission": "gaussian", "dimension": 150}
    assert accuracy(pca_kmeans, Problem("", "Random", keywords), 4, steps=300) == 1


def test_cca_uses_the_actions_to_find_the_agents_maze():
    maze = Problem("", "GridWorld", {"grid": ["..."] * 3, "emission": "copies", "slip": 0})
    assert accuracy(cca_kmeans, maze, 9) == 1


def test_kmeans_rescales_mixed_units():
    log = Problem("", "Random", {"n_states": 2, "emission": "gaussian", "dimension": 3}).log(0, 900)
    log.observations[:, 2] *= 1e4
    found = kmeans(log.episodes, 2, 0).predict(log.observations)
    assert decoders.accuracy(log.latent_states, found) == 1


def test_svd_keeps_the_actions_apart():
    assert accuracy(svd_kmeans, PROBLEMS["two-state"], 2) > 0.97


@pytest.mark.parametrize("name", ["kmeans", "pca-kmeans", "cca-kmeans", "svd-kmeans"])
def test_a_baseline_is_saved_or_declines(name, tmp_path):
    ids, vectors = (
        Problem("", "TwoState", {"emission": kind}).log(steps=300)
        for kind in ("states", "gaussian")
    )
    fitting, other = (ids, vectors) if name == "svd-kmeans" else (vectors, ids)
    decoders.decode(fitting.episodes, 2, method=name, verdict=False).save(tmp_path / "a.npz")
    found = decoders.load(tmp_path / "a.npz").predict(fitting.observations)
    assert decoders.accuracy(fitting.latent_states, found) == 1
    with pytest.raises(decoders.Unsuitable):
        decoders.decode(other.episodes, 2, method=name)


@pytest.mark.parametrize("method", GEOMETRIC)
@pytest.mark.parametrize("distinct", [1, 3])
def test_more_states_than_observations_and_no_actions(method, distinct):
    observations = np.eye(3)[np.arange(30) % distinct]
    found = method(decoders.Episodes.from_arrays([observations]), 5, 0).predict(observations)
    assert decoders.accuracy(np.arange(30) % distinct, found) == 1


def test_the_scores_on_a_split_state():
    true, split = np.repeat([0, 1], 5_000), np.repeat([5, 6, 7, 7], 2_500)
    assert decoders.accuracy(true, split) == 0.75
    # One bit in common, of 1 and 1.5.
    assert decoders.adjusted_mutual_information(true, split) == pytest.approx(0.8, abs=1e-3)
    assert abs(decoders.adjusted_mutual_information(true, np.arange(10_000) % 50)) < 0.01
