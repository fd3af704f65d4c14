"""The default decoder from end to end: counts in, an abstraction with its verdict out."""

from dataclasses import replace

import numpy as np

from decoders.abstraction.estimation import abstraction_of_counts
from decoders.abstraction.result import Abstraction
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.methods.counting import defences
from decoders.methods.counting.fitting import Fitter
from decoders.methods.counting.holdout import CrossValidation
from decoders.methods.counting.partition import Partition
from decoders.methods.counting.posterior import likeliest
from decoders.methods.counting.steps import Steps


def decode_counts(
    counts: Counts,
    episodes: Episodes | None,
    n_states: int | None,
    robust: bool,
    rng: np.random.Generator,
) -> Abstraction:
    """Decode counts. With the `episodes` behind them, a robust decoder also judges each episode."""
    validation = CrossValidation(counts.count, rng)
    fitter = Fitter(counts, n_states, rng)
    # The first fold is fitted from scratch, so the real fit can carry on from it.
    fit = plain = fitter.fit(fitter.graph, validation.fit_first_fold(fitter))

    sound = trusted = None
    if robust:
        fit = defences.with_bounded_influence(fitter, fit)
    if robust and episodes is not None:
        fit, sound, trusted = defences.with_sound_episodes(fitter, fit, Steps(episodes, counts))
    if trusted is not None:  # the verdict and the model are about the sound episodes
        validation = CrossValidation(trusted, rng)
    verdict = validation.verdict(fitter, fit, is_plain=fit is plain and trusted is None)
    state_evidence = fitter.state_evidence(fit)

    if verdict.outcome == "table is better":
        everything = replace(fitter.graph, traits=fit.partition.graph.traits)
        fit = likeliest(Partition(everything, fit.partition.labels))
    else:
        fit = fitter.with_visit_counts(fit)
    flows = fit.flows
    if trusted is not None:
        flows = Partition(fitter.graph.reweighted(trusted), fit.partition.labels).blocks.flows
    return abstraction_of_counts(
        fitter.counts,
        fit.proba,
        flows,
        method="auto",
        expected_error=fit.expected_error(rng),
        verdict=verdict,
        state_evidence=state_evidence,
        episode_reliability=sound,
    )
