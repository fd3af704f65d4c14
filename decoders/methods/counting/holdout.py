"""Score a fit on transitions that it never saw, beside one state and a smoothed full table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from decoders.abstraction.verdict import Verdict
from decoders.methods.counting.fitting import Fitter
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.partition import Partition
from decoders.methods.counting.posterior import Fit, soften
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
    """The edges that are held out, and how many times each."""

    edges: np.ndarray
    repeats: np.ndarray


class Scores(NamedTuple):
    """Log-likelihoods of each held-out edge, in the order that `Verdict.judge` takes them."""

    abstraction: np.ndarray
    one_state: np.ndarray
    table: np.ndarray
    repeats: np.ndarray


class CrossValidation:
    """Holds out one fold of large data, or up to N_FOLDS disjoint ones of small data."""

    def __init__(self, count: np.ndarray, rng: np.random.Generator) -> None:
        self.total = int(count.sum(dtype=np.int64))
        ends = np.cumsum(count, dtype=type_holding(self.total))
        size = int(min(max(FOLD_SIZE, LEAST_SHARE * self.total), MOST_SHARE * self.total, 1e6))
        n_folds = min(-(-FOLD_SIZE // max(size, 1)), N_FOLDS)
        drawn = np.sort(rng.choice(self.total, (n_folds, size), replace=False), axis=1)
        edges = np.searchsorted(ends, drawn.astype(ends.dtype), side="right")
        self.folds = [Fold(*np.unique(fold, return_counts=True)) for fold in edges]
        self.scores: list[Scores] = []

    def fit_first_fold(self, fitter: Fitter) -> np.ndarray:
        """Score a fit from scratch without the first fold, and return its labels."""
        with fitter.graph.without(*self.folds[0]) as part:
            fit = fitter.fit(part, effort=FOLD_EFFORT)
            self.scores = [score(self.folds[0], fit)]
        return fit.partition.labels

    def verdict(self, fitter: Fitter, fit: Fit, is_plain: bool) -> Verdict:
        """Judge the fit of all the data. It `is_plain` if no defence has reweighted the data."""
        partition = fit.partition
        blocks, pooled = partition.blocks, partition.blocks.pooled()
        by_dynamics = blocks.dynamics_evidence - pooled.dynamics_evidence

        def from_found_states(part: Graph) -> Fit:
            return soften(Partition(part, partition.labels).polished(4), FOLD_EFFORT, fitter.rng)

        fitter.search.n_states = partition.n_states
        if not is_plain:
            self.scores = []
        verdict = self._judge_folds(
            partition, partial(fitter.fit, effort=FOLD_EFFORT) if is_plain else from_found_states
        )
        falls_short = (verdict.abstraction - verdict.one_state) * self.total < by_dynamics / 2
        if is_plain and not verdict.helps and falls_short and fit.is_beyond_chance:
            # The states cannot be chance, but quick fits of less data may have missed them.
            self.scores = []
            verdict = self._judge_folds(partition, from_found_states)

        by_outcomes = (
            fitter.counts.outcomes is not None and blocks.fit - pooled.fit > 2 * by_dynamics
        )
        if (
            fit.is_beyond_chance
            and by_outcomes
            and verdict.outcome in ("no structure", "too little data")
        ):
            return replace(verdict, outcome="helps", by_outcomes=True)
        return verdict

    def _judge_folds(self, partition: Partition, refit: Callable[[Graph], Fit]) -> Verdict:
        """Score further folds until the abstraction clearly helps or they run out."""
        ample = self.total >= max(AMPLE * partition.graph.n_contexts, 500)
        while True:
            if self.scores:
                ours, one_state, table, repeats = map(
                    np.concatenate, zip(*self.scores, strict=True)
                )
                ours = one_state if partition.n_states == 1 else ours
                verdict = Verdict.judge(ours, one_state, table, repeats, ample=ample)
                if verdict.helps or len(self.scores) == len(self.folds):
                    return verdict
            fold = self.folds[len(self.scores)]
            with partition.graph.without(*fold) as part:
                self.scores.append(score(fold, refit(part)))


def score(fold: Fold, fit: Fit) -> Scores:
    """Score a fit of the graph that the fold was left out of."""
    graph = fit.partition.graph
    offsets, target, action, _ = graph.leaving
    source = np.searchsorted(offsets, fold.edges, side="right") - 1
    target, action = target[fold.edges], action[fold.edges]
    frequency = (graph.arrivals + 0.5) / (graph.arrivals + 0.5).sum()

    share = frequency @ fit.proba + 1e-12
    evidence = fit.proba[target] / share

    def smoothed(strength: float) -> np.ndarray:
        flows = fit.flows + strength * share
        transition, lift = flows / flows.sum(axis=2, keepdims=True), np.empty(len(source))
        for a in np.unique(action):
            rows = action == a
            lift[rows] = (fit.proba[source[rows]] @ transition[:, a] * evidence[rows]).sum(axis=1)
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
    steps = edges.by_action(graph.n_actions)[row, action]
    present = edges._replace(weight=np.minimum(edges.weight, 1))
    successors = present.by_action(graph.n_actions)[row, action]
    seen = graph.leaving.weight[fold.edges]

    def smoothed(discount: float, strength: float) -> np.ndarray:
        kept, spread = seen - discount * np.minimum(seen, 1), strength + discount * successors
        return np.log((kept + spread * base) / (steps.astype(float) + strength))

    candidates = (smoothed(discount, strength) for discount in DISCOUNTS for strength in STRENGTHS)
    return max(candidates, key=lambda scores: scores @ fold.repeats)
