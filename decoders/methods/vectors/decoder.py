"""The decoder of rich observations from end to end: a log in, a classifier out."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.log import Log
from decoders.data.vectors import Layout, encode
from decoders.encoders.classifier import VectorClassifier
from decoders.methods.fit import Fit
from decoders.methods.vectors.chains import Chains
from decoders.methods.vectors.continuous import cells_of
from decoders.methods.vectors.coverage import regions_of
from decoders.methods.vectors.features import Features
from decoders.methods.vectors.proposals import View, controlled_views
from decoders.methods.vectors.refining import expected_error
from decoders.methods.vectors.search import best_guess
from decoders.methods.vectors.states import States
from decoders.support.limits import MAX_MODEL_SIZE, require_at_most
from decoders.support.whitening import WIDEST_EXACT
from decoders.verdict.score import score_of

# The classifier is learned from a sample within these bounds. The latent model uses every step.
MOST_STEPS, MOST_NUMBERS = 200_000, 50_000_000
SHOWN_ABOVE = 3  # numbers of states above the chosen one whose evidence is reported

Proposer = Callable[[Features, Layout, np.random.Generator], Iterable[View]]


def decode_vectors(
    log: Log,
    n_states: int | None,
    rng: np.random.Generator,
    encoder: Callable[[Any], Any] | None,
    propose: Proposer = lambda features, _, rng: controlled_views(features, rng),
) -> Fit:
    """Learn a classifier of the observations, or of a user's features, without the first fold."""
    size = (n_states or 1) ** 2 * len(log.actions)
    require_at_most(size, MAX_MODEL_SIZE, "transition probabilities")
    observations = log.observations if encoder is None else encode(encoder, log.observations)
    layout = Layout.of(observations)
    features = sampled_features(layout, observations, log, rng)

    def fit_of(states: States) -> Fit:
        features, (scorer, proba, _) = states.features, states.refined
        classifier = replace(
            VectorClassifier.of(layout, features.whitening, scorer),
            network=features.network,
            regions=regions_of(
                features.read, features.whitening, features.white, proba.argmax(axis=1), rng
            ),
        )
        if encoder is not None:
            form = batches.apply(lambda part: np.empty((0, *part.shape[1:])), log.observations)
            classifier = replace(classifier, source_form=form, encoder=encoder)
        most = classifier.n_states + SHOWN_ABOVE
        evidence = {n: nats for n, nats in sorted(states.evidence.items()) if n <= most}
        return Fit(classifier, None if scorer.continuous else expected_error(proba), evidence)

    found = fit_of(_learn(features, propose(features, layout, rng), n_states, rng))
    if (
        not n_states
        and found.encoder.n_states > 1
        and score_of(log, found.encoder).outcome == "no structure"
    ):  # a fluke of the sample
        return fit_of(States.one(features))
    return found


def sampled_features(
    layout: Layout, observations: Batch, log: Log, rng: np.random.Generator
) -> Features:
    """The features of a bounded sample of the log, whose rows are those of `observations`."""
    runs = Chains.split(log, min(MOST_STEPS, MOST_NUMBERS // min(layout.width, WIDEST_EXACT)), rng)
    rows = np.concatenate([part.rows for part in runs])
    return Features.of(lambda at: layout.vectors(batches.take(observations, rows[at])), *runs)


def _learn(
    features: Features, views: Iterable[View], n_states: int | None, rng: np.random.Generator
) -> States:
    if not features.white.shape[1] and (n_states or 1) > 1:
        raise ValueError(
            f"the observations are all the same, so they cannot show {n_states} states"
        )
    if not features.white.shape[1] or n_states == 1:
        return States.one(features)
    if (cells := cells_of(features, n_states, rng)) is not None:
        return States.of_cells(features, cells)
    if (guess := best_guess(features, views, n_states, rng)) is None:
        return States.one(features)
    return States.of(guess, is_fixed=n_states is not None, rng=rng)
