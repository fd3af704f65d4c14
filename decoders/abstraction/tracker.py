"""Follow the state through running episodes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from decoders.data.batches import Batch
from decoders.data.windows import first_windows, next_windows
from decoders.encoders.base import Encoder
from decoders.model.filtering import NONE, Runs, forward
from decoders.model.inference import dynamics_of, levels_of
from decoders.model.latent_model import LatentModel


class Tracker:
    """The probability of each state, given an episode so far. `Abstraction.tracker` makes one.

    `reset` and `step` follow one episode. `begin` and `advance` do the work, for any number of
    episodes side by side, on a dict of arrays whose "belief" is (episodes, S).
    """

    def __init__(
        self, encoder: Encoder, model: LatentModel, action_indices: Callable[[Any], np.ndarray]
    ) -> None:
        self.encoder, self.model, self.action_indices = encoder, model, action_indices
        self.dynamics = dynamics_of(model)
        self._held: Batch = None

    def reset(self, observation: Any) -> np.ndarray:
        """Begin an episode with its first `observation`, and return the (S,) probabilities."""
        self._held = self.begin([observation])
        return self._held["belief"][0].copy()

    def step(self, action: Any, observation: Any, reward: float | None = None) -> np.ndarray:
        """Take in one step, and return the (S,) probabilities.

        Args:
            action: The action as the log has it, or None in a chain without actions.
            observation: What was seen after it.
            reward: What it paid, which is evidence too. None if that is not known.
        """
        if self._held is None:
            raise ValueError("call reset with an episode's first observation before step")
        actions, rewards = ([value] if value is not None else None for value in (action, reward))
        self._held = self.advance(self._held, actions, [observation], rewards)
        return self._held["belief"][0].copy()

    def begin(self, observations: Batch) -> Batch:
        """What is known of episodes that begin with these observations."""
        if self.encoder.window > 1:
            return self._of_windows(first_windows(observations, self.encoder.window))
        evidence = self.encoder.evidence(observations, self.model.occupancy)
        ends = np.full(len(evidence), NONE)
        runs = Runs(ends, ends, np.arange(len(ends)), np.ones(len(ends), bool))
        return {"belief": _exact(forward(evidence, runs, self.dynamics).beliefs)}

    def advance(self, held: Batch, actions: Batch, observations: Batch, rewards: Any) -> Batch:
        """What is known of them one step later. `actions` and `rewards` may be None."""
        count = len(held["belief"])
        if actions is None and self.model.reward.shape[1] > 1:
            raise ValueError("these states move by actions, so each step needs its action")
        action = np.zeros(count, int) if actions is None else self.action_indices(actions)
        if self.encoder.window > 1:
            return self._of_windows(next_windows(held["windows"], action, observations))
        # Each episode is a run of two positions, the first of which restores its belief.
        evidence = self.encoder.evidence(observations, self.model.occupancy)
        evidence = np.concatenate([held["belief"] / self.dynamics.prior, evidence])
        columns = np.full((2, count, 2), NONE)
        columns[:, :, 0] = action, levels_of(self.model, rewards, count)
        rows = np.arange(2 * count).reshape(2, -1).T.ravel()
        runs = Runs(columns[0].ravel(), columns[1].ravel(), rows, np.zeros(len(rows), bool))
        return {"belief": _exact(forward(evidence, runs, self.dynamics).beliefs[1::2])}

    def _of_windows(self, windows: Batch) -> Batch:
        return {"belief": self.encoder.predict_proba(windows), "windows": windows}


def _exact(beliefs: np.ndarray) -> np.ndarray:
    """In double precision, so that they sum to 1 as closely as NumPy's samplers ask."""
    return beliefs / beliefs.sum(axis=1, keepdims=True, dtype=float)
