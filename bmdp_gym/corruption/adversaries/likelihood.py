"""The evidence that every decoder weighs: how likely a context's steps are in each state."""

from dataclasses import dataclass

import numpy as np

from bmdp_gym.corruption.adversaries.scene import Scene

# A victim is left alone once its true state trails by this many nats.
CONVINCING = 5.0
# The label of a context that gives its neighbours no evidence.
UNDECIDED = -1


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A block model, fitted to contexts with given labels.

    Attributes:
        path: The label in each row.
        events: What happened on leaving each row: its action and reward level, as one number.
            It is −1 in an episode's last row, which is also what precedes a first row.
        table: ln p(reward, s' | s, a) − ln m(s') as (S, events, S), where m is the share of
            arrivals. A last slice of zeros on each axis serves the index −1.
    """

    path: np.ndarray
    events: np.ndarray
    table: np.ndarray

    @classmethod
    def fit(cls, scene: Scene, path: np.ndarray) -> "Likelihood":
        size, steps, n_levels = scene.n_states, scene.steps, scene.reward_levels.max() + 1
        events = np.where(scene.actions < 0, -1, scene.actions * n_levels + scene.reward_levels)
        steps = steps[(path[steps] != UNDECIDED) & (path[steps + 1] != UNDECIDED)]
        n_events = scene.n_actions * n_levels
        cells = (path[steps] * n_events + events[steps]) * size + path[steps + 1]
        flows = 0.5 + np.bincount(cells, minlength=size * n_events * size).reshape(size, -1, size)
        by_action = flows.reshape(size, scene.n_actions, -1)
        forward = (by_action / by_action.sum(axis=2, keepdims=True)).reshape(flows.shape)
        table = np.log(forward * flows.sum() / flows.sum(axis=(0, 1)))
        return cls(path, events, np.pad(table, (0, 1)))

    def of_rows(self, rows: np.ndarray, state: np.ndarray | int) -> np.ndarray:
        """The score of the steps into and out of each row, were its context in `state`."""
        before, after = rows - 1, (rows + 1) % len(self.path)
        arriving = self.table[self.path[before], self.events[before], state]
        return arriving + self.table[state, self.events[rows], self.path[after]]

    def of_contexts(self, contexts: np.ndarray, n_contexts: int) -> np.ndarray:
        """The score of each context in each state, (n, S)."""
        size, n_events, _ = self.table.shape
        path, events = self.path % size, self.events % n_events
        into, out_of = np.roll(path * n_events + events, 1), events * size + np.roll(path, -1)
        scores = np.empty((n_contexts, size - 1))
        for state in range(size - 1):
            of_rows = self.table[:, :, state].take(into) + self.table[state].take(out_of)
            scores[:, state] = np.bincount(contexts, of_rows, n_contexts)
        return scores


def margins(scene: Scene, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each context's best wrong state, and the nats by which its true state leads that one."""
    everyone = np.arange(len(scores))
    wrong = np.full_like(scores, -np.inf)
    wrong[:, list(scene.members)] = scores[:, list(scene.members)]
    wrong[everyone, scene.states] = -np.inf
    return wrong.argmax(axis=1), scores[everyone, scene.states] - wrong.max(axis=1)
