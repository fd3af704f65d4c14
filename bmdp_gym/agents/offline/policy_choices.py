"""What a policy does in the contexts of a log, step by step."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bmdp_gym.agents.offline.context_states import history_of
from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.planned_policy import PlannedPolicy
from bmdp_gym.agents.offline.rewards import takes
from bmdp_gym.support import checks
from bmdp_gym.support.policies import with_step
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.vocabulary import UNSEEN
from decoders.support.limits import require_at_most

AnyPolicy: TypeAlias = Callable[..., Any] | None

MOST_CALLS = 300_000  # beyond this, a function is asked about a sample of each state's contexts
FEWEST_ASKED = 20  # contexts of each state at each step, however many calls that makes
DRAWS = 200  # from a random policy for each context and step, as far as the calls allow
MAX_CHOICES = 10**9  # steps × contexts


class Chances(NamedTuple):
    """The chance of each action, (n, A), in the contexts where the policy was `asked`, (n,)."""

    of_action: np.ndarray
    asked: np.ndarray


def varies_by_step(policy: AnyPolicy) -> bool:
    """Whether a policy is a function that takes the step."""
    if not callable(policy) or isinstance(policy, PlannedPolicy):
        return False
    try:
        return not takes(policy, 1) or "step" in inspect.signature(policy).parameters
    except ValueError:  # some built-in functions have no signature
        return False


def chances_by_step(
    policy: AnyPolicy, log: DecodedLog, horizon: int | None, rng: np.random.Generator
) -> Callable[[int], Chances]:
    """Ask a policy once and for all. Without a horizon it must be the same at every step."""
    shape, everywhere = (log.counts.n_contexts, log.counts.n_actions), log.live_visits > 0
    if policy is None:
        return lambda _: Chances(np.full(shape, 1 / shape[1]), everywhere)
    if isinstance(policy, PlannedPolicy):
        if policy.horizon is not None and policy.horizon < (horizon or np.inf):
            raise ValueError(f"the plan covers {policy.horizon} steps: give that horizon or less")
        steps = slice(horizon)
        require_at_most(len(policy.q[steps]) * shape[0], MAX_CHOICES, "steps × observations")
        choices = log.labels.table(
            partial(policy.choices, steps=steps), as_seen_by(policy, log), policy.q[steps].size
        )
        one_hot = np.eye(shape[1] + 1)[log.numbered.action_numbers(policy.actions)]
        if one_hot[np.unique(choices[everywhere]), UNSEEN].any():
            raise ValueError("the plan takes actions that the source does not have")
        last = choices.shape[1] - 1
        return lambda step: Chances(one_hot[choices[:, min(step, last)], :-1], everywhere)
    function, n_steps = with_step(policy), horizon if horizon and varies_by_step(policy) else 1
    answers = [Answers(function, log, step, MOST_CALLS // n_steps, rng) for step in range(n_steps)]
    return lambda step: answers[min(step, n_steps - 1)].chances()


def as_seen_by(plan: PlannedPolicy, log: DecodedLog) -> Batch:
    """The contexts of the log in the form that the plan's state map takes."""
    if (history := history_of(plan.state_map)) == 1:
        return log.labels.observations
    if history != history_of(log.labels.state_map):
        raise ValueError(f"the plan remembers {history} observations, so the abstraction must too")
    return log.labels.contexts


class Answers:
    """What a function does at one step, as far as a number of calls can show."""

    def __init__(
        self,
        policy: Callable[[Any, int], Any],
        log: DecodedLog,
        step: int,
        calls: int,
        rng: np.random.Generator,
    ) -> None:
        self.log, self.asked = log, sample_of_contexts(log, calls, rng)
        rows = batches.rows(batches.take(log.labels.observations, self.asked), keep_arrays=True)
        self.table = self._table([policy(row, step) for row in rows])
        if log.repeats and not np.array_equal(
            self._table([policy(row, step) for row in rows[:DRAWS]]), self.table[:DRAWS]
        ):
            draws = min(max(calls // len(rows), 1), DRAWS)
            for _ in range(draws - 1):
                self.table += self._table([policy(row, step) for row in rows])
            self.table /= draws

    def chances(self) -> Chances:
        counts = self.log.counts
        table, asked = (
            np.zeros((counts.n_contexts, counts.n_actions)),
            np.zeros(counts.n_contexts, bool),
        )
        table[self.asked], asked[self.asked] = self.table, True
        return Chances(table, asked)

    def _table(self, answers: list[Any]) -> np.ndarray:
        """Each answer is an action, the chance of each action, or a dict of those chances."""
        actions = self.log.counts.actions
        table = np.zeros((len(answers), len(actions)))
        is_scalar = isinstance(actions.values, np.ndarray) and actions.values.ndim == 1
        if is_scalar and all(isinstance(answer, Mapping) for answer in answers):
            row = np.repeat(np.arange(len(answers)), [len(answer) for answer in answers])
            chance = checks.finite_array(
                "the policy's chances", [c for answer in answers for c in answer.values()]
            )
            taken = [action for answer in answers for action in answer]
            table[
                row[chance != 0],
                self._numbers([a for a, c in zip(taken, chance, strict=True) if c]),
            ] = chance[chance != 0]
        elif is_scalar and np.ndim(answers[0]) == 1:
            table = checks.finite_array("the policy's chances", answers, table.shape)
        else:
            table[np.arange(len(answers)), self._numbers(answers)] = 1
        return checks.distributions("the policy's chances", table)

    def _numbers(self, taken: list[Any]) -> np.ndarray:
        numbers = self.log.numbered.action_numbers(taken)
        for stray in np.flatnonzero(numbers == UNSEEN)[:1]:
            raise ValueError(
                f"the policy takes the action {taken[stray]!r}, which the source does not have"
            )
        return numbers


def sample_of_contexts(log: DecodedLog, size: int, rng: np.random.Generator) -> np.ndarray:
    """All the live contexts, or about so many of them, with some of every state."""
    live = log.labels.live
    members = np.bincount(log.states[live])[log.states[live]]
    return live[rng.random(len(live)) < np.maximum(size / len(live), FEWEST_ASKED / members)]
