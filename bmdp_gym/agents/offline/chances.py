"""What a policy does in the contexts of a log, step by step."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from bmdp_gym.agents.offline.decoded_log import DecodedLog, states_of
from bmdp_gym.agents.offline.planned_policy import PlannedPolicy
from bmdp_gym.support import checks
from bmdp_gym.support.policies import uses_step, with_step
from decoders.data import batches, streaming
from decoders.data.action_bins import nearest_bin
from decoders.data.vocabulary import UNSEEN
from decoders.support.limits import require_at_most

AnyPolicy: TypeAlias = Callable[..., Any] | None

MOST_CALLS = 300_000  # beyond this, a policy is asked about a sample of each state's contexts
FEWEST_ASKED = 20  # contexts of each state at each step, however many calls that makes
DRAWS = 200  # from a random policy for each context and step, as far as the calls allow
MAX_CHOICES = 10**9  # steps × contexts × actions


class Chances:
    """The chance that a policy gives each action. It is asked no question twice.

    Attributes:
        asked, weight: The contexts that stand for their states, and how many each stands for.
        depth: For how many steps the log's episodes can be followed.
        changes: Flags the steps at which the policy may differ from the step before.
    """

    def __init__(self, policy: AnyPolicy, log: DecodedLog, n_steps: int, seed: int) -> None:
        self.log, self.n_steps = log, n_steps
        self.depth = 0 if len(log.starts) else min(len(log.rows_by_step), n_steps)
        self._begin(policy)
        n_tables, visits = self.changes.sum() + 1, np.ceil(log.visits)
        self._calls = MOST_CALLS // (n_tables if log.repeats else n_steps)
        fewest = FEWEST_ASKED / np.maximum(np.bincount(log.states, visits), 1)[log.states]
        share = np.maximum(self._calls / visits.sum(), fewest)
        is_cheap = n_tables == 1 or isinstance(policy, PlannedPolicy) or len(visits) <= self._calls
        chance = np.minimum(visits * (1 if log.repeats and is_cheap else share), 1)
        chance[log.starts] = 1
        self.asked = np.flatnonzero(np.random.default_rng(seed).random(len(chance)) < chance)
        self.weight, self.is_whole = 1 / chance[self.asked], np.all(chance[visits > 0] == 1)
        size = n_tables * len(self.asked) * log.n_actions
        require_at_most(size, MAX_CHOICES, "choices (steps × observations × actions)")

    def of(self, policy: AnyPolicy, beliefs: Any = None) -> "Chances":
        """The chances of another policy in the same contexts. A plan may have other `beliefs`."""
        (other := copy.copy(self))._begin(policy)
        other._beliefs = other._beliefs if beliefs is None else beliefs
        return other

    def _begin(self, policy: AnyPolicy) -> None:
        self.policy, self._table, self._beliefs = (
            policy,
            np.zeros(self.n_steps, int),
            self.log.beliefs,
        )
        if isinstance(policy, PlannedPolicy):
            if (policy.horizon or self.n_steps) < self.n_steps:
                raise ValueError(f"the plan covers {policy.horizon} steps: give that or less")
            self._table = policy.table_of_step.take(np.arange(self.n_steps), mode="clip")
            if policy.state_map is not self.log.state_map:
                self._beliefs = states_of(policy.state_map, self.log.observations)[1]
        elif policy is not None and uses_step(policy):
            self._table = np.arange(self.n_steps)
        self.changes = np.diff(self._table, prepend=0) != 0
        self._answers: dict[Any, np.ndarray] = {}
        self.__dict__.pop("ratios", None)

    def at(self, step: int, *, logged: bool = False) -> np.ndarray:
        """The chances in the `asked` contexts, or else in the log's own rows of that step."""
        contexts = self.log.steps.context[self.log.rows_by_step[step]] if logged else self.asked
        if logged and self.is_whole:
            return self.at(step)[np.searchsorted(self.asked, contexts)]
        if (key := (logged, step if logged else self._table[step])) not in self._answers:
            ask = self._ask_plan if isinstance(self.policy, PlannedPolicy) else self._ask_function
            self._answers[key] = ask(contexts, step)
        return self._answers[key]

    @cached_property
    def ratios(self) -> np.ndarray:
        """For each row within the `depth`, the policy's chance of its action over the logger's."""
        steps, taken = self.log.steps, np.zeros(len(self.log.pair))
        for step, rows in enumerate(self.log.rows_by_step[: self.depth]):
            taken[rows] = self.at(step, logged=True)[np.arange(len(rows)), steps.action[rows]]
        return taken / steps.propensity

    def _ask_plan(self, contexts: np.ndarray, step: int) -> np.ndarray:
        plan, seen = self.policy, streaming.view(self.log.observations, contexts)
        assert isinstance(plan, PlannedPolicy)
        choices = plan.choose(seen, [self._table[step]], self._beliefs[contexts])[:, 0]
        taken, choice = np.unique(choices, return_inverse=True)
        numbers = self._numbers(batches.rows(batches.take(plan.actions, taken), keep_arrays=True))
        return numbers[choice, None] == np.arange(self.log.n_actions)

    def _ask_function(self, contexts: np.ndarray, step: int) -> np.ndarray:
        if self.policy is None:
            return np.tile(self.log.is_logged / self.log.is_logged.sum(), (len(contexts), 1))
        policy = with_step(self.policy)
        each = partial(streaming.each, self.log.observations, contexts)
        table = self._as_table([policy(observation, step) for observation in each()])
        draws = min(self._calls // len(contexts), DRAWS) if self.log.repeats else 1
        if draws > 1:
            seen = list(each())
            again = np.arange(min(DRAWS, self._calls)) % len(seen)
            if np.any(self._as_table([policy(seen[k], step) for k in again]) != table[again]):
                answers = self._as_table(
                    [policy(observation, step) for observation in seen * draws]
                )
                return answers.reshape(draws, *table.shape).mean(axis=0)
        return table

    def _as_table(self, answers: list[Any]) -> np.ndarray:
        """Each answer is an action, the chance of each action, or a dict of those chances."""
        actions, name = self.log.actions.values, "the policy's chances"
        table = np.zeros((len(answers), self.log.n_actions))
        is_scalar = isinstance(actions, np.ndarray) and actions.ndim == 1
        if is_scalar and all(isinstance(answer, Mapping) for answer in answers):
            rows = [row for row, one in enumerate(answers) for chance in one.values() if chance]
            taken = [action for one in answers for action in one if one[action]]
            given = [chance for one in answers for chance in one.values() if chance]
            table[rows, self._numbers(taken)] = checks.finite_array(name, given)
        elif is_scalar and np.ndim(answers[0]) == 1:
            # A list covers all the source's actions, or only those that were logged.
            is_logged = self.log.is_logged
            lists = checks.finite_array(name, answers, table.shape, table[:, is_logged].shape)
            table[:, is_logged | (lists.shape == table.shape)] = lists
        else:
            table[np.arange(len(answers)), self._numbers(answers)] = 1
            return table > 0
        return checks.distributions(name, table)

    def _numbers(self, taken: list[Any]) -> np.ndarray:
        """The number of each action, or of its bin."""
        if self.log.is_binned:
            return nearest_bin(np.asarray(taken), self.log.actions.values)
        numbers = self.log.actions.lookup(taken)
        for stray in np.flatnonzero(numbers == UNSEEN)[:1]:
            raise ValueError(
                f"the policy takes the action {taken[stray]!r}, which the source does not have"
            )
        return numbers
