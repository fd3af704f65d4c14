"""Find moves that the states hide: steps that stay in a state, yet show which action was taken.

Merged states can form a chain that is nearly Markov, as a position does without the key in hand.
No test on the next state sees that, but the same change in the observation has the same cause.
"""

import numpy as np

from decoders.verdict.gains import SIGNIFICANT
from decoders.verdict.steps import Steps

MOST_STAYS = 500  # of each state, which are compared in pairs
NEAR = 8  # steps this close may share a held action and a distractor's drift


def hidden_moves(steps: Steps, vectors: np.ndarray) -> np.ndarray:
    """For each state, the share of all steps that are such moves. Zeros if it may be chance."""
    stays = np.flatnonzero(steps.state == steps.next_state)
    excess, variance = np.zeros(steps.state.max() + 1), 0.0
    for state in np.unique(steps.state[stays]):
        own = stays[steps.state[stays] == state]
        now, action = steps.now[own[:MOST_STAYS]], steps.action[own[:MOST_STAYS]]
        change = vectors[steps.after[own[:MOST_STAYS]]] - vectors[now]
        change /= np.maximum(np.linalg.norm(change, axis=1, keepdims=True), 1e-9)
        is_far = np.abs(steps.items.rows[now, None] - steps.items.rows[now]) > NEAR
        agree = (action[:, None] == action) & is_far
        most_alike = np.where(is_far, change @ change.T, -2).argmax(axis=1)
        by_chance = agree.sum(axis=1) / np.maximum(is_far.sum(axis=1), 1)
        weight = len(own) / len(now)
        excess[state] = weight * (agree[np.arange(len(now)), most_alike] - by_chance).sum()
        variance += weight**2 * by_chance @ (1 - by_chance)
    return excess / len(steps) * (excess.sum() > np.sqrt(2 * SIGNIFICANT * variance))
