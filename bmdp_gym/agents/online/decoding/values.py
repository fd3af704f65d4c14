"""Values of contexts that borrow from their states, as far as the data lets them.

In a block MDP the contexts of a state behave alike, and their values are the state's. Where they
differ, each keeps more of its own mean, and in the end this is UCB-VI on the raw contexts.
"""

from typing import NamedTuple

import numpy as np

from bmdp_gym.agents.online.experience import END, Steps
from bmdp_gym.agents.online.interaction import Interaction
from bmdp_gym.agents.online.ucbvi import OF_CEILING, OF_NOISE
from bmdp_gym.support.dynamic_programming import backward_induction

# The share of the way to the optimistic value that an action gets for being untried in a context:
# too little to outweigh real differences of reward, and all that there is while none is known.
OF_NOVELTY = 0.1
OF_ERROR = 0.7  # the weight in the bonus of an estimate's error
TINY = 1e-12


class Estimate(NamedTuple):
    """The reward and value that follow one step's actions.

    state_mean, state_variance: `(S, A)`.
    mean, error: `(contexts, A)`. The error is from doubt about the context, and not its state.
    misfit: `(contexts, 1)`, the share of the variance that lies between the contexts of a state.
    own_share: `(contexts, A)`, the weight in `mean` of the context's own steps.
    """

    state_mean: np.ndarray
    state_variance: np.ndarray
    mean: np.ndarray
    error: np.ndarray
    misfit: np.ndarray
    own_share: np.ndarray


class PooledTable:
    """The steps of each context and action, and `beliefs` about the contexts' states."""

    def __init__(self, steps: Steps, beliefs: np.ndarray, n_actions: int) -> None:
        from scipy.sparse import csr_array  # slow to import

        self.beliefs, self.shape = beliefs, (len(beliefs), n_actions)
        pair, size = steps.context * n_actions + steps.action, len(beliefs) * n_actions
        self.tries, self._paid, self._squares = (
            np.bincount(pair, steps.reward**power, size).reshape(self.shape) for power in range(3)
        )
        self.state_tries = beliefs.T @ self.tries
        goes_on = steps.following != END
        edges, shape = (pair[goes_on], steps.following[goes_on]), (size, len(beliefs))
        self._moves = csr_array((np.ones(len(edges[0])), edges), shape)
        self._paid_moves = csr_array((steps.reward[goes_on], edges), shape)
        self._paid_moves.eliminate_zeros()

    def estimate(self, value: np.ndarray) -> Estimate:
        """A random-effects model within each state, fitted by the method of moments."""
        beliefs, tries, divisor = self.beliefs, self.tries, np.maximum(self.tries, 1)
        sums = self._paid + (self._moves @ value).reshape(self.shape)
        later = 2 * (self._paid_moves @ value) + self._moves @ value**2
        squares = self._squares + later.reshape(self.shape)

        state_tries = np.maximum(self.state_tries, TINY)
        state_mean = beliefs.T @ sums / state_tries
        state_variance = np.maximum(beliefs.T @ squares / state_tries - state_mean**2, 0)
        prior = beliefs @ state_mean
        of_decoding = np.maximum(beliefs @ state_mean**2 - prior**2, 0)

        # The residuals of two tries of one pair correlate only if the pair differs from its state.
        residual = sums - tries * prior
        squared = squares - prior * (sums + residual)
        between = ((residual**2 - squared) / divisor).sum(axis=1) @ beliefs
        total = (squared * (1 - 1 / divisor)).sum(axis=1) @ beliefs
        rounding = 1e-9 * (squares.sum(axis=1) @ beliefs) + TINY**2
        misfit = beliefs @ np.clip(between / (np.abs(total) + rounding), 0, 1)[:, None]
        own_share = tries * misfit / (tries * misfit + 1 - misfit + TINY)

        error = np.sqrt((1 - own_share) * (of_decoding + misfit * (beliefs @ state_variance)))
        mean = prior + own_share * residual / divisor
        return Estimate(state_mean, state_variance, mean, error, misfit, own_share)


class OptimisticPlan:
    """Q with the bonus of UCB-VI on the states, and with one for what is new about a context."""

    def __init__(self, table: PooledTable, world: Interaction) -> None:
        self._best, ceilings = world.optimistic_values(), world.ceilings()
        self._misfits: dict[int, np.ndarray] = {}
        tried = np.maximum(table.state_tries, 1)
        doubt = np.log1p(table.state_tries.sum(axis=1, keepdims=True) / tried) / tried
        untried = np.maximum(1 - table.state_tries, 0)

        def backup(step: int, value: np.ndarray) -> np.ndarray:
            found = table.estimate(value)
            self._misfits[step] = found.misfit
            bonus = OF_NOISE * np.sqrt(found.state_variance * doubt)
            bonus += OF_CEILING * doubt * np.maximum(ceilings[step] - found.state_mean, 0)
            bonus += untried * np.maximum(self._best[step] - found.state_mean - bonus, 0)
            borrowed = (1 - found.own_share) * (table.beliefs @ bonus)
            return found.mean + borrowed + OF_ERROR * found.error

        def value_of(step: int, q: np.ndarray) -> np.ndarray:
            lifted = self._with_novelty(q, table.tries, self._misfits[step], step)
            return np.minimum(lifted.max(axis=1), self._best[step])

        self.n_contexts = len(table.beliefs)
        self._q = backward_induction(backup, world.horizon, np.zeros(self.n_contexts), value_of).q

    def q(self, context: int, step: int, tries: np.ndarray) -> np.ndarray:
        """`tries` may be newer than the plan, so that one episode does not repeat a novelty."""
        return self._with_novelty(self._q[step][context], tries, self._misfits[step][context], step)

    def _with_novelty(
        self, q: np.ndarray, tries: np.ndarray, misfit: np.ndarray, step: int
    ) -> np.ndarray:
        share = np.minimum(OF_NOVELTY / (1 + tries) + misfit * (tries == 0), 1)
        return q + share * np.maximum(self._best[step] - q, 0)


def pessimistic_actions(table: PooledTable, world: Interaction) -> np.ndarray:
    """`(horizon, contexts)`. Whatever neither a context nor its state vouches for is shunned."""
    floors, untried = world.floors(), table.beliefs @ np.maximum(1 - table.state_tries, 0)
    margin = 1e-6 * (np.abs(world.returns).max() or 1) / world.horizon

    def backup(step: int, value: np.ndarray) -> np.ndarray:
        found = table.estimate(value)
        unknown = np.maximum(untried, found.misfit**2) * (table.tries == 0)
        # The margin makes a tie go to the action that was tried, or that ends the episode sooner.
        return found.mean - unknown * (np.maximum(found.mean - floors[step], 0) + margin) - margin

    q = backward_induction(backup, world.horizon, np.zeros(len(table.beliefs))).q
    return np.array([values.argmax(axis=1) for values in q], np.int16)
