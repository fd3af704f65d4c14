"""The inner loop of UCB-VI, in a module of its own so that Numba loads only when it runs.

It does not use `support.dynamic_programming`, because UCB-VI plans before every episode. On small
tables the calls to NumPy would take most of the time: with 30 states it is 19 times slower.
"""

import numpy as np

from decoders.support.compiled import kernel


@kernel
def optimistic_choices(
    edges: np.ndarray,
    tallies: np.ndarray,
    visits: np.ndarray,
    unknown: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Value iteration on the empirical model with a bonus. Gives actions as `(horizon, S)`.

    edges: `(E, 3)`, the state, action and next state, which is -1 where the episode ended.
    tallies: `(E, 3)`, the count, the sum of rewards and the sum of their squares.
    visits: `(S, A)`.
    unknown: `(S,)`, states that are worth `bounds[0, step]` and get the action -1.
    bounds: `(2, horizon)`, the worth of the unknown, and the ceiling. No value exceeds both.
    weights: `(3, S, A)`, of the three terms of the bonus: a constant, the standard deviation of
        what follows, and the distance to the ceiling.
    """
    horizon, (n_states, n_actions) = bounds.shape[1], visits.shape
    choices = np.full((horizon, n_states), -1, np.int16)
    value = np.zeros(n_states + 1)  # the extra entry, at -1, stays 0
    moments = np.zeros((n_states, n_actions, 2))
    for step in range(horizon - 1, -1, -1):
        for edge in range(len(edges)):
            state, action, later = edges[edge, 0], edges[edge, 1], value[edges[edge, 2]]
            count, paid, squares = tallies[edge, 0], tallies[edge, 1], tallies[edge, 2]
            moments[state, action, 0] += paid + count * later
            moments[state, action, 1] += squares + (2 * paid + count * later) * later
        ceiling = bounds[1, step]
        for state in range(n_states):
            if unknown[state]:
                value[state] = bounds[0, step]
                continue
            best = -np.inf
            for action in range(n_actions):
                if visits[state, action] == 0:
                    continue
                mean = moments[state, action, 0] / visits[state, action]
                variance = moments[state, action, 1] / visits[state, action] - mean * mean
                moments[state, action, 0] = moments[state, action, 1] = 0
                q = mean + weights[0, state, action]
                q += weights[1, state, action] * np.sqrt(max(variance, 0.0))
                q += weights[2, state, action] * max(ceiling - mean, 0.0)
                if q > best:
                    best, choices[step, state] = q, action
            value[state] = min(best, max(ceiling, bounds[0, step]))
    return choices
