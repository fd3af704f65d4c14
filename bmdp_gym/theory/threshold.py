"""The Kesten–Stigum threshold, below which the pattern of transitions hides the states."""

import numpy as np

from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks
from bmdp_gym.theory.contexts import mean_occupancy, require_contexts

ITERATIONS = 200


def detection_signal(model: BlockMDP, episodes: int, horizon: int) -> float:
    """The factor by which a faint hint about the states grows in one step along the transitions.

    Below 1 the hint dies out, and for large n no quick method is known to beat chance unless
    visit counts, starts, ends or rewards give states away. It is (16/3)·ε²·TH/n on `TwoState`.
    """
    occupancy = mean_occupancy(require_contexts(model), horizon)
    transitions = checks.whole_number("episodes", episodes) * horizon
    flows = occupancy[:, :, None] * model.transition
    share = flows.sum(axis=(0, 1))[model.decoding] * model.emission_probability
    # A transition is likelier to touch a busy context, which has more transitions to go on by.
    onward = transitions * (share @ share) / share.sum()
    return float(onward * _growth(_correlations(flows / flows.sum())))


def _correlations(flows: np.ndarray) -> np.ndarray:
    """For each action, the whitened covariance of the states before and after it, `(A, S, S)`."""
    flows = flows.transpose(1, 0, 2)
    before, after = flows.sum(axis=2, keepdims=True), flows.sum(axis=1, keepdims=True)
    shares = flows.sum(axis=(1, 2), keepdims=True)
    scale = np.sqrt(before.sum(axis=0) * after.sum(axis=0) * shares)
    return (flows - before * after / shares) / np.where(scale > 0, scale, np.inf)


def _growth(correlations: np.ndarray) -> float:
    """The largest eigenvalue of X → Σ_a (C_a X C_aᵀ + C_aᵀ X C_a), by power iteration."""
    both = np.concatenate([correlations, correlations.mT])
    covariance, growth = np.eye(both.shape[1]), 0.0
    for _ in range(ITERATIONS):
        covariance = (both @ covariance @ both.mT).sum(axis=0)
        previous, growth = growth, float(np.linalg.norm(covariance))
        if growth < 1e-24:
            return 0.0
        if abs(growth - previous) < 1e-9 * growth:
            break
        covariance /= growth
    return growth
