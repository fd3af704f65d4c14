"""Improve a guess by EM: infer states from whole runs, then refit the classifier to them."""

from typing import NamedTuple

import numpy as np

from decoders.encoders.scorer import Scorer, features_of, softmax
from decoders.methods.vectors.chains import Chains, Sample
from decoders.methods.vectors.discriminants import Family, RadialRegression
from decoders.methods.vectors.markov import Markov

FEWEST_ROUNDS, MOST_ROUNDS = 3, 60
MOST_WORK = 2_000_000_000  # rounds × rows × states × (states + features)
SETTLED = 1e-4  # the share of the beliefs that a round may still move
LEAST_GAIN = 2e-4  # nats an observation
SHARPNESSES = 2 ** np.array([-1, -0.5, -0.25, 0, 0.25, 0.5, 1, 1.5, 2, 3])
# Sharpnesses within this many nats of the best are as good. The likelihood is nearly flat in them.
TOLERANCE = 0.75


class Refined(NamedTuple):
    """A classifier, its probabilities for the training runs, and the dynamics that go with it."""

    scorer: Scorer
    proba: np.ndarray
    dynamics: Markov

    @classmethod
    def of(cls, scorer: Scorer, training: Sample) -> "Refined":
        proba = scorer(training.white)
        return cls(scorer, proba, Markov.of_beliefs(proba, training.chains))


def refine(
    family: Family,
    beliefs: np.ndarray,
    chains: Chains,
    held_out: Sample,
) -> Refined:
    dynamics = Markov.of_beliefs(beliefs, chains)
    score = -np.inf
    work = beliefs.size * (beliefs.shape[1] + family.features.shape[1])
    for _ in range(np.clip(MOST_WORK // work, FEWEST_ROUNDS, MOST_ROUNDS)):
        scorer = family.fit(beliefs)
        log_odds = scorer.log_odds(family.features)
        proba = softmax(log_odds)
        dynamics, inference = dynamics.step(proba, chains)
        moved = np.abs(inference.beliefs - beliefs).sum() / (2 * len(beliefs))
        beliefs = inference.beliefs
        score, gain = inference.log_likelihoods.mean(), inference.log_likelihoods.mean() - score
        # A Gaussian fit also learns from the shape of the clouds, which the score leaves out.
        if moved < SETTLED or (isinstance(family, RadialRegression) and gain < LEAST_GAIN):
            break
    if expected_error(proba) < SETTLED or not len(held_out.white):
        return Refined(scorer, proba, dynamics)
    return _calibrated(scorer, log_odds, dynamics, chains, held_out)


def expected_error(proba: np.ndarray) -> float:
    """The share of wrong labels that the probabilities themselves expect."""
    return max(float(1 - proba.max(axis=1).mean(dtype=float)), 0.0)


def _calibrated(
    scorer: Scorer, log_odds: np.ndarray, dynamics: Markov, chains: Chains, held_out: Sample
) -> Refined:
    """Choose the sharpness by held-out likelihood: a sure but wrong label breaks its run."""
    held_out_odds = scorer.log_odds(features_of(held_out.white, scorer.radial))

    def likelihood(sharpness: float) -> float:
        proba = softmax(held_out_odds, sharpness)
        return dynamics.infer(proba, held_out.chains).log_likelihoods.sum()

    for _ in range(FEWEST_ROUNDS):  # the dynamics make up for a wrong sharpness, so both must move
        scores = np.array([likelihood(sharpness) for sharpness in SHARPNESSES])
        good = SHARPNESSES[scores >= scores.max() - TOLERANCE]
        # A Gaussian fit needs no correction if its model holds. A regression is always too timid.
        sharpness = float(good[-1] if scorer.radial else good[np.abs(np.log(good)).argmin()])
        if sharpness == scorer.sharpness:
            break
        scorer = scorer._replace(sharpness=sharpness)
        dynamics = dynamics.step(softmax(log_odds, sharpness), chains)[0]
    return Refined(scorer, np.ascontiguousarray(softmax(log_odds, scorer.sharpness)), dynamics)
