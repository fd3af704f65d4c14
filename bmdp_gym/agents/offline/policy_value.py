"""A policy's return on one decoded log, by its model alone or doubly robustly."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.estimated_model import EstimatedModel
from bmdp_gym.agents.offline.policy_choices import Chances
from bmdp_gym.agents.offline.span import Span, has_settled
from bmdp_gym.support.dynamic_programming import Backup, sweeps

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Reweighting:
    """The log again, with each step weighted by 1 / the logger's chance of its action.

    All go by cell: the weights, the weighted rewards, and the weighted moves to each context.
    """

    weights: np.ndarray
    rewards: np.ndarray
    moves: "csr_array"

    @classmethod
    def of(cls, model: EstimatedModel, logged: bool) -> "Reweighting":
        """`logged` is whether the rewards are the log's own."""
        from scipy.sparse import csr_array

        log, steps, n_actions = model.log, model.log.numbered, model.log.counts.n_actions
        episodes, (source, action, target) = steps.episodes, steps.columns()
        keys = log.cell_context * n_actions + log.cell_action
        cell = np.searchsorted(keys, source.astype(np.intp) * n_actions + action)
        if episodes.propensities is None:
            weights = 1 / estimated_propensities(log)[cell]
        else:
            weights = 1 / episodes.propensities[steps.kept].astype(float)
        if logged and episodes.rewards is not None:
            paid = episodes.rewards[steps.kept]
        else:
            paid = model.paid.unit * model.paid.tally.means[cell]
        live = weights * ~episodes.step_ends_episode[steps.kept]
        moves = csr_array((live, (cell, target)), log.cell_moves.shape)
        return cls(np.bincount(cell, weights), np.bincount(cell, weights * paid), moves)


def estimated_propensities(log: DecodedLog) -> np.ndarray:
    """How often each cell's action is taken in its context, shrunk towards its state's."""
    pairs = log.pair_counts
    in_state = (pairs / np.maximum(pairs.sum(axis=1, keepdims=True), 1)).ravel()[log.cell_pair]
    share = max(log.logger.discernment**2, 1e-6)
    prior_steps = (1 - share) / share
    in_context = np.bincount(log.cell_context, log.cell_steps)[log.cell_context]
    return (log.cell_steps + prior_steps * in_state) / (in_context + prior_steps)


@dataclass(frozen=True, eq=False)
class PolicyValue:
    """Backward induction for a policy that may answer each context differently.

    `by_context` is whether each context has its own moves, or else those of its state.
    """

    estimated: EstimatedModel
    chances: Callable[[int], Chances]
    span: Span
    by_context: bool
    reweighting: Reweighting | None = None

    def expected_return(self) -> float:
        return self._from_start(self._q)

    def contexts_matter(self) -> bool:
        """Whether the states fail to predict this policy's value of the next context."""
        return any(map(self.estimated.contexts_matter, self._probes()))

    def chance_of_leaving(self, fewest: int) -> float:
        """The chance of ever taking an action that its state has tried less often than this.

        One that only its context never tried counts as far as a state's contexts differ.
        """
        log = self.estimated.log
        risk = (log.pair_counts < fewest)[log.states].astype(float)
        if self.by_context:
            # Where what is logged never varies, one step is enough to know it.
            tried = risk[log.cell_context, log.cell_action] * (1 - self._context_share**2)
            risk = np.maximum(risk, self._context_share**2)
            risk[log.cell_context, log.cell_action] = tried

        def backup(_step: int, value: np.ndarray) -> np.ndarray:
            moved = log.pair_moves @ log.state_means(value) / np.maximum(log.pair_counts.ravel(), 1)
            later = moved.reshape(log.pair_counts.shape)[log.states]
            if self.by_context:
                later[log.cell_context, log.cell_action] = log.cell_moves @ value / log.cell_steps
            return risk + (1 - risk) * self.span.discount * later

        return self._from_start(backup)

    @cached_property
    def _context_share(self) -> float:
        return max(map(self.estimated.context_share, self._probes()), default=0.0)

    def _probes(self) -> Iterator[np.ndarray]:
        values = enumerate(self._values(self._q), 1)
        return (value for steps_to_go, value in values if self.span.is_probe(steps_to_go))

    def _q(self, step: int, value: np.ndarray) -> np.ndarray:
        model, log = self.estimated, self.estimated.log
        if self.by_context:
            q = model.context_q(value)
        else:
            q = model.spread_to_contexts(model.state_q(log.state_means(value)))
        if (weighted := self.reweighting) is None:
            return q
        # Add the mean error of Q over the steps on which the logger did as the policy would.
        at, size = (log.cell_context, log.cell_action), log.pair_counts.size
        chance, modelled = self.chances(step).of_action[at], q[at] - model.known_by_context[at]
        errors = (
            weighted.rewards
            + model.discount * (weighted.moves @ value)
            - weighted.weights * modelled
        )
        sums, weights = (
            np.bincount(log.cell_pair, chance * x, size) for x in (errors, weighted.weights)
        )
        return q + (sums / np.maximum(weights, 1e-300)).reshape(log.pair_counts.shape)[log.states]

    def _value(self, step: int, q: np.ndarray) -> np.ndarray:
        """V of each context. Where the policy was not asked, it is that of the state."""
        log, (of_action, asked) = self.estimated.log, self.chances(step)
        value = np.einsum("xa,xa->x", of_action, q)
        if asked[log.labels.live].all():
            return value
        sums, visits = (
            np.bincount(log.states, log.live_visits * asked * x, log.n_states) for x in (value, 1)
        )
        return np.where(asked, value, (sums / np.maximum(visits, 1))[log.states])

    def _values(self, backup: Backup) -> Iterator[np.ndarray]:
        later = np.zeros(self.estimated.log.counts.n_contexts)
        for _, value in sweeps(backup, self.span.steps, later, self._value):
            yield value
            if self.span.horizon is None and has_settled(value, later):
                return
            later = value

    def _from_start(self, backup: Backup) -> float:
        log, [value] = self.estimated.log, deque(self._values(backup), maxlen=1)
        if not self.by_context:
            value = log.state_means(value)[log.states]
        return float(np.average(value, weights=log.counts.starts))
