"""The decoder of rich observations from end to end: a log in, a classifier out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.log import Log
from decoders.data.repairs import Repair
from decoders.data.vectors import Layout, encode
from decoders.encoders.classifier import VectorClassifier
from decoders.methods.fit import Fit
from decoders.methods.vectors.chains import Chains
from decoders.methods.vectors.choosing import Examined, best_states
from decoders.methods.vectors.continuous import cells_of
from decoders.methods.vectors.coverage import regions_of
from decoders.methods.vectors.features import Features
from decoders.methods.vectors.proposals import Proposer, loudest_view, views
from decoders.methods.vectors.refining import expected_error
from decoders.methods.vectors.search import best_guess
from decoders.methods.vectors.states import States
from decoders.support.limits import MAX_MODEL_SIZE, require_at_most
from decoders.support.whitening import WIDEST_EXACT
from decoders.verdict.judging import judge
from decoders.verdict.redundancy import control_groups
from decoders.verdict.steps import Steps

# The classifier is learned from a sample within these bounds. The latent model uses every step.
MOST_STEPS, MOST_NUMBERS = 100_000, 50_000_000


def decode_vectors(
    log: Log,
    n_states: int | None,
    rng: np.random.Generator,
    encoder: Callable[[Any], Any] | None,
    learn: Proposer | None = None,
) -> Fit:
    """Learn a classifier of the observations, or of a user's features, without the first fold.

    Proposals are tried from the cheapest on, until one passes the checks, and the best is kept.
    `learn` gives the views of a larger network, which are all tried first.
    """
    require_at_most(
        (n_states or 1) ** 2 * len(log.actions), MAX_MODEL_SIZE, "transition probabilities"
    )
    observations = log.observations if encoder is None else encode(encoder, log.observations)
    layout, sample = Layout.of(observations), log.sample(MOST_STEPS)
    features = sampled_features(layout, observations, log, rng, evens=learn is None)
    form = batches.apply(lambda part: np.empty((0, *part.shape[1:])), log.observations)

    def fit_of(states: States, *, is_final: bool = True) -> Fit:
        features, (scorer, proba, _) = states.features, states.refined
        classifier = VectorClassifier.of(layout, features.whitening, scorer)
        classifier = replace(classifier, network=features.network, repair=features.repair)
        if encoder is not None:
            classifier = replace(classifier, source_form=form, encoder=encoder)
        if is_final:
            classifier = replace(
                classifier,
                regions=regions_of(
                    features.read, features.whitening, features.white, proba.argmax(axis=1), rng
                ),
            )
        # A few numbers of states above the chosen one show that the evidence peaks.
        evidence = {
            n: nats for n, nats in sorted(states.evidence.items()) if n <= proba.shape[1] + 3
        }
        return Fit(classifier, None if scorer.continuous else expected_error(proba), evidence)

    if not features.white.shape[1] and (n_states or 1) > 1:
        raise ValueError(
            f"the observations are all the same, so they cannot show {n_states} states"
        )
    if not features.white.shape[1] or n_states == 1:
        return fit_of(States.one(features))
    too_many = f"more states ({n_states}) than there are different observations to learn from"
    if n_states and len(np.unique(features.white, axis=0)) < n_states:
        raise ValueError(too_many)
    if (cells := cells_of(features, n_states, rng)) is not None:
        return fit_of(States.of_cells(features, cells))

    def examine(states: States) -> Examined:
        fit = fit_of(states, is_final=False)
        model = fit.abstraction(sample, "rich").latent_model
        verdict = judge(sample, fit.encoder, model)
        has_extra = any(finding.check == "extra states" for finding in verdict.findings)
        group = control_groups(Steps.of(sample, fit.encoder)) if has_extra else None
        return Examined(verdict, model, group)

    if best := best_states(views(features, layout, rng, learn), n_states, examine, rng):
        return fit_of(best)
    if not n_states:
        return fit_of(States.one(features))
    if (guess := best_guess(loudest_view(features, n_states), n_states, rng)) is None:
        raise ValueError(too_many)
    return fit_of(States.of(guess, is_fixed=True, rng=rng))


def sampled_features(
    layout: Layout, observations: Batch, log: Log, rng: np.random.Generator, *, evens: bool = True
) -> Features:
    """The features of a bounded sample of the log, whose rows are those of `observations`."""
    runs = Chains.split(log, min(MOST_STEPS, MOST_NUMBERS // min(layout.width, WIDEST_EXACT)), rng)
    rows = np.concatenate([part.rows for part in runs])

    def read(at: Any) -> np.ndarray:
        return layout.vectors(batches.take(observations, rows[at]))

    if read(slice(0, 1)).itemsize == 1:  # bytes can be neither missing nor wild
        return Features.of(read, *runs)
    repair = Repair.of(read(Repair.sample(len(rows), layout.width)), evens=evens)
    return replace(Features.of(lambda at: repair(read(at)), *runs), repair=repair)
