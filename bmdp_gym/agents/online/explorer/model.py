"""The model of the labelled history, and the plans that the explorer makes on it."""

from dataclasses import dataclass

import numpy as np

from bmdp_gym.agents.online.experience import changing_with_step
from bmdp_gym.agents.online.explorer.labelling import Labelling
from bmdp_gym.support.dynamic_programming import Backup, backward_induction

# A policy's choice among actions that were seldom tried is shaded by this many standard errors.
PESSIMISM = 0.5


class Table:
    """What followed each state and action. The next label of a step that ended its episode is -1.

    Values of next states therefore come with a zero at their end.
    """

    def __init__(
        self, shape: tuple[int, int], pair: np.ndarray, reward: np.ndarray, following: np.ndarray
    ) -> None:
        self.shape, width = shape, int(following.max(initial=0)) + 2
        self.tries = self._by_pair(pair, None)
        self._divisor = np.maximum(self.tries, 1)
        self.reward = self._by_pair(pair, reward) / self._divisor
        squares = self._by_pair(pair, reward**2) / self._divisor
        self.reward_variance = np.maximum(squares - self.reward**2, 0)
        self.reward_range = (reward.min(), reward.max()) if len(reward) else (0.0, 0.0)
        edges, self._count = _tally(pair * width + following + 1)
        self._pair, self._following = edges // width, edges % width - 1

    def _by_pair(self, pair: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        return np.bincount(pair, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def expected(self, values: np.ndarray) -> np.ndarray:
        return self._by_pair(self._pair, self._count * values[self._following]) / self._divisor

    def standard_error(self, values: np.ndarray) -> np.ndarray:
        variance = np.maximum(self.expected(values**2) - self.expected(values) ** 2, 0)
        return np.sqrt((variance + self.reward_variance) / self._divisor)


@dataclass(frozen=True, eq=False)
class Model:
    """A table for each level. Where the levels behave alike, they are all the same table."""

    tables: list[Table]
    start: np.ndarray
    n_last: int

    @classmethod
    def of(cls, labelling: Labelling, n_actions: int, *, pooled: bool) -> "Model":
        steps, labels, labeller = labelling.steps(), labelling.labels, labelling.labeller
        pair, horizon = steps.context * n_actions + steps.action, len(labels) - 1

        def table(level: int, rows: np.ndarray) -> Table:
            shape = labeller.n_labels(level), n_actions
            return Table(shape, pair[rows], steps.reward[rows], steps.following[rows])

        order = np.argsort(steps.step.astype(np.min_scalar_type(horizon)), kind="stable")
        by_level = np.split(order, np.cumsum(np.bincount(steps.step, minlength=horizon))[:-1])
        tables = (
            [table(0, order)] * horizon if pooled else list(map(table, range(horizon), by_level))
        )
        start = np.bincount(labels[0], minlength=labeller.n_labels(0)) / labels.shape[1]
        return cls(tables, start, labeller.n_labels(horizon))

    def induct(
        self, backup: Backup, actions: list[np.ndarray] | None = None
    ) -> tuple[list[np.ndarray], float]:
        """Q for each level, and the value at the start, of the best actions or the given ones."""

        def value_of(level: int, q: np.ndarray) -> np.ndarray:
            chosen = q.argmax(axis=1) if actions is None else actions[level]
            return np.append(q[np.arange(len(chosen)), chosen], 0)

        q, values = backward_induction(
            backup, len(self.tables), np.zeros(self.n_last + 1), value_of
        )
        return q, float(self.start @ values[:-1])

    def seeking(self, wanted: list[np.ndarray]) -> Backup:
        """Count the visits to pairs that are wanted more often."""
        return lambda level, values: (wanted[level] > 0) + self.tables[level].expected(values)

    def pessimistic(self, level: int, values: np.ndarray) -> np.ndarray:
        table = self.tables[level]
        q = table.reward + table.expected(values)
        worst = table.reward_range[0] + values.min()
        shaded = np.maximum(q - PESSIMISM * table.standard_error(values), worst)
        return np.where(table.tries > 0, shaded, worst - 1e-9 * (1 + abs(worst)))

    def plausible(self, rng: np.random.Generator) -> Backup:
        """One draw of the truth: means off by their errors, and outcomes not yet seen."""
        draws = {
            table: (rng.standard_normal(table.shape), rng.beta(1, table.tries + 1e-9))
            for table in dict.fromkeys(self.tables)
        }

        def backup(level: int, values: np.ndarray) -> np.ndarray:
            table = self.tables[level]
            error, unseen = draws[table]
            q = table.reward + table.expected(values)
            # What has not been seen yet may be as good as the best that this level has shown.
            least, most = table.reward_range
            best = max(q.max(), most + values.min(), least + values[:-1].max())
            return q + error * table.standard_error(values) + unseen * (best - q)

        return backup


def levels_are_alike(labelling: Labelling) -> bool:
    """Whether the level says nothing about a step's outcome, given its state and action."""
    if not labelling.labeller.is_shared:
        return False
    return not changing_with_step(labelling.steps(), labelling.world.horizon).size


def _tally(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if keys.max(initial=0) > 4 * len(keys):
        return np.unique(keys, return_counts=True)
    counts = np.bincount(keys)
    return np.flatnonzero(counts), counts[counts > 0]
