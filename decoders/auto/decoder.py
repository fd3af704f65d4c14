"""The default decoder from end to end: counts in, an abstraction with its verdict out."""

from dataclasses import replace

import numpy as np

from decoders.abstraction import Abstraction
from decoders.auto import holdout
from decoders.auto.fitting import Fitter
from decoders.auto.posterior import Fit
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
    counts, n_states = fitter.counts, fit.partition.n_states

    def judge(scores: list[holdout.Scores]) -> Verdict:
        abstraction, one_state, table, repeats = map(np.concatenate, zip(*scores, strict=True))
        ample = counts.n_transitions >= max(AMPLE * counts.n_contexts, 500)
        abstraction = one_state if n_states == 1 else abstraction
        return Verdict.judge(abstraction, one_state, table, repeats, ample=ample)

    def refitted(fold: holdout.Fold, effort: float) -> holdout.Scores:
        return holdout.score(fold, fitter.fit(fold.left_out_of(fitter.graph), effort=effort))

    fitter.search.n_states = n_states
    scores = [first_scores]
    for fold in folds[1:]:
        if judge(scores).helps:
            break
        scores.append(refitted(fold, FOLD_EFFORT))
    verdict = judge(scores)
    if verdict.outcome in ("helps", "table is better") or n_states == 1:
        return verdict

    blocks, pooled = fit.partition.blocks, fit.partition.blocks.pooled()
    by_dynamics = blocks.dynamics_evidence - pooled.dynamics_evidence
    by_traits = blocks.fit - pooled.fit - by_dynamics
    has_outcomes = counts.outcomes is not None and by_traits > by_dynamics
    if has_outcomes and blocks.evidence > pooled.evidence + DECISIVE:
        return replace(verdict, outcome="helps", by_outcomes=True)
    if fit.doubt < 0.6 * (1 - 1 / n_states) and len(folds) == 1:
        return judge([refitted(folds[0], 1.0)])  # the quick fit missed what the full one found
    return verdict
