"""Score a fit on transitions that it never saw, beside one state and a smoothed full table."""

from typing import NamedTuple

import numpy as np

from decoders.auto.graph import Graph
from decoders.auto.posterior import Fit
from decoders.counts import Counts

N_FOLDS = 5
# A fold holds out this many transitions, or a share of the data within these bounds.
FOLD_SIZE, LEAST_SHARE, MOST_SHARE = 4_000, 0.002, 1 / N_FOLDS
# The table takes the best of these Pitman–Yor smoothings, which favours it a little.
DISCOUNTS = (0.0, 0.5, 0.75, 0.9)
STRENGTHS = (0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4, 1e9)


class Fold(NamedTuple):
    """The edges that are held out, and how many times each."""

    edges: np.ndarray
    repeats: np.ndarray

    def left_out_of(self, graph: Graph) -> Graph:
        weight = graph.leaving.weight.copy()
        weight[self.edges] = np.maximum(weight[self.edges] - self.repeats, 0)
        return graph.reweighted(weight)


class Scores(NamedTuple):
    """Log-likelihoods of each held-out edge, in the order that `Verdict.judge` takes them."""

    abstraction: np.ndarray
    one_state: np.ndarray
    table: np.ndarray
    repeats: np.ndarray


def draw_folds(counts: Counts, rng: np.random.Generator) -> list[Fold]:
    """One fold of large data, or up to N_FOLDS disjoint ones of small data."""
    total = counts.n_transitions
    size = int(min(max(FOLD_SIZE, LEAST_SHARE * total), MOST_SHARE * total, 1e6))
    n_folds = min(-(-FOLD_SIZE // max(size, 1)), N_FOLDS)
    drawn = np.sort(rng.choice(total, (n_folds, size), replace=False), axis=1)
    edges = np.searchsorted(np.cumsum(counts.count, dtype=np.int64), drawn, side="right")
    return [Fold(*np.unique(fold, return_counts=True)) for fold in edges]


def score(fold: Fold, fit: Fit) -> Scores:
    """Score a fit of the graph that the fold was left out of."""
    graph = fit.partition.graph
    offsets, target, action, _ = graph.leaving
    source = np.searchsorted(offsets, fold.edges, side="right") - 1
    target, action = target[fold.edges], action[fold.edges]
    frequency = (graph.arrivals + 0.5) / (graph.arrivals + 0.5).sum()

    share = frequency @ fit.proba + 1e-12
    flows = fit.flows + share  # one imagined transition a row, so that none is impossible
    transition = flows / flows.sum(axis=2, keepdims=True)
    lift = np.empty(len(source))
    for a in np.unique(action):
        rows = action == a
        following = fit.proba[source[rows]] @ transition[:, a]
        lift[rows] = (following * fit.proba[target[rows]] / share).sum(axis=1)

    one_state = np.log(frequency[target])
    table = _table_scores(graph, fold, source, frequency[target])
    return Scores(one_state + np.log(lift), one_state, table, fold.repeats)


def _table_scores(graph: Graph, fold: Fold, source: np.ndarray, base: np.ndarray) -> np.ndarray:
    if not len(source):
        return np.empty(0)
    contexts, row = np.unique(source, return_inverse=True)
    edges, action = graph.leaving.of(contexts), graph.leaving.action[fold.edges]
    steps = edges.by_action(graph.n_actions)[row, action]
    present = edges._replace(weight=np.minimum(edges.weight, 1))
    successors = present.by_action(graph.n_actions)[row, action]
    seen = graph.leaving.weight[fold.edges]

    def smoothed(discount: float, strength: float) -> np.ndarray:
        kept, spread = seen - discount * np.minimum(seen, 1), strength + discount * successors
        return np.log((kept + spread * base) / (steps.astype(float) + strength))

    candidates = (smoothed(discount, strength) for discount in DISCOUNTS for strength in STRENGTHS)
    return max(candidates, key=lambda scores: scores @ fold.repeats)
