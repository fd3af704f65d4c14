"""The search finds every state. Each proposer and later step has a case that needs it."""

import numpy as np
import pytest

from decoders import Counts, decode
from decoders.methods.counting import holdout
from decoders.methods.counting.decoder import decode_counts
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


def test_every_state_that_is_asked_for_is_used():
    abstraction = decode(roll_out(dirichlet(3), 25, 60, 10).episodes(), 20, verdict=False)
    assert len(set(abstraction.predict(abstraction.contexts))) == 20


@pytest.mark.parametrize("seed", range(3))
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
    assert spent[0] < spent[1] < spent[2] < 600


@pytest.mark.parametrize("effort", [0, -1, np.nan, np.inf])
def test_an_effort_must_be_positive(effort):
    counts = Counts.from_episodes(roll_out(two_state(0), 2, 2, 2).episodes())
    with pytest.raises(ValueError, match="effort must be a positive number"):
        decode_counts(counts, None, 2, False, np.random.default_rng(0), effort=effort)


def test_the_verdict_leaves_the_fit_as_it_was():
    counts = Counts.from_episodes(roll_out(two_state(0), 15, 30, 10).episodes())
    fitter = Fitter.of(counts, 2, 1, np.random.default_rng(0))
    found = fitter.fit(fitter.graph()).partition
    graph, folds = found.graph, holdout.draw_folds(counts.count, fitter.rng)
    arrays = found.labels, graph.leaving.weight, graph.entering.weight
    before = [array.copy() for array in arrays]
    assert holdout.judge(fitter, found, folds, None).held_out == 300
    assert all(map(np.array_equal, arrays, before))
