"""Improve a guess by EM: infer states from whole runs, then refit the classifier to them."""

from typing import NamedTuple

import numpy as np

from decoders.rich.chains import Chains
from decoders.rich.discriminants import Curved, Gaussian
from decoders.rich.markov import Dynamics, Inference
from decoders.rich.scorer import Scorer, softmax

MOST_ROUNDS = 60
SETTLED = 1e-4  # the share of the beliefs that a round may still move
LEAST_GAIN = 2e-4  # nats an observation
SHARPNESSES = 2 ** np.arange(-2, 3.1, 0.25)
# A sharpness other than 1 must gain this many nats. The likelihood is nearly flat in it.
WORTHWHILE = 5.0


class Fit(NamedTuple):
    """A classifier, its probabilities for the training runs, and the dynamics that go with it."""

    scorer: Scorer
    proba: np.ndarray
    dynamics: Dynamics


def refine(family: Gaussian | Curved, beliefs: np.ndarray, chains: Chains) -> Fit:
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
    if doubt(proba) < SETTLED:
        return Fit(scorer, proba, dynamics)
    return _calibrated(scorer, log_odds, dynamics, chains)


def doubt(proba: np.ndarray) -> float:
    """The share of wrong labels that the probabilities themselves expect."""
    return max(float(1 - proba.max(axis=1).mean(dtype=float)), 0.0)


def _calibrated(scorer: Scorer, log_odds: np.ndarray, dynamics: Dynamics, chains: Chains) -> Fit:
    """Choose the sharpness by likelihood: a wrong label that is too sure breaks its run."""

    def attempt(index: int) -> tuple[float, Fit]:
        sharpness = float(SHARPNESSES[index])
        proba = np.ascontiguousarray(softmax(log_odds, sharpness))
        fitted, inference = settle(dynamics, proba, chains, rounds=3)
        return inference.scores.sum(), Fit(scorer._replace(sharpness=sharpness), proba, fitted)

    at = int(np.searchsorted(SHARPNESSES, 1))
    plain = best = attempt(at)
    for direction in 1, -1:
        while 0 <= at + direction < len(SHARPNESSES):
            if (tried := attempt(at + direction))[0] <= best[0]:
                break
            best, at = tried, at + direction
        if best is not plain:
            break
    return best[1] if best[0] > plain[0] + WORTHWHILE else plain[1]


def settle(
    dynamics: Dynamics, proba: np.ndarray, chains: Chains, rounds: int
) -> tuple[Dynamics, Inference]:
    """EM on the dynamics alone."""
    for _ in range(rounds):
        inference = dynamics.infer(proba, chains)
        dynamics = Dynamics.of(inference.tallies)
    return dynamics, inference
