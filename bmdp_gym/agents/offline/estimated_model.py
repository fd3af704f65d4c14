"""The two models of a decoded log, as backups: one of its states, and one of its contexts."""

from functools import cached_property

import numpy as np

from bmdp_gym.agents.offline import shrinkage
from bmdp_gym.agents.offline.caution import Caution, Extremes
from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.rewards import (
    ContextEffects,
    Paid,
    Reward,
    Rewards,
    read_reward,
    unit_of,
)
from bmdp_gym.agents.offline.shrinkage import Tally
from bmdp_gym.agents.offline.span import Span


class EstimatedModel:
    """Q from the V that follows, for states or for contexts.

    A logged reward and the value after it are shrunk as one sum. Apart, a goal's reward could
    leak to an action that does not end the episode, and be collected for ever.

    Attributes:
        context_rewards: The part of the reward that goes by observation, as (n, A), if any does.
            Logged rewards have one if `by_context` says so, or if it is None and the contexts of a
            state demonstrably pay differently.
    """

    def __init__(
        self,
        log: DecodedLog,
        reward: Reward,
        caution: Caution,
        discount: float,
        by_context: bool | None,
    ) -> None:
        self.log, self.caution, self.discount = log, caution, discount
        self.context_rewards: np.ndarray | None = None
        self.known = np.zeros(log.pair_counts.shape)
        found = read_reward(log, reward)
        if isinstance(found, Paid):
            self.paid, self.rewards = found, self._estimated(found, by_context)
            return
        self.rewards = found
        self.known = np.vstack([found.by_state, found.by_state.mean(axis=0)])
        if found.by_observation is not None:
            self.context_rewards = log.labels.table(found.by_observation, log.labels.observations)
        nothing = np.zeros(len(log.cell_steps))
        unit = unit_of(self.known if self.context_rewards is None else self.context_rewards)
        self.paid = Paid(Tally(log.cell_steps, nothing, nothing), nothing, (0, 0), unit)

    def _estimated(self, paid: Paid, by_context: bool | None) -> Rewards:
        log, (least, most) = self.log, paid.extremes
        pairs = paid.tally.pooled(log.cell_pair, log.pair_counts.size)
        means = np.where(pairs.steps > 0, pairs.means, least).reshape(log.pair_counts.shape)
        effects = None
        if by_context is None:
            by_context = log.repeats and shrinkage.contexts_differ(paid.tally, log)
        if by_context:
            own = self.caution.by_context(paid.tally, log, paid.extremes)
            shared = self.caution.by_state(pairs, log, paid.extremes)
            self.context_rewards = paid.unit * (own - log.labels.beliefs @ shared)
            effects = ContextEffects(log.counts.contexts, self.context_rewards)
        return Rewards(paid.unit * means[:-1], effects, paid.unit * (most - least))

    @property
    def estimates_context_rewards(self) -> bool:
        return isinstance(self.rewards.by_observation, ContextEffects)

    @property
    def given_rewards(self) -> np.ndarray | float:
        """`context_rewards` if they are the user's."""
        if self.context_rewards is None or self.estimates_context_rewards:
            return 0.0
        return self.context_rewards

    def state_q(self, value: np.ndarray) -> np.ndarray:
        """From V of the states to Q as (S, A), less the step's own reward by observation."""
        log, value = self.log, self.discount * value / self.paid.unit
        pairs = returns(self._paid_by_pair, log.pair_moves @ value, log.pair_moves @ value**2)
        extremes = self._extremes(value[log.state_visits > 0])
        return self.known + self.paid.unit * self.caution.by_state(pairs, log, extremes)

    def spread_to_contexts(self, q: np.ndarray) -> np.ndarray:
        """From the result of `state_q` to Q as (n, A)."""
        q = q[self.log.states]
        return q if self.context_rewards is None else q + self.context_rewards

    def context_q(self, value: np.ndarray) -> np.ndarray:
        """From V of the contexts to Q as (n, A), with each context's own moves counting."""
        log, value = self.log, self.discount * value / self.paid.unit
        cells = returns(self.paid, log.cell_moves @ value, log.cell_moves @ value**2)
        q = self.caution.by_context(cells, log, self._extremes(value[log.live_visits > 0]))
        return self.paid.unit * q + self.known_by_context

    def context_share(self, value: np.ndarray) -> float:
        """How much of the variance of a step's return lies between the contexts of a state."""
        log, value = self.log, self.discount * value / self.paid.unit
        cells = returns(self.paid, log.cell_moves @ value, log.cell_moves @ value**2)
        return shrinkage.spread(cells, log.cell_pair, log.pair_counts.size).share

    def possible_returns(self, span: Span) -> Extremes:
        """The least and the greatest return, if no step pays beyond what the log shows."""
        log, (least, most) = self.log, np.multiply(self.paid.extremes, self.paid.unit)
        known = self.known_by_context[log.labels.live]
        least, most = least + known.min(), most + known.max()
        if log.counts.endings is None:
            return least * span.total_weight, most * span.total_weight
        only_at_the_end = not known.any() and np.allclose(self.paid.going_on, 0)
        weight = 1 if only_at_the_end else span.total_weight
        return min(least, 0) * weight, max(most, 0) * weight

    def contexts_matter(self, value: np.ndarray) -> bool:
        """Whether the states fail to predict this V of the next context."""
        log, value = self.log, value / self.paid.unit
        if shrinkage.contexts_differ(self._following(value), log):
            return True
        # A step may also decide which context of the next state it leads to.
        excess = value - log.state_means(value)[log.states]
        excess[np.abs(excess) < 1e-9 * np.abs(value)] = 0
        pairs = self._following(excess).pooled(log.cell_pair, log.pair_counts.size)
        tried = pairs.where(pairs.steps > 0)
        return shrinkage.differ(tried, np.zeros(len(tried.steps), int))

    @cached_property
    def known_by_context(self) -> np.ndarray:
        """The rewards that the user gave, as (n, A)."""
        return self.known[self.log.states] + self.given_rewards

    @cached_property
    def _paid_by_pair(self) -> Paid:
        log, size = self.log, self.log.pair_counts.size
        live = log.by_cell(log.cell_moves.data)
        paid, steps = (np.bincount(log.cell_pair, live * x, size) for x in (self.paid.going_on, 1))
        tally = self.paid.tally.pooled(log.cell_pair, size)
        return self.paid._replace(tally=tally, going_on=paid / np.maximum(steps, 1))

    def _following(self, value: np.ndarray) -> Tally:
        moves = self.log.cell_moves
        return Tally(self.log.cell_steps, moves @ value, moves @ value**2)

    def _extremes(self, values: np.ndarray) -> Extremes:
        if self.log.counts.endings is not None:
            values = np.append(values, 0)
        least, most = self.paid.extremes
        return least + values.min(), most + values.max()


def returns(paid: Paid, sums: np.ndarray, squares: np.ndarray) -> Tally:
    """The tally of a reward plus the value after it, from the sums of that value and its square."""
    steps, reward_sums, reward_squares = paid.tally
    return Tally(steps, reward_sums + sums, reward_squares + 2 * paid.going_on * sums + squares)
