"""Estimate how many labels are wrong, from the dynamics alone.

A stray label makes both the step into it and the step out of it surprising, whereas the surprises
of a Markov chain are uncorrelated.
"""

import numpy as np

from decoders.verdict.gains import SIGNIFICANT, sharing
from decoders.verdict.steps import Steps


def stray_share(steps: Steps) -> float:
    """The share of labels that fit neither neighbour, or 0 if it may be chance."""
    flows, past = steps.flows, steps.past
    assert past is not None
    arrivals, tries = flows.sum(axis=(0, 1)) / len(steps), flows.sum(axis=2)

    def surprise(
        state: np.ndarray, action: np.ndarray, reached: np.ndarray, own: int
    ) -> np.ndarray:
        """Under the table of all other steps, and against knowing nothing of the state."""
        hits = np.maximum(flows[state, action, reached] - own, 0)
        base = np.maximum(arrivals[reached], 1e-9)
        return np.log((np.maximum(tries[state, action] - own, 0) + 1) / (hits / base + 1))

    def centred(values: np.ndarray) -> np.ndarray:
        return values - np.bincount(steps.pair, values)[steps.pair] / sharing(steps.pair)

    leaving = surprise(steps.state, steps.action, steps.next_state, 1)
    at_random = np.random.default_rng(0).permutation(steps.next_state)
    cost = surprise(steps.state, steps.action, at_random, 0).mean() - leaving.mean()
    entering = surprise(steps.items.state[past.before], past.action - 1, steps.state, 1)
    is_first = past.action == 0
    products = (centred(leaving) * centred(np.where(is_first, 0, entering)))[~is_first]
    if cost <= 0 or products.sum() <= np.sqrt(2 * SIGNIFICANT * (products**2).sum()):
        return 0.0
    odds = products.mean() / cost**2  # the covariance is about cost² · e / (1 − e)
    return float(odds / (1 + odds))
