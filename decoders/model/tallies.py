"""Totals by state and action: all that a latent model is estimated from."""

from typing import NamedTuple

import numpy as np

from decoders.data.counts import Counts
from decoders.data.episodes import UNKNOWN, Episodes


def tally(
    shape: tuple[int, ...], *indices: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """How often each cell of a table occurs, or its total weight. UNKNOWN indices are skipped."""
    known = np.logical_and.reduce([index != UNKNOWN for index in indices])
    cells = np.ravel_multi_index(tuple(index[known] for index in indices), shape)
    totals = np.bincount(cells, None if weights is None else weights[known], np.prod(shape))
    return totals.reshape(shape).astype(float)


class Tallies(NamedTuple):
    """Counts of steps, or their expectations where the states are unsure.

    Attributes:
        flows: (S, A, S), the steps whose next observation was logged.
        steps, rewards, ended: (S, A), all the steps, what they paid, and how many terminated.
        starts, finals: (S,), how many episodes truly began in each state, and terminated in it.
    """

    flows: np.ndarray
    steps: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray
    starts: np.ndarray
    finals: np.ndarray

    @classmethod
    def of_states(
        cls, episodes: Episodes, states: np.ndarray, action: np.ndarray, shape: tuple[int, int]
    ) -> "Tallies":
        """From the state of each observation and the index of each action. `shape` is (S, A)."""
        state, following = episodes.before_and_after(states)
        ended, size = episodes.step_ends_episode, shape[:1]
        rewards = np.zeros(len(state)) if episodes.rewards is None else episodes.rewards
        return cls(
            tally((*shape, *size), state, action, following),
            tally(shape, state, action),
            tally(shape, state, action, weights=rewards),
            tally(shape, state, action, weights=ended),
            tally(size, episodes.by_position(states)[episodes.first_rows[episodes.is_start]]),
            tally(size, following[ended]),
        )

    @classmethod
    def of_beliefs(
        cls, episodes: Episodes, beliefs: np.ndarray, action: np.ndarray, flows: np.ndarray
    ) -> "Tallies":
        """From the (N, S) beliefs at each position, and the `flows` that they imply."""
        from scipy.sparse import csr_array

        def by_action(values: np.ndarray) -> np.ndarray:
            table = csr_array((values.astype(float), (action, now)), (flows.shape[1], len(beliefs)))
            return (table @ beliefs).T

        now = np.delete(np.arange(len(beliefs)), episodes.last_rows)
        rewards = 0 * now if episodes.rewards is None else episodes.rewards
        finals = episodes.last_rows[episodes.has_terminated]
        ends = episodes.first_rows[episodes.is_start], finals[episodes.is_logged[finals]]
        totals = map(by_action, (np.ones(len(now)), rewards, episodes.step_ends_episode))
        return cls(flows, *totals, *(beliefs[rows].sum(axis=0, dtype=float) for rows in ends))

    @classmethod
    def of_counts(
        cls, counts: Counts, posterior: np.ndarray, flows: np.ndarray | None = None
    ) -> "Tallies":
        """From the (n, S) posterior of the contexts.

        The `flows` are those between the most probable states, unless better ones are given.
        """
        from scipy.sparse import csr_array

        labels, n_states = posterior.argmax(axis=1), posterior.shape[1]
        shape = n_states, counts.n_actions
        flows = counts.between_states(labels, n_states) if flows is None else flows
        steps, rewards, ended, finals = (
            flows.sum(axis=2),
            *np.zeros((2, *shape)),
            np.zeros(n_states),
        )
        if (outcomes := counts.outcomes) is not None:
            cells, size = (outcomes.action, outcomes.context), (counts.n_actions, counts.n_contexts)
            steps, rewards, ended = (
                (csr_array((totals.astype(float), cells), size) @ posterior).T
                for totals in (outcomes.steps, outcomes.reward_sum, outcomes.ended)
            )
        if (endings := counts.endings) is not None:
            finals = endings.steps @ posterior[endings.context]
        return cls(flows, steps, rewards, ended, counts.starts @ posterior, finals)
