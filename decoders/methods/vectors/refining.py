"""Improve a guess by EM: infer states from whole runs, then refit the classifier to them."""

from typing import NamedTuple

import numpy as np

from decoders.encoders.scorer import Scorer, features_of, softmax
from decoders.methods.vectors.chains import Chains, Sample
from decoders.methods.vectors.discriminants import LinearDiscriminant, RadialRegression
from decoders.methods.vectors.markov import Markov

FEWEST_ROUNDS, MOST_ROUNDS = 3, 60
MOST_WORK = 10_000_000_000  # rounds × rows × states × (states + features)
SETTLED = 1e-4  # the share of the beliefs that a round may still move
LEAST_GAIN = 2e-4  # nats an observation
SHARPNESSES = 2 ** np.array([-2, -1.5, -1, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3])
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
    family: LinearDiscriminant | RadialRegression,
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

    def attempt(index: int) -> tuple[float, Refined]:
        sharpness = float(SHARPNESSES[index])
        proba = np.ascontiguousarray(softmax(log_odds, sharpness))
        fitted = dynamics
        for _ in range(3):
            fitted = fitted.step(proba, chains)[0]
        scores = fitted.infer(softmax(held_out_odds, sharpness), held_out.chains).log_likelihoods
        return scores.sum(), Refined(scorer._replace(sharpness=sharpness), proba, fitted)

    def top() -> float:
        return max(score for score, _ in tried.values())

    start = int(np.searchsorted(SHARPNESSES, 1))
    tried = {start: attempt(start)}
    for direction in 1, -1:
        at = start
        while 0 <= at + direction < len(SHARPNESSES) and tried[at][0] >= top() - TOLERANCE:
            at += direction
            tried[at] = attempt(at)
    good = [at for at, (score, _) in tried.items() if score >= top() - TOLERANCE]
    # A Gaussian fit needs no correction if its model holds. A regression is always too timid.
    chosen = max(good) if scorer.radial else min(good, key=lambda at: abs(at - start))
    return tried[chosen][1]
