"""The search finds every state. Each proposer and later step has a case that needs it."""

from dataclasses import replace

import numpy as np
import pytest

from decoders import Counts, decode, misclassification
from decoders.methods.counting.fitting import Fitter
from decoders.methods.counting.partition import Partition
from decoders.methods.counting.propagation import Propagation
from decoders.methods.counting.search import Search
from tests.decoders.worlds import dirichlet, family, roll_out, two_state

FAMILIES = "sticky", "nested", "disconnected", "periodic", "bipartite", "chain", "random"


def searched(world, n_states=None, seed=0, effort=1):
    """The partition found and the true one."""
    counts, rng = Counts.from_episodes(world.episodes()), np.random.default_rng(seed)
    graph = Fitter.of(counts, n_states, effort, rng).graph()
    truth = Partition(graph, world.decoding[counts.contexts.values])
    return Search(graph, n_states, effort, rng).run(), truth


def ample(name, n_states, seed):
    sizes = np.random.default_rng(seed).integers(4, 25, n_states)
    return roll_out(family(name, n_states, seed), sizes, 60 * n_states, 12, seed=seed)


@pytest.mark.parametrize(
    ("name", "n_states", "is_given"),
    [(name, 2, False) for name in FAMILIES]
    + [(name, 10 + 2 * index, index % 2) for index, name in enumerate(FAMILIES)]
    + [("sticky", 60, False), ("nested", 32, True)],
)
def test_with_ample_data_no_less_evidence_is_found_than_the_truth_has(name, n_states, is_given):
    found, truth = searched(ample(name, n_states, n_states), n_states if is_given else None)
    assert found.evidence >= truth.evidence - 1e-6


def test_states_that_persist_are_all_found():
    world = roll_out(family("sticky", 12), 20, 72, 100)
    abstraction = decode(world.episodes())
    assert (abstraction.n_states, world.error(abstraction)) == (12, 0)
    assert set(abstraction.state_evidence) >= set(range(1, 15))


def error_of(found, truth):
    return misclassification(truth.labels, found.labels)


def test_profiles_split_a_large_graph_by_what_the_spectrum_cannot_see(monkeypatch):
    monkeypatch.setattr("decoders.methods.counting.proposers.LARGE", 0)
    world, rng = roll_out(two_state(0), 100, 5_000, 2), np.random.default_rng(0)
    world.observations[:, 0] = rng.choice(np.flatnonzero(world.decoding), 5_000)
    _, truth = searched(world, 1)
    assert error_of(Search(truth.graph, None, 0, rng).run(0 * truth.labels), truth) == 0


def test_weak_states_have_evidence_although_no_single_labelling_has():
    _, truth = searched(roll_out(two_state(0.3), 500, 42, 100), 1)
    found = Search(truth.graph, 2, 0, np.random.default_rng(0)).run(truth.labels)
    assert found.gain < 0
    assert found.is_beyond_chance


def test_a_weak_state_is_added_to_those_found():
    found, truth = searched(roll_out(dirichlet(3, seed=1), 300, 45, 100, seed=1), effort=0)
    search = Search(found.graph, None, 1, np.random.default_rng(0))
    assert error_of(search.run(np.minimum(truth.labels, 1)), truth) < 0.15


def test_restarts_find_states_that_the_spectrum_misses():
    assert error_of(*searched(roll_out(two_state(0.3), 1_000, 68, 100, seed=2), 2)) < 0.25


def test_restarts_choose_two_states_in_most_small_logs_near_the_limit():
    worlds = (roll_out(two_state(0.3), 50, 20, 32, seed=seed) for seed in range(6))
    assert sum(searched(world)[0].n_states == 2 for world in worlds) >= 5


def test_how_often_a_context_is_seen_settles_doubts():
    world = roll_out(two_state(0.3), [400, 100], 35, 100)
    assert world.error(decode(world.episodes(), 2, robust=False, verdict=False)) < 0.02


def test_without_blocks_no_context_would_predict_better_in_another_state():
    world = roll_out(dirichlet(60, 1, 0.02), 1, 200, 10)
    counts = Counts.from_episodes(world.episodes())
    labels = decode(counts, 4).predict(counts.contexts.values)
    graph = Fitter.of(counts, 4, 1, None).graph()
    others = (np.where(np.arange(len(labels)) == x, s, labels) for x in range(60) for s in range(4))
    best = max(Partition(graph, other).blocks.likelihood for other in others)
    assert Partition(graph, labels).blocks.likelihood > best - 0.05


def test_every_state_that_is_asked_for_is_used(monkeypatch):
    def blurred(found, *_):
        return replace(found, beliefs=found.beliefs * [1, 0.1, 0.1] * 0.5 + [0.4, 0.03, 0.03])

    monkeypatch.setattr(
        "decoders.methods.counting.decoder.defences.with_bounded_influence",
        lambda _, found: blurred(found),
    )
    monkeypatch.setattr("decoders.methods.counting.decoder.SURE", 1)
    world = roll_out(dirichlet(3), 10, 200, 10)
    abstraction = decode(Counts.from_episodes(world.episodes()), 3, verdict=False)
    assert sorted(np.bincount(abstraction.predict(abstraction.contexts))) == [1, 1, 28]
    assert abstraction.predict_proba(abstraction.contexts)[:, 1:].max() < 0.51


@pytest.mark.parametrize("seed", [1, 2])
def test_the_number_chosen_has_the_most_evidence_on_data_without_blocks(seed):
    world = roll_out(dirichlet(80, 1, 0.05, seed), 1, 60 * (seed + 1), 10, seed=seed)
    found = decode(world.episodes(), verdict=False)
    assert max(found.state_evidence, key=found.state_evidence.get) == found.n_states


def test_the_work_spent_on_noise_follows_the_effort(monkeypatch):
    sweeps, sweep = [], Propagation.sweep
    monkeypatch.setattr(Propagation, "sweep", lambda *given: sweeps.append(1) or sweep(*given))
    world, spent = roll_out(two_state(0), 60, 50, 10), []
    for effort in 0.01, 1, 3:
        assert searched(world, effort=effort)[0].n_states == 1
        spent.append(len(sweeps) - sum(spent))
    assert spent[0] < spent[1] < min(spent[2], 500)


@pytest.mark.parametrize("effort", [0, -1, np.nan, np.inf])
def test_an_effort_must_be_positive(effort):
    counts = Counts.from_episodes(roll_out(two_state(0), 2, 2, 2).episodes())
    with pytest.raises(ValueError, match="effort must be a positive number"):
        decode(counts, 2, effort=effort)
