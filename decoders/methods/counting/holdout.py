"""Score a fit on transitions that it never saw, beside one state and a smoothed full table."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from decoders.abstraction.verdict import Verdict
from decoders.methods.counting.fitting import Fitter
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.partition import Partition
from decoders.methods.counting.posterior import Posterior, infer
from decoders.support.integers import type_holding

N_FOLDS = 5
# A fold holds out this many transitions, or a share of the data within these bounds.
FOLD_SIZE, LEAST_SHARE, MOST_SHARE = 4_000, 0.002, 1 / N_FOLDS
# Fits that serve only the verdict get this share of the work.
FOLD_EFFORT = 0.1
# With this many transitions a context, finding nothing is a result and not a lack of data.
AMPLE = 25
# The table takes the best of these Pitman–Yor smoothings, and the abstraction of the first three
# strengths, so that a state with one context is scored as the table would score it.
DISCOUNTS = (0.0, 0.5, 0.75, 0.9)
STRENGTHS = (0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4, 1e9)


class Fold(NamedTuple):
    """The edges that are held out, how many times each, and out of how many transitions."""

    edges: np.ndarray
    repeats: np.ndarray
    out_of: int


class Scores(NamedTuple):
    """Log-likelihoods of each held-out edge, in the order that `Verdict.judge` takes them."""

    abstraction: np.ndarray
    one_state: np.ndarray
    table: np.ndarray
    repeats: np.ndarray


def draw_folds(count: np.ndarray, rng: np.random.Generator) -> list[Fold]:
    """One fold of large data, or up to N_FOLDS disjoint ones of small data."""
    total = int(count.sum(dtype=np.int64))
    ends = np.cumsum(count, dtype=type_holding(total))
    size = int(min(max(FOLD_SIZE, LEAST_SHARE * total), MOST_SHARE * total, 1e6))
    n_folds = min(-(-FOLD_SIZE // max(size, 1)), N_FOLDS)
    drawn = np.sort(rng.choice(total, (n_folds, size), replace=False), axis=1)
    edges = np.searchsorted(ends, drawn.astype(ends.dtype), side="right")
    return [Fold(*np.unique(fold, return_counts=True), total) for fold in edges]


def fit_without(
    fold: Fold, fitter: Fitter, graph: Graph, labels: np.ndarray | None = None
) -> tuple[np.ndarray, Scores]:
    """The labels and scores of a quick fit without the fold, from scratch or from given labels."""
    with graph.without(fold.edges, fold.repeats) as part:
        if labels is None:
            found = fitter.fit(part, share=FOLD_EFFORT)
        else:
            found = infer(Partition(part, labels).polished().summed(), FOLD_EFFORT, fitter.rng)
        return found.partition.labels, score(fold, found)


def judge(fitter: Fitter, found: Partition, folds: list[Fold], first: Scores | None) -> Verdict:
    """Judge the states found in all the data, and change nothing.

    `first` scores a fit from scratch without the first fold. It is None if a defence has since
    reweighted the data, and then each fold starts from the states found.
    """
    total = folds[0].out_of
    ample = total >= max(AMPLE * found.graph.n_contexts, 500)

    def until_it_helps(scores: list[Scores], labels: np.ndarray | None) -> Verdict:
        for index, fold in enumerate(folds):
            if index == len(scores):
                scores.append(fit_without(fold, fitter, found.graph, labels)[1])
            ours, one_state, *rest = map(np.concatenate, zip(*scores, strict=True))
            ours = one_state if found.n_states == 1 else ours
            if (verdict := Verdict.judge(ours, one_state, *rest, ample=ample)).helps:
                break
        return verdict

    blocks = found.blocks
    by_dynamics = blocks.of_transitions - blocks.pooled.of_transitions
    verdict = until_it_helps([first], None) if first else until_it_helps([], found.labels)
    falls_short = (verdict.abstraction - verdict.one_state) * total < by_dynamics / 2
    if first and not verdict.helps and falls_short and found.is_beyond_chance:
        # The states cannot be chance, but quick fits of less data may have missed them.
        verdict = until_it_helps([], found.labels)

    by_outcomes = blocks.likelihood - blocks.pooled.likelihood > 2 * by_dynamics
    is_negative = verdict.outcome in ("no structure", "too little data")
    if is_negative and by_outcomes and fitter.counts.outcomes and found.is_beyond_chance:
        return replace(verdict, outcome="helps", by_outcomes=True)
    return verdict


def score(fold: Fold, found: Posterior) -> Scores:
    """Score a fit of the graph that the fold was left out of."""
    graph = found.partition.graph
    offsets, action, target, _ = graph.leaving
    source = np.searchsorted(offsets, fold.edges, side="right") - 1
    target, action = target[fold.edges], action[fold.edges]
    frequency = (graph.arrivals + 0.5) / (graph.arrivals + 0.5).sum()

    share = frequency @ found.proba + 1e-12
    evidence = found.proba[target] / share

    def smoothed(strength: float) -> np.ndarray:
        flows = found.flows + strength * share
        transition, lift = flows / flows.sum(axis=2, keepdims=True), np.empty(len(source))
        for a in np.unique(action):
            rows = action == a
            lift[rows] = (found.proba[source[rows]] @ transition[:, a] * evidence[rows]).sum(axis=1)
        return np.log(lift + 1e-300)

    log_lift = max(map(smoothed, STRENGTHS[:3]), key=lambda scores: scores @ fold.repeats)
    one_state = np.log(frequency[target])
    table = _table_scores(graph, fold, source, frequency[target])
    return Scores(one_state + log_lift, one_state, table, fold.repeats)


def _table_scores(graph: Graph, fold: Fold, source: np.ndarray, base: np.ndarray) -> np.ndarray:
    if not len(source):
        return np.empty(0)
    contexts, row = np.unique(source, return_inverse=True)
    edges, action = graph.leaving.of(contexts), graph.leaving.action[fold.edges]
    steps = graph.by_action(edges)[row, action]
    present = edges._replace(weight=np.minimum(edges.weight, 1))
    successors = graph.by_action(present)[row, action]
    seen = graph.leaving.weight[fold.edges]

    def smoothed(discount: float, strength: float) -> np.ndarray:
        kept, spread = seen - discount * np.minimum(seen, 1), strength + discount * successors
        return np.log((kept + spread * base) / (steps.astype(float) + strength))

    candidates = (smoothed(discount, strength) for discount in DISCOUNTS for strength in STRENGTHS)
    return max(candidates, key=lambda scores: scores @ fold.repeats)
