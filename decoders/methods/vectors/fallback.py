"""Let a table of vectors that repeat answer for vectors that it has not seen."""

from dataclasses import replace

import numpy as np

from decoders.data.vectors import MAX_MAGNITUDE, MAX_WIDTH, Layout
from decoders.encoders.base import Encoder
from decoders.encoders.classifier import VectorClassifier
from decoders.encoders.scorer import Scorer, features_of, softmax
from decoders.encoders.table import ContextTable, GeneralisingTable
from decoders.methods.vectors.coverage import regions_of
from decoders.methods.vectors.discriminants import LinearDiscriminant, RadialRegression
from decoders.methods.vectors.refining import SHARPNESSES
from decoders.support.whitening import Whitening

FEWEST_CONTEXTS, MOST_CONTEXTS, MOST_NUMBERS = 100, 20_000, 20_000_000
MOST_COMPONENTS = 256
# The classifier is kept if it makes at most this share of the errors that guessing would.
ERROR_RATIO = 0.25


def generalised(table: Encoder, rng: np.random.Generator) -> Encoder:
    """Add a classifier, if the looks of held-out contexts give away their states."""
    assert isinstance(table, ContextTable)
    contexts = table.contexts.values
    if not isinstance(contexts, np.ndarray) or contexts.dtype == object or table.n_states == 1:
        return table
    width = contexts[:1].size
    if len(contexts) < FEWEST_CONTEXTS or width > MAX_WIDTH:
        return table
    if float(np.abs(contexts).max()) > MAX_MAGNITUDE:
        return table

    chosen = rng.permutation(len(contexts))[: min(MOST_CONTEXTS, MOST_NUMBERS // width)]
    layout, beliefs = Layout.of(contexts), table.posterior[chosen].astype(np.float32)
    vectors, n_tested = layout.vectors(contexts[chosen]), len(chosen) // 5
    n_fitted = len(chosen) - n_tested
    whitening = Whitening.fit(vectors[:n_fitted].__getitem__, n_fitted, MOST_COMPONENTS)
    every = whitening.apply(vectors.__getitem__, len(vectors))
    white, tested = np.split(every, [n_fitted])
    beliefs, truth = beliefs[:n_fitted], beliefs[n_fitted:]

    families = (
        LinearDiscriminant(white),
        RadialRegression(white, whitening.spread, beliefs, rng, rows_per_centre=2),
    )
    candidates = (_sharpened(family.fit(beliefs), tested, truth) for family in families)
    scorer = max(candidates, key=lambda found: found[0])[1]
    labels = truth.argmax(axis=1)
    errors = np.count_nonzero(scorer(tested).argmax(axis=1) != labels)
    if errors + 1 > ERROR_RATIO * (n_tested - np.bincount(labels).max()):
        return table
    regions = regions_of(vectors.__getitem__, whitening, every, beliefs.argmax(axis=1), rng)
    fallback = replace(VectorClassifier.of(layout, whitening, scorer), regions=regions)
    parts = table.contexts, table.posterior, table.visits, table.prior
    return GeneralisingTable(*parts, fallback)


def _sharpened(scorer: Scorer, white: np.ndarray, truth: np.ndarray) -> tuple[float, Scorer]:
    """The best log-likelihood of the truth, and the scorer with the sharpness that gives it."""
    log_odds = scorer.log_odds(features_of(white, scorer.radial))
    score, sharpness = max(
        (float((truth * np.log(softmax(log_odds, value))).sum()), value)
        for value in SHARPNESSES.tolist()
    )
    return score, scorer._replace(sharpness=sharpness)
