"""The Bellman backup of a decoded log, between its states or between its contexts."""

import numpy as np

from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.steps import ENDED
from bmdp_gym.agents.offline.timing import StepEffects, Timing
from decoders.data.episodes import UNKNOWN
from decoders.data.vocabulary import number_integers
from decoders.model import shrinkage
from decoders.model.shrinkage import Cells, Moments


class EmpiricalModel:
    """The distinct moves of a log, as edges between nodes: its states, or else its contexts.

    A reward and the value after it are tallied as one sum. If they were shrunk apart, a goal's
    reward could leak to an action that does not end the episode, and be collected for ever.

    Attributes:
        node: The node of each context.
        cells: The pairs of a node and an action that were tried.
        cell, following, count, reward: For each edge.
    """

    def __init__(self, log: DecodedLog, by_context: bool, timings: list[Timing]) -> None:
        self.log, self.by_context, steps = log, by_context, log.steps
        self.node = np.arange(len(log.states)) if by_context else log.states
        states = log.states if by_context else np.arange(log.n_states)
        self.n_nodes, width = len(states), len(states) - ENDED
        following = np.append(self.node, [ENDED, UNKNOWN])[steps.following]
        cell = self.node[steps.context] * log.n_actions + steps.action
        keys, self.edge = number_integers(cell * width + following - ENDED)
        tried, self.cell = np.unique(keys // width, return_inverse=True)
        node, action = np.divmod(tried, log.n_actions)
        pair = states[node] * log.n_actions + action
        self.cells = Cells(node, action, pair, states, log.beliefs, log.n_actions)
        self.following, self.pair = keys % width + ENDED, pair[self.cell]
        self.count = np.bincount(self.edge, steps.count)
        self.reward = np.bincount(self.edge, steps.count * steps.reward) / self.count
        squares = (steps.reward - self.reward[self.edge]) ** 2 + steps.deviation**2
        self._variance = np.bincount(self.edge, steps.count * squares) / self.count
        self._tries = np.bincount(self.cell, self.count)
        self._is_live = np.bincount(self.node, log.visits, self.n_nodes) > 0
        self.can_end = bool(np.any(self.following == ENDED))
        self._unknown = np.flatnonzero(self.following == UNKNOWN)
        rewards = steps.reward - steps.deviation, steps.reward + steps.deviation
        self._reward_range = rewards[0].min(), rewards[1].max()
        self.effects = (
            StepEffects(timings[-by_context], steps, log.states, self.edge) if timings else None
        )

    def changes(self, n_steps: int) -> np.ndarray:
        """Flag the steps at which the model differs from the step before."""
        return np.arange(n_steps) < (self.effects.timing.n_steps + 1 if self.effects else 0)

    def at(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The reward and the count of each edge at one step."""
        if self.effects is None:
            return self.reward, self.count
        return self.effects.at(step, self.reward, self.count)

    def mean_following(self, count: np.ndarray, value: np.ndarray) -> np.ndarray:
        """For each pair, the mean V of the nodes that it was seen to lead to, or else the least."""
        known, size = count * (self.following >= 0), self.log.pair_counts.size
        after = np.append(value, [0, 0])[self.following]
        sums, totals = (np.bincount(self.pair, known * x, size) for x in (after, 1))
        return np.where(totals > 0, sums / np.maximum(totals, 1e-300), value[self._is_live].min())

    def returns(self, step: int, value: np.ndarray, paid: bool = True) -> Moments:
        """For each cell, the moments of a step's reward, if it is `paid`, plus the V after it."""
        (reward, count), after = self.at(step), np.append(value, [0, 0])[self.following]
        if len(unknown := self._unknown):
            # An unlogged successor is like the logged ones of its cell, or else of its pair.
            known = count * (self.following >= 0)
            sums, totals = (
                np.bincount(self.cell, known * x)[self.cell[unknown]] for x in (after, 1)
            )
            others = self.mean_following(count, value)[self.pair[unknown]]
            after[unknown] = (sums + 1e-200 * others) / (totals + 1e-200)
        total = after + paid * reward
        powers = 1, total, total**2 + paid * self._variance
        moments = Moments(*(np.bincount(self.cell, count * power) for power in powers))
        if count is self.count:
            return moments
        return Moments(*(x * np.minimum(self._tries / moments.steps, 1) for x in moments))

    def extremes(self, returns: Moments, value: np.ndarray) -> tuple[float, float]:
        """The least and the greatest that a reward and the V after it can be."""
        values = value[self._is_live]
        if self.can_end:
            values = np.append(values, 0)
        (least, most), means = self._reward_range, returns.means
        return min(least + values.min(), means.min()), max(most + values.max(), means.max())


def contexts_matter(log: DecodedLog, values: list[np.ndarray]) -> bool:
    """Whether the states fail to predict the rewards, or any of these V of the next context."""
    if not log.repeats or log.prefers_table:
        return log.prefers_table
    table = EmpiricalModel(log, True, [])
    if shrinkage.contexts_differ(table.returns(0, np.zeros(table.n_nodes)), table.cells):
        return True
    for value in values:
        # A step may also decide which context of the next state it leads to.
        excess = value - log.state_means(value)[log.states]
        excess[np.abs(excess) < 1e-9 * np.abs(value)] = 0
        cells, pairs = (table.returns(0, after, paid=False) for after in (value, excess))
        pairs = (pairs := pairs.pooled(table.cells.pair, 0)).where(pairs.steps >= 1)
        alike = np.zeros(len(pairs.steps), int)
        if shrinkage.contexts_differ(cells, table.cells) or shrinkage.differ(pairs, alike):
            return True
    return False
