"""Improve a guess by EM: infer states from whole runs, then refit the classifier to them."""

from typing import NamedTuple

import numpy as np

from decoders.abstraction.scorer import Scorer, features_of, softmax
from decoders.methods.rich.chains import Chains, Sample
from decoders.methods.rich.discriminants import Curved, Gaussian
from decoders.methods.rich.markov import Dynamics, Inference

MOST_ROUNDS = 60
SETTLED = 1e-4  # the share of the beliefs that a round may still move
LEAST_GAIN = 2e-4  # nats an observation
SHARPNESSES = 2 ** np.array([-2, -1.5, -1, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3])
# Sharpnesses within this many nats of the best are as good. The likelihood is nearly flat in them.
TOLERANCE = 0.75


class Fit(NamedTuple):
    """A classifier, its probabilities for the training runs, and the dynamics that go with it."""

    scorer: Scorer
    proba: np.ndarray
    dynamics: Dynamics


def refine(family: Gaussian | Curved, beliefs: np.ndarray, chains: Chains, held_out: Sample) -> Fit:
    dynamics = Dynamics.of_beliefs(beliefs, chains)
    score = -np.inf
    for _ in range(MOST_ROUNDS):
        scorer = family.fit(beliefs)
        log_odds = scorer.log_odds(family.features)
        proba = softmax(log_odds)
        inference = dynamics.infer(proba, chains)
        dynamics = Dynamics.of(inference.tallies)
        moved = np.abs(inference.beliefs - beliefs).sum() / (2 * len(beliefs))
        beliefs = inference.beliefs
        score, gain = inference.scores.mean(), inference.scores.mean() - score
        # A Gaussian fit also learns from the shape of the clouds, which the score leaves out.
        if moved < SETTLED or (isinstance(family, Curved) and gain < LEAST_GAIN):
            break
    if doubt(proba) < SETTLED or not len(held_out.white):
        return Fit(scorer, proba, dynamics)
    return _calibrated(scorer, log_odds, dynamics, chains, held_out)


def doubt(proba: np.ndarray) -> float:
    """The share of wrong labels that the probabilities themselves expect."""
    return max(float(1 - proba.max(axis=1).mean(dtype=float)), 0.0)


def _calibrated(
    scorer: Scorer, log_odds: np.ndarray, dynamics: Dynamics, chains: Chains, held_out: Sample
) -> Fit:
    """Choose the sharpness by held-out likelihood: a sure but wrong label breaks its run."""
    held_out_odds = scorer.log_odds(features_of(held_out.white, scorer.bumps))

    def attempt(index: int) -> tuple[float, Fit]:
        sharpness = float(SHARPNESSES[index])
        proba = np.ascontiguousarray(softmax(log_odds, sharpness))
        fitted = settle(dynamics, proba, chains, rounds=3)[0]
        scores = fitted.infer(softmax(held_out_odds, sharpness), held_out.chains).scores
        return scores.sum(), Fit(scorer._replace(sharpness=sharpness), proba, fitted)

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
    chosen = max(good) if scorer.bumps else min(good, key=lambda at: abs(at - start))
    return tried[chosen][1]


def settle(
    dynamics: Dynamics, proba: np.ndarray, chains: Chains, rounds: int
) -> tuple[Dynamics, Inference]:
    """EM on the dynamics alone."""
    for _ in range(rounds):
        inference = dynamics.infer(proba, chains)
        dynamics = Dynamics.of(inference.tallies)
    return dynamics, inference
