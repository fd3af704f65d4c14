"""Offline planning on decoded states, and on contexts where they matter beyond them."""

import os
import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmdp_gym.agents.offline.decoded_log import DecodedLog, decoded, trusted
from bmdp_gym.agents.offline.empirical_model import EmpiricalModel, contexts_matter
from bmdp_gym.agents.offline.pessimism import Pessimism
from bmdp_gym.agents.offline.planned_policy import PlannedPolicy
from bmdp_gym.agents.offline.rewards import Reward
from bmdp_gym.agents.offline.span import Span
from bmdp_gym.agents.offline.steps import ENDED
from bmdp_gym.support import checks
from bmdp_gym.support.state_tracking import Tracker
from decoders import Counts, Episodes, StateMap, as_state_map, gather
from decoders.data.log import Log
from decoders.data.vocabulary import Vocabulary
from decoders.support.files import PathLike
from decoders.support.limits import require_at_most

MAX_VALUES = 10**8  # steps × states × actions
MAX_CONTEXT_VALUES = 10**9  # steps × contexts × actions, of which one step is held at a time
MOST_UNSURE = 0.05  # of the episodes, whose ends can be guessed without a word
IMPATIENCE = 1e-6  # the least discounting, which makes the sooner of equal returns the better


def plan(
    source: Any,
    abstraction: StateMap | PathLike,
    *,
    horizon: int | None = None,
    discount: float = 1.0,
    reward: Reward = None,
    pessimism: float | None = None,
    by_observation: bool = True,
    track: bool = False,
    robust: bool = False,
    action_bins: int | None = None,
    **options: Any,
) -> PlannedPolicy:
    """The best `policy(observation, step)` for the model that a source gives of decoded states.

    Args:
        source: Anything that `decoders.stream` takes, with its `options`, or `Counts`.
        abstraction: An `Abstraction`, the path of a saved one, or any other state map.
        horizon, discount: The return is the discounted sum of `horizon` rewards. With a discount
            below 1 no horizon is needed, and the policy is then the same at every step.
        reward: By default the logged reward, or that of the column with this name. Otherwise
            `reward(observation, action)`, `reward(observation, action, next_observation)`, or a
            table over the decoded states, `(S, A)` or `(S,)`.
        pessimism: By default the data decides how far each estimate is believed. With a number,
            a state and action tried N times loses pessimism / √N of the range of what may follow
            it. One that was never tried is always taken to lead to the worst.
        by_observation: Whether to use what the log shows of each observation beyond its state.
        track: Whether to act on the state's probabilities given the episode so far. The policy
            then takes an episode's steps in order. States with memory are always tracked.
        robust: Whether to leave out the episodes that the abstraction distrusts.
        action_bins: Cuts each coordinate of continuous actions into so many bins, unless the
            abstraction has its own. The policy takes the actions at their centres.
    """
    if isinstance(reward, str):
        options, reward = options | {"reward": reward}, None
    weight = None if pessimism is None else checks.number("pessimism", pessimism)
    by_observation = checks.flag("by_observation", by_observation)
    planner = Planner(Span.of(horizon, discount), bool(horizon), reward, weight, by_observation)
    data = gather(source, **options)
    state_map = as_state_map(abstraction, observations=Log(data).observations)
    kept = trusted(data, state_map) if checks.flag("robust", robust) else data
    log = decoded(kept, state_map, reward, action_bins, checks.flag("track", track))
    policy = planner.solve(log)
    for text in about_ends(log, planner.span) + (about_rewards(log) if reward is None else []):
        warnings.warn(text, stacklevel=2)
    if log.depends_on_step and horizon is None:
        text = "outcomes in the log depend on the step, which only a plan with a horizon can use"
        warnings.warn(text, stacklevel=2)
    if not isinstance(abstraction, str | os.PathLike):
        policy.abstraction = abstraction
    policy.origin = signature(data)
    return policy


def signature(data: Episodes | Counts) -> Hashable:
    """Totals by which a log is known again, in any order and whether it is counted or not."""
    if isinstance(data, Counts):
        paid = np.append(data.outcomes.reward_sum if data.outcomes else 0, data.unplaced_reward)
    else:
        paid = np.zeros(0) if data.rewards is None else data.rewards
    return Log(data).n_steps, f"{paid.sum(dtype=float):.6g}"


def about_ends(log: DecodedLog, span: Span) -> list[str]:
    """A warning if the return depends on ends that the log leaves ambiguous."""
    lengths = log.unsure_lengths[log.unsure_lengths < span.steps]
    if len(lengths) <= MOST_UNSURE * np.count_nonzero(log.steps.step == 0):
        return []
    return [
        f"the log has no end flags, and {len(lengths):,} of its episodes stop sooner than others, "
        f"such as after {np.bincount(lengths).argmax():,} steps. They are taken for cut short, as "
        "if they could have earned more; if they ended by themselves, add a `terminated` column"
    ]


def about_rewards(log: DecodedLog) -> list[str]:
    """A warning if rewards are constant, which guides a plan only if some episodes end."""
    steps = log.steps
    can_end = steps.reward.any() and np.any(steps.following == ENDED)
    if np.ptp(steps.reward) or steps.deviation.any() or can_end:
        return []
    return [
        f"every reward in the log is {steps.reward[0] * log.scale:g}, so it shows no policy to be "
        "better than another. Log episodes that reach a reward, or give `reward`"
    ]


@dataclass(frozen=True, eq=False)
class Planner:
    """The settings of `plan`."""

    span: Span
    has_horizon: bool
    reward: Reward
    pessimism: float | None
    by_observation: bool

    def solve(self, log: DecodedLog) -> PlannedPolicy:
        size = log.n_actions * (self.span.steps if self.has_horizon else 1)
        require_at_most(size * (log.n_states - 1), MAX_VALUES, "values (steps × states × actions)")
        by_context = None
        steps, q, _, probes = self._induct(log, False)
        if self.by_observation and contexts_matter(log, probes):
            if size * len(log.states) <= MAX_CONTEXT_VALUES:
                steps, q, choices, _ = self._induct(log, True)
                by_context = Vocabulary(log.observations), np.column_stack(choices)
            else:
                warnings.warn(
                    "observations matter beyond their states, but there are too many to plan on "
                    f"for {self.span.steps:,} steps, so the plan uses the states",
                    stacklevel=3,
                )
        return PlannedPolicy(
            log.state_map,
            log.state_map,
            log.actions.values,
            log.is_logged,
            log.scale * np.stack(q)[:, :-1],
            log.reward,
            self.span.steps if self.has_horizon else None,
            np.searchsorted(steps[:-1], np.arange(self.span.steps)),
            by_context,
            Tracker(log.state_map, track=True) if log.is_tracked else None,
            self,
        )

    def _induct(self, log: DecodedLog, by_context: bool) -> tuple[Any, ...]:
        """Backward induction between the states, or else between the contexts.

        Returns:
            The steps that were solved; for each, Q of the states and the contexts' choices; and V
            of the contexts at a few steps.
        """
        n_steps = min(self.span.steps, (self.has_horizon and log.end) or self.span.steps)
        impatience = IMPATIENCE * min(1, 1000 / n_steps)
        span = Span(n_steps, min(self.span.discount, 1 - impatience))
        timings = log.timings if self.has_horizon else []
        table = EmpiricalModel(log, by_context, timings)
        pessimism, barred = Pessimism(table, self.pessimism), np.where(log.is_logged, 0, -np.inf)
        solved: list[tuple[int, np.ndarray, Any]] = []
        probes: list[np.ndarray] = []
        later: Any = None  # Q of the next step, and what it was made from

        def backup(step: int, value: np.ndarray) -> np.ndarray:
            nonlocal later
            q, (reward, count) = pessimism.q(step, span.discount * value), table.at(step)
            if later and np.array_equal(count, later[3]):
                # Q falls no further than any V or reward does. Estimates that waver from step
                # to step would otherwise be worth waiting for.
                falls = min((value - later[1]).min(), 0) + min((reward - later[2]).min(), 0)
                q = np.maximum(q, later[0] + falls)
            later, shared = (q, value, reward, count), q
            if by_context:
                shared = np.column_stack([log.state_means(column) for column in q.T])
            is_own = by_context or log.reward is not None
            own = barred + (q[table.node] + log.known if is_own else q)
            value = own.max(axis=1)
            if log.repeats and step and (n_steps - step).bit_count() == 1:
                probes.append(value if is_own else value[log.states])
            if not self.has_horizon:
                solved.clear()
            solved.append((step, shared, by_context and own.argmax(axis=1).astype(np.int16)))
            return log.state_means(value) if is_own and not by_context else value

        span.induct(backup, table.n_nodes, table.changes(n_steps), table.can_end)
        return *zip(*solved[::-1], strict=True), probes
