"""The exact model of a block MDP."""

import copy
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from bmdp_gym.emissions import Contexts, Emission, true_states
from bmdp_gym.model.latent_policies import latent_choices, latent_table
from bmdp_gym.support import checks
from bmdp_gym.support.dynamic_programming import backward_induction, sweeps
from bmdp_gym.support.pictures import square_layout
from bmdp_gym.support.policies import with_step
from bmdp_gym.support.sampling import Sampler

MAX_TABLE = 5 * 10**7


def require_small_table(n_states: int, n_actions: int) -> None:
    """Refuse a latent model before its dense table is made."""
    if n_states**2 * n_actions > MAX_TABLE:
        raise ValueError(
            f"{n_states:,} states and {n_actions:,} actions are too many: "
            f"the transition table can hold {MAX_TABLE:,} entries"
        )


class BlockMDP:
    """Tables over S latent states and A actions, and an emission that hides the state.

    transition: `(S, A, S)`, p(s′ | s, a).
    reward: the expected reward, `(S, A)`, or `(S, A, S)` if it depends on the next state too.
        The attribute is always `(S, A)`.
    start: `(S,)`, by default even over the states that are not terminal.
    terminal: `(S,)` flags. Entering such a state ends the episode.
    reward_chance: a number or `(S, A)`. A step pays reward / chance with this chance, or nothing.
    layout: where pictures put each state; see `bmdp_gym.support.pictures`.

    A new model shows its states as they are. `observed_through` gives it another emission.
    """

    def __init__(
        self,
        transition: Any,
        reward: Any = None,
        start: Any = None,
        terminal: Any = None,
        *,
        reward_chance: Any = 1.0,
        layout: np.ndarray | None = None,
    ) -> None:
        shape = checks.finite_array("transition", transition).shape
        if len(shape) != 3 or shape[0] != shape[2] or 0 in shape:
            raise ValueError(f"transition must have shape (states, actions, states), not {shape}")
        self.n_states, self.n_actions = shape[:2]
        self.transition = checks.read_only(checks.distributions("transition", transition))
        self.terminal = checks.read_only(self._checked_terminal(terminal))
        self.start = checks.read_only(self._checked_start(start))
        self.layout = square_layout(self.n_states) if layout is None else layout
        self.emission: Emission = true_states(self.n_states)

        reward = np.zeros(shape[:2]) if reward is None else reward
        reward = checks.finite_array("reward", reward, shape[:2], shape).reshape(*shape[:2], -1)
        chance = checks.finite_array("reward_chance", reward_chance, (), shape[:2])
        if chance.min() <= 0 or chance.max() > 1:
            raise ValueError("reward_chance must be above 0 and at most 1")
        expected = (self.transition * reward).sum(axis=2) if reward.shape[2] > 1 else reward[..., 0]
        self.reward = checks.read_only(expected)
        # Steps index these by the pair s·A + a.
        self._chance = np.broadcast_to(chance, shape[:2]).ravel()
        self._certain = bool(chance.min() == 1)
        payout = reward.reshape(len(self._chance), -1) / self._chance[:, None]
        self._payout = np.broadcast_to(payout, (len(payout), self.n_states))

    def _checked_terminal(self, terminal: Any) -> np.ndarray:
        if terminal is None:
            return np.zeros(self.n_states, dtype=bool)
        flags = checks.finite_array("terminal", terminal, (self.n_states,))
        if not np.isin(flags, (0, 1)).all():
            raise ValueError("terminal must hold true or false for each state")
        if flags.all():
            raise ValueError("every state is terminal, so no episode can start")
        return flags.astype(bool)

    def _checked_start(self, start: Any) -> np.ndarray:
        if start is None:
            return ~self.terminal / np.count_nonzero(~self.terminal)
        start = checks.distributions("start", start, (self.n_states,))
        if start[self.terminal].any():
            raise ValueError("start gives probability to a terminal state")
        return start

    def observed_through(self, emission: Emission) -> Self:
        """The same latent model with another emission."""
        if emission.n_states != self.n_states:
            raise ValueError(f"the emission has {emission.n_states} states, not {self.n_states}")
        model = copy.copy(self)
        model.emission = emission
        return model

    def __repr__(self) -> str:
        sizes = f"{self.n_states} states, {self.n_actions} actions"
        return f"<BlockMDP: {sizes}, observations in {self.emission.space()}>"

    # Contexts

    @property
    def has_contexts(self) -> bool:
        """Whether observations are ids that each belong to one state."""
        return isinstance(self.emission, Contexts)

    @property
    def _contexts(self) -> Contexts:
        if not isinstance(self.emission, Contexts):
            raise AttributeError("this model has no contexts, which are ids of one state each")
        return self.emission

    @property
    def n_contexts(self) -> int:
        return len(self.decoding)

    @property
    def decoding(self) -> np.ndarray:
        """f: the state of each context, `(n,)`."""
        return self._contexts.decoding

    @property
    def emission_probability(self) -> np.ndarray:
        """q(x | f(x)) for each context, `(n,)`."""
        return self._contexts.probability

    # Exact values

    def optimal_q(self, horizon: int) -> np.ndarray:
        """Q*, `(horizon, S, A)`, with steps counted from 0."""
        horizon = checks.whole_number("horizon", horizon)
        return np.stack(backward_induction(self._backup, horizon, np.zeros(self.n_states)).q)

    def optimal_value(self, horizon: int) -> float:
        """The highest expected return of an episode of `horizon` steps."""
        horizon = checks.whole_number("horizon", horizon)
        [(_, value)] = deque(sweeps(self._backup, horizon, np.zeros(self.n_states)), maxlen=1)
        return float(self.start @ value)

    def _backup(self, _step: int, value: np.ndarray) -> np.ndarray:
        q = self.reward + (self._pair_transition @ value).reshape(self.reward.shape)
        q[self.terminal] = 0
        return q

    def policy_value(self, policy: Any, horizon: int, *, over: str | None = None) -> float:
        """The expected return of a policy, which is one of:

        - None, for the uniform policy;
        - a deterministic function `policy(context, step)` or `policy(context)`;
        - a table of integer actions, `(N,)` or `(horizon, N)`;
        - a table of float probabilities, `(N, A)` or `(horizon, N, A)`.

        N is the number of states or of contexts. Where the two are equal, say which with
        `over="states"` or `over="contexts"`.
        """
        visits = self._visits(policy, horizon, over)
        return float(sum(np.vdot(pairs, self.reward) for pairs in visits))

    def occupancy(self, policy: Any, horizon: int, *, over: str | None = None) -> np.ndarray:
        """The chance of taking each action in each state at each step, `(horizon, S, A)`."""
        return np.stack(list(self._visits(policy, horizon, over)))

    def _visits(self, policy: Any, horizon: int, over: str | None) -> Iterator[np.ndarray]:
        horizon = checks.whole_number("horizon", horizon)
        if callable(policy):
            if not self.has_contexts:
                raise ValueError(
                    "a function of vectors or images, or of ids that states share, has no exact "
                    "value: give a table over states, or average the returns of bmdp_gym.simulate"
                )
            policy = with_step(policy)
        else:
            policy = latent_table(self, policy, horizon, over)
        states = self.start
        for step in range(horizon):
            if callable(policy):
                choices = latent_choices(self, policy, step, states > 0)
            else:
                choices = policy[step]
            pairs = states[:, None] * choices
            yield pairs
            states = np.where(self.terminal, 0, pairs.ravel() @ self._pair_transition)

    @property
    def _pair_transition(self) -> np.ndarray:
        return self.transition.reshape(-1, self.n_states)

    # Sampling

    @cached_property
    def _starts(self) -> Sampler:
        return Sampler.of_table(self.start)

    @cached_property
    def _moves(self) -> Sampler:
        return Sampler.of_table(self.transition)

    def draw_starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._starts.draw(np.zeros(count, dtype=np.int64), rng)

    def draw_start(self, rng: np.random.Generator) -> int:
        return self._starts.draw_one(0, rng)

    def draw_steps(
        self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next states and the rewards."""
        pairs = states * self.n_actions + actions
        following = self._moves.draw(pairs, rng)
        rewards = self._payout[pairs, following]
        if not self._certain:
            rewards[rng.random(len(pairs)) >= self._chance[pairs]] = 0
        return following, rewards

    def draw_step(self, state: int, action: int, rng: np.random.Generator) -> tuple[int, float]:
        """The same as `draw_steps`, without the cost of arrays."""
        pair = state * self.n_actions + action
        following = self._moves.draw_one(pair, rng)
        paid = self._certain or rng.random() < self._chance.item(pair)
        return following, self._payout.item(pair, following) if paid else 0.0
