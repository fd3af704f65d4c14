"""The estimated dynamics of the states."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoders.model.tallies import Tallies

# A few observations of other states are always mistaken for a terminal one.
MOST_STRAY_DEPARTURES = 0.05


@dataclass(frozen=True, eq=False)
class LatentModel:
    """How the states move, pay and end.

    Attributes:
        transition: p(s' | s, a) as (S, A, S). A pair that was never seen to lead anywhere gets the
            overall distribution of next states, and a terminal state leads to itself.
        reward: The mean reward as (S, A); zero without rewards.
        termination: The probability that a step ends the episode, as (S, A).
        start: The distribution of an episode's first state, or of any state if no start is known.
        terminal: Whether each state consists of observations that end the episode.
        pair_counts: How many steps the estimates of each state and action rest on.
        reward_cuts, reward_chances: The borders between levels of reward, and each level's
            probability as (S, A, L). None where rewards are no evidence of the state.
    """

    transition: np.ndarray
    reward: np.ndarray
    termination: np.ndarray
    start: np.ndarray
    terminal: np.ndarray
    pair_counts: np.ndarray
    reward_cuts: np.ndarray | None = None
    reward_chances: np.ndarray | None = None

    @classmethod
    def of(cls, tallies: Tallies) -> "LatentModel":
        """The maximum-likelihood estimate."""
        flows, steps, rewards, ended, starts, finals = tallies
        usual = flows.sum(axis=(0, 1)) if flows.any() else steps.sum(axis=1) + 1e-12
        usual = usual / usual.sum()
        terminal = MOST_STRAY_DEPARTURES * (finals - 0.5) > steps.sum(axis=1)
        transition = _ratio(flows, flows.sum(axis=2, keepdims=True), usual)
        transition[terminal] = np.eye(len(terminal))[terminal, None]
        termination = np.where(terminal[:, None], 1, _ratio(ended, steps, 0).clip(0, 1))
        start = _ratio(starts, starts.sum(), usual)
        return cls(transition, _ratio(rewards, steps, 0), termination, start, terminal, steps)

    @property
    def n_states(self) -> int:
        return len(self.start)

    @cached_property
    def moves(self) -> np.ndarray:
        """The steps from each state to each, under the logged policy, as (S, S)."""
        return np.einsum("sa,sat->st", self.pair_counts, self.transition)

    @cached_property
    def occupancy(self) -> np.ndarray:
        """The share of the logged observations that each state holds."""
        visits = np.maximum(self.moves.sum(axis=0), self.moves.sum(axis=1)) + 1e-3
        return visits / visits.sum()


def _ratio(total: np.ndarray, count: np.ndarray, default: np.ndarray | float) -> np.ndarray:
    return np.where(count > 1e-6, total / np.maximum(count, 1e-6), default)
