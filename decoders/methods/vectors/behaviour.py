"""Estimate the policy that made a log, so that its choices are not taken for effects."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from decoders.encoders.scorer import softmax
from decoders.methods.vectors.chains import Chains
from decoders.verdict.score import SIGNIFICANCE

MOST_STEPS, MOST_WORK = 20_000, 50_000_000  # the second is steps × features × actions
PENALTY, MOST_ITERATIONS = 1.0, 40
LEAST_CHANCE = 1e-3  # shared among the actions, so that none is ever ruled out


class Behaviour(NamedTuple):
    """The chance of each action at each step, as (steps, A), or as (1, A) if it never varies."""

    training: np.ndarray
    held_out: np.ndarray

    @property
    def is_blind(self) -> bool:
        return len(self.training) == 1

    @classmethod
    def estimate(cls, white: np.ndarray, training: Chains, held_out: Chains) -> "Behaviour":
        """Logistic regression on the observation and the last action, if that predicts anything.

        `white` holds the training rows, and then the held-out ones.
        """
        n_actions, taken = training.n_actions, held_out.taken
        counts = np.bincount(training.taken, minlength=n_actions) + 0.5
        usual = (counts / counts.sum()).astype(np.float32)[None]
        best = cls(usual, usual)
        if n_actions < 2 or len(taken) < 2:
            return best
        scores = np.log(usual[0, taken])
        for width in 0, white.shape[1]:
            features = _features(white[: len(training), :width], training)
            if (n_steps := min(MOST_STEPS, MOST_WORK // features[:1].size // n_actions)) < 100:
                break
            weights = _regress(features[:n_steps], training.taken[:n_steps], usual)
            tested = _chances(_features(white[len(training) :, :width], held_out) @ weights, usual)
            gains = np.log(tested[np.arange(len(taken)), taken]) - scores
            if gains.mean() > SIGNIFICANCE * gains.std() / np.sqrt(len(gains)):
                best, scores = cls(_chances(features @ weights, usual), tested), scores + gains
        return best


def _features(white: np.ndarray, chains: Chains) -> np.ndarray:
    last = chains.action[chains.steps - 1]  # -1 where a run opens
    return np.hstack([white[chains.steps], last[:, None] == np.arange(-1, chains.n_actions)])


def _chances(log_odds: np.ndarray, usual: np.ndarray) -> np.ndarray:
    return (1 - LEAST_CHANCE) * softmax(log_odds + np.log(usual)) + LEAST_CHANCE * usual


def _regress(features: np.ndarray, taken: np.ndarray, usual: np.ndarray) -> np.ndarray:
    chosen = np.arange(len(taken)), taken
    shape = features.shape[1], usual.shape[1]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        errors = softmax(features @ flat.reshape(shape).astype(np.float32) + np.log(usual))
        value = PENALTY / 2 * flat @ flat - np.log(errors[chosen]).sum(dtype=float)
        errors[chosen] -= 1
        return value / len(taken), ((features.T @ errors).ravel() + PENALTY * flat) / len(taken)

    options = {"maxiter": MOST_ITERATIONS, "ftol": 1e-4}
    found = minimize(loss, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(shape).astype(np.float32)
