"""The default decoder from end to end: counts in, an abstraction with its verdict out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from decoders.abstraction import Abstraction
from decoders.auto import holdout
from decoders.auto.fitting import Fitter
from decoders.auto.graph import Graph
from decoders.auto.partition import Partition
from decoders.auto.posterior import Fit, soften
from decoders.auto.restarts import DECISIVE
from decoders.counts import Counts
from decoders.estimation import abstraction_of_counts
from decoders.verdict import Verdict

# Fits that serve only the verdict get this share of the work.
FOLD_EFFORT = 0.1
# With this many transitions a context, finding nothing is a result and not a lack of data.
AMPLE = 25


def decode_counts(counts: Counts, n_states: int | None, rng: np.random.Generator) -> Abstraction:
    folds = holdout.draw_folds(counts, rng)
    fitter = Fitter(counts, n_states, rng)
    # The first fold is fitted from scratch, so the real fit can carry on from it.
    fit = fitter.fit(folds[0].left_out_of(fitter.graph), effort=FOLD_EFFORT)
    first_scores = holdout.score(folds[0], fit)
    fit = fitter.fit(fitter.graph, fit)

    verdict = cross_validate(fitter, fit, folds, first_scores)
    state_evidence = fitter.state_evidence(fit)
    fit = fitter.with_visit_counts(fit)
    return abstraction_of_counts(
        counts,
        fit.proba,
        fit.flows,
        method="auto",
        expected_error=fit.expected_error(rng),
        verdict=verdict,
        state_evidence=state_evidence,
    )


def cross_validate(
    fitter: Fitter, fit: Fit, folds: list[holdout.Fold], first_scores: holdout.Scores
) -> Verdict:
    """Refit without each fold in turn, until the abstraction clearly helps or the folds run out."""
    counts, graph, n_states = fitter.counts, fit.partition.graph, fit.partition.n_states

    def judge(scores: list[holdout.Scores]) -> Verdict:
        abstraction, one_state, table, repeats = map(np.concatenate, zip(*scores, strict=True))
        ample = counts.n_transitions >= max(AMPLE * counts.n_contexts, 500)
        abstraction = one_state if n_states == 1 else abstraction
        return Verdict.judge(abstraction, one_state, table, repeats, ample=ample)

    def judge_folds(scores: list[holdout.Scores], refit: Callable[[Graph], Fit]) -> Verdict:
        for fold in folds[len(scores) :]:
            if scores and judge(scores).helps:
                break
            scores.append(holdout.score(fold, refit(fold.left_out_of(graph))))
        return judge(scores)

    def from_found_states(part: Graph) -> Fit:
        return soften(Partition(part, fit.partition.labels).polished(4), FOLD_EFFORT, fitter.rng)

    fitter.search.n_states = n_states
    verdict = judge_folds([first_scores], lambda part: fitter.fit(part, effort=FOLD_EFFORT))
    if verdict.helps or n_states == 1:
        return verdict

    blocks, pooled = fit.partition.blocks, fit.partition.blocks.pooled()
    by_dynamics = blocks.dynamics_evidence - pooled.dynamics_evidence
    is_evident = blocks.evidence > pooled.evidence + DECISIVE
    is_real = is_evident or (len(folds) == 1 and fit.doubt < 0.6 * (1 - 1 / n_states))
    if (
        is_real
        and (verdict.abstraction - verdict.one_state) * counts.n_transitions < by_dynamics / 2
    ):
        # The states cannot be chance, but quick fits of less data may have missed them.
        verdict = judge_folds([], from_found_states)
    by_traits = blocks.fit - pooled.fit - by_dynamics
    is_negative = verdict.outcome in ("no structure", "too little data")
    if is_negative and is_evident and counts.outcomes is not None and by_traits > by_dynamics:
        return replace(verdict, outcome="helps", by_outcomes=True)
    return verdict
