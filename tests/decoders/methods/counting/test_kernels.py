"""Each compiled step against a few obvious lines of NumPy, or against enumeration."""

import math
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from decoders import Counts, Episodes
from decoders.data import edge_walks
from decoders.data.edges import count_steps
from decoders.data.log import Log
from decoders.methods.counting import merges, moves, objective, posterior, reliability, spectral
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.partition import Partition, Walk
from decoders.methods.counting.propagation import Propagation
from decoders.methods.counting.side_information import starts_and_endings
from decoders.methods.counting.steps import Steps, _lifts
from decoders.support import compiled

seeds = st.integers(0, 1_000)


@pytest.fixture(autouse=True)
def one_prior(monkeypatch):
    """Labellings are compared here under one prior, not each under its best."""
    monkeypatch.setattr(objective, "PSEUDO_FLOWS", np.array([0.3]))


def random_episodes(seed, n_contexts=7, steps=15):
    """With loops and repeated edges."""
    rng = np.random.default_rng(seed)
    observations = rng.integers(n_contexts, size=(4, steps + 1))
    observations.flat[:n_contexts] = range(n_contexts)
    return Episodes.from_arrays(observations, rng.integers(2, size=(4, steps)))


def graph_of(episodes):
    counts = Counts.from_episodes(episodes)
    return Graph.of(counts, starts_and_endings(counts), np.zeros(counts.n_contexts, np.int16), True)


def dense(edges, n_actions=2):
    n = len(edges.offsets) - 1
    table = np.zeros((n, n_actions, n))
    owner = np.repeat(np.arange(n), np.diff(edges.offsets))
    np.add.at(table, (owner, edges.action, edges.neighbour), edges.weight)
    return table


@given(seeds)
def test_both_sides_of_a_graph_agree_through_every_change(seed):
    graph = graph_of(random_episodes(seed))
    whole = dense(graph.leaving)
    other = graph.reweighted(np.arange(graph.n_edges))
    assert np.array_equal(dense(other.entering), dense(other.leaving).T)
    assert np.array_equal(dense(graph.entering), whole.T)
    assert np.array_equal(graph.by_action(graph.leaving).toarray(), whole.sum(axis=2))


@given(seeds, st.sampled_from([1, 63, 64, 1_000, 70_000]), st.integers(1, 4), st.booleans())
def test_edges_are_reversed_in_order(seed, n_contexts, n_actions, are_few):
    rng = np.random.default_rng(seed)
    source, target = rng.choice([0, n_contexts - 1, *rng.integers(n_contexts, size=9)], (2, 300))
    action = rng.integers(n_actions, size=300).astype(np.int16)
    forward, backward = (
        count_steps([x.astype(np.int32), action, y.astype(np.int32)], n_contexts, n_actions)
        for x, y in ((source, target), (target, source))
    )
    with (
        patch.object(compiled, "EDGES_PER_PIECE", 20),
        patch.object(edge_walks, "MANY", 999 * are_few),
    ):
        found = edge_walks.reverse(forward._replace(weight=forward.weight.astype("f4")), n_actions)
    assert all(map(np.array_equal, found, backward))


@given(seeds)
def test_the_pooled_operator_is_the_dense_one(seed):
    graph = graph_of(random_episodes(seed))
    operator, table = spectral.PooledOperator(graph), dense(graph.leaving)
    pooled = np.zeros((7, 7))
    for matrix in [table[:, 0], table[:, 1], table[:, 0].T, table[:, 1].T]:
        rows = matrix.sum(axis=1)
        centred = matrix - np.outer(rows, matrix.sum(axis=0)) / matrix.sum()
        inverse = 1 / (rows + operator.typical)
        pooled += centred.T * inverse @ centred - np.diag(inverse @ matrix)
    vectors = np.random.default_rng(seed).normal(size=(4, 7)).astype(np.float32)
    expected = vectors * operator.scale @ pooled * operator.scale
    np.testing.assert_allclose(operator(vectors), expected, atol=1e-5)


@given(st.floats(0.01, 1e6), st.floats(0, 1e3))
def test_log_rise(base, steps):
    exact = math.lgamma(base + steps) - math.lgamma(base)
    assert moves.log_rise(base, steps) == pytest.approx(exact, abs=2e-3)


@given(seeds, st.integers(0, 6), st.booleans())
def test_a_move_sees_the_exact_change_in_evidence(seed, context, fractional):
    graph, labels = graph_of(random_episodes(seed)), np.array([0, 1, 2, 0, 1, 2, 0])
    graph = graph.reweighted(graph.leaving.weight * 0.7) if fractional else graph
    options = [np.where(np.arange(7) == context, state, labels) for state in range(3)]
    expected = softmax([Partition(graph, option).evidence for option in options])
    walk = Walk(Partition(graph, labels))
    walk.sweep(np.array([context]))
    np.testing.assert_allclose(walk.proba[context], expected, atol=5e-3)
    recounted = Partition(graph, walk.labels).blocks
    np.testing.assert_allclose(walk.blocks().flows, recounted.flows, atol=1e-5)
    np.testing.assert_allclose(walk.blocks().tallies, recounted.tallies, atol=1e-5)


def test_the_sampler_visits_labellings_as_often_as_their_evidence_says():
    graph = graph_of(random_episodes(3, n_contexts=5, steps=5))
    labellings = [np.array(labels) for labels in product([0, 1], repeat=5) if 0 < sum(labels) < 5]
    posterior = softmax([Partition(graph, labels).evidence for labels in labellings])
    together = sum(p * (l == l[0]) for p, l in zip(posterior, labellings, strict=True))  # noqa: E741
    walk, rng, seen = Walk(Partition(graph, labellings[0])), np.random.default_rng(0), []
    for _ in range(3_000):
        walk.sweep(np.tile(np.arange(5), 3), rng)
        seen.append(walk.labels == walk.labels[0])
    np.testing.assert_allclose(np.mean(seen, axis=0), together, atol=0.04)


@given(seeds)
def test_scores_sum_the_log_affinities_of_a_contexts_edges(seed):
    graph, labels = graph_of(random_episodes(seed)), np.array([0, 1, 2, 3, 4, 0, 1])
    found, table = Partition(graph, labels), dense(graph.leaving)
    blocks = found.blocks
    logs = np.log(objective.affinity(blocks.flows + 0.3))
    expected = np.einsum("xay,say->xs", table, logs[:, :, labels])
    expected += np.einsum("yax,yas->xs", table, logs[labels])
    expected += objective.own_scores(graph, blocks.tallies, blocks.sizes + 2, blocks.kinds)
    np.testing.assert_allclose(
        found.scores[0], expected - expected[range(7), labels, None], atol=1e-4
    )


@given(seeds)
def test_merged_counts_are_those_of_the_merged_labels(seed):
    start = Partition(graph_of(random_episodes(seed)), np.array([0, 1, 2, 3, 0, 1, 2]))
    path = list(merges.merge_path(start))
    assert [len(blocks.sizes) for _, blocks in path] == [4, 3, 2, 1]
    for names, blocks in path:
        assert blocks.evidence == pytest.approx(
            Partition(start.graph, names[start.labels]).blocks.evidence
        )


@given(seeds)
def test_the_cell_gains_of_a_merge_are_exact(seed):
    blocks = Partition(graph_of(random_episodes(seed)), np.array([0, 1, 2, 3, 0, 1, 2])).blocks

    def cells(flows):
        return sum(math.lgamma(count + 0.3) - math.lgamma(0.3) for count in flows.ravel())

    expected = cells(merges.merged(blocks, 1, 3).flows) - cells(blocks.flows)
    merges._cell_gains(blocks.flows, np.array([1]), 0.3, gains := np.zeros((1, 4)))
    assert gains[0, 3] == pytest.approx(expected)


def test_propagation_is_exact_on_a_tree(monkeypatch):
    episodes = Episodes.from_arrays([[0, 1, 2], [3, 1, 4]], [[0, 1], [1, 1]])
    graph = graph_of(episodes)
    rng = np.random.default_rng(0)
    factor, bias = rng.uniform(0.2, 2, (2, 2, 2)), rng.normal(size=(5, 2)).astype(np.float32)
    monkeypatch.setattr(Propagation, "_factor", lambda *_: factor)
    monkeypatch.setattr("decoders.methods.counting.propagation.own_scores", lambda *_: bias)
    run = Propagation(graph, np.full((5, 2), 0.5), factor, np.zeros(2, np.int16))
    run.converge(10, tolerance=0)

    worlds = np.array(list(product([0, 1], repeat=5)))
    odds = np.exp(bias[np.arange(5), worlds].sum(axis=1))
    for x, a, y in (0, 0, 1), (1, 1, 2), (3, 1, 1), (1, 1, 4):
        odds = odds * factor[worlds[:, x], a, worlds[:, y]]
    np.testing.assert_allclose(run.beliefs[:, 1], odds @ worlds / odds.sum(), atol=1e-5)
    assert run.gain + run._one_state == pytest.approx(np.log(odds.sum()), abs=1e-4)


def test_alignment_undoes_a_change_of_names():
    proba = np.random.default_rng(0).dirichlet(np.ones(3), 30)
    batches = [proba, proba[:, [2, 0, 1]], proba[:, [1, 0, 2]]]
    for batch, order in zip(batches, posterior.align(batches), strict=True):
        assert np.array_equal(batch[:, order], proba)


@given(seeds)
def test_edge_weights_count_the_chosen_episodes(seed):
    episodes, keep = random_episodes(seed), np.array([True, False, True, False])
    graph = graph_of(episodes)
    weights = Steps(Log(episodes)).edge_weights(keep)
    chosen, expected = episodes.select(keep), np.zeros((7, 2, 7))
    before, after = chosen.before_and_after(chosen.observations)
    np.add.at(expected, (before, chosen.actions, after), 1)
    assert np.array_equal(dense(graph.reweighted(weights).leaving), expected)


@given(seeds)
def test_a_lift_is_the_mean_affinity_under_beliefs_that_lack_the_step(seed):
    episodes, rng = random_episodes(seed), np.random.default_rng(seed)
    beliefs, weights = rng.dirichlet(np.ones(3), 7).astype(np.float32), rng.random(4)
    beliefs[:3] = np.eye(3)
    partition = Partition(graph_of(episodes), beliefs.argmax(axis=1))
    found, steps = (
        posterior.Posterior(partition, beliefs, partition.blocks.flows),
        Steps(Log(episodes)),
    )
    factor, expected = _lifts(found.flows, 1.5), []
    for episode, x, a, y in zip(*steps.moves, strict=True):
        pulled = 1 - weights[episode] + weights[episode] * factor[:, a]
        source, target = beliefs[x] / (pulled @ beliefs[y]), beliefs[y] / (beliefs[x] @ pulled)
        expected.append(source @ factor[:, a] @ target / source.sum() / target.sum())
    [(lifts, _)] = steps.transition_lifts(found, weights).runs
    np.testing.assert_allclose(lifts, expected, rtol=1e-3)
    with patch("decoders.methods.counting.steps.SAMPLE", 3):
        [(sample, _)] = Steps(Log(episodes)).transition_lifts(found, weights).sample
    np.testing.assert_allclose(sample, lifts.reshape(4, -1)[::2].ravel(), rtol=1e-5)


def test_episodes_of_noise_are_told_from_episodes_of_the_model():
    rng = np.random.default_rng(0)
    follows = np.where(np.arange(40) < 10, 0.5, 0.9)[:, None]
    lifts = np.where(rng.random((40, 80)) < follows, 1.8, 0.2).astype(np.float32)

    def assess(lifts):
        runs = [(lifts.ravel(), np.arange(len(lifts) + 1) * 80)]
        return reliability.assess(reliability.Lifts(runs, runs, 0.2))

    found = assess(lifts)
    assert np.flatnonzero(found.sound < 0.5).tolist() == list(range(10))
    assert found.fidelity < 0.2
    assert assess(lifts[10:]).sound.min() > 0.5
