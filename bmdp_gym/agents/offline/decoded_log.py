"""A log's steps, with the state of each observation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bmdp_gym.agents.offline.rewards import KnownReward, Reward, read_reward
from bmdp_gym.agents.offline.steps import ENDED, Steps
from bmdp_gym.agents.offline.timing import Timing, fixed_end
from decoders import Abstraction, CompleteMap, Counts, Episodes, Verdict, assess
from decoders.data import batches, streaming
from decoders.data.action_bins import binned, centres_of
from decoders.data.batches import Batch
from decoders.data.episodes import UNKNOWN
from decoders.data.log import Log
from decoders.data.vectors import filled
from decoders.data.vocabulary import Vocabulary
from decoders.model.endings import with_endings
from decoders.model.evidence import DECISIVE, reward_levels, shrunk
from decoders.model.tallies import tally
from decoders.support.limits import BELIEFS_AT_ONCE

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEGLIGIBLE = 1e-4  # a chance of being in a state
WIDTH = 200  # numbers that a state map may hold for each observation that it is asked about


@dataclass(frozen=True, eq=False)
class DecodedLog:
    """Steps between contexts, and the states of those.

    A context is a distinct observation if observations `repeat`, and else a single one. Contexts
    that the state map does not know form one more state, the last.

    Attributes:
        observations, states, beliefs: For each context. The beliefs are the map's own, with a
            column for the last state too.
        scale: What the rewards of `steps` and `known` are multiples of, so that squares neither
            overflow nor vanish.
        known: The rewards that the user gave, as (n, A).
        end: The number of steps after which every episode terminates, if there is one.
        timings: How outcomes depend on the step, by state and perhaps by context.
        starts: The first contexts that the user gave, if any.
        is_own: Whether the states were found by counting as many observations as these.
        unsure_lengths: Those of the episodes that may have terminated or have been cut short.
    """

    state_map: CompleteMap
    is_tracked: bool
    repeats: bool
    observations: Batch
    states: np.ndarray
    beliefs: "csr_array"
    actions: Vocabulary
    is_binned: bool
    steps: Steps
    scale: float
    known: np.ndarray
    reward: KnownReward | None
    end: int | None
    timings: list[Timing]
    starts: np.ndarray
    verdict: Verdict | None
    is_own: bool
    unsure_lengths: np.ndarray

    @property
    def n_states(self) -> int:
        return self.state_map.n_states + 1

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def prefers_table(self) -> bool:
        """Whether held-out data shows observations to matter, which fitted states can hide."""
        outcome = self.verdict and self.verdict.outcome
        drifts = any(timing.by_context and timing.evidence for timing in self.timings)
        return self.repeats and (outcome == "table is better" or drifts)

    @property
    def depends_on_step(self) -> bool:
        """Whether outcomes do so beyond doubt."""
        return any(timing.evidence >= DECISIVE for timing in self.timings)

    @cached_property
    def pair(self) -> np.ndarray:
        """For each step, s·A + a."""
        return self.states[self.steps.context] * self.n_actions + self.steps.action

    @cached_property
    def pair_counts(self) -> np.ndarray:
        size = self.n_states * self.n_actions
        return np.bincount(self.pair, self.steps.count, size).reshape(self.n_states, -1)

    @property
    def is_logged(self) -> np.ndarray:
        """For each action, whether the log ever takes it."""
        return self.pair_counts.sum(axis=0) > 0

    @cached_property
    def visits(self) -> np.ndarray:
        """How often a step led to each context. Leaving one counts a little, for first states."""
        steps, size = self.steps, len(self.states)
        arrivals = np.bincount(steps.following - ENDED, steps.count, size - ENDED)[-ENDED:]
        return arrivals + 1e-6 * np.bincount(steps.context, steps.count, size)

    @cached_property
    def rows_by_step(self) -> list[np.ndarray]:
        """The rows of step 0, of step 1 and so on, for as long as several episodes go on."""
        order = np.argsort(self.steps.step, kind="stable")
        sizes = np.bincount(self.steps.step.clip(max=len(order)) - UNKNOWN, minlength=2)
        depth = max(int(np.argmin(np.append(sizes[1:], 0) > 1)), 1)
        return np.split(order, np.cumsum(sizes)[: depth + 1])[1:-1]

    def state_means(self, values: np.ndarray, contexts: Any = slice(None), weight: Any = 1) -> Any:
        """The mean of some contexts' values over each state's visits, or else the least mean."""
        states, visits = self.states[contexts], self.visits[contexts] * weight
        sums, totals = (np.bincount(states, visits * x, self.n_states) for x in (values, 1))
        means = sums / np.maximum(totals, 1e-300)
        return np.where(totals > 0, means, means[totals > 0].min(initial=means.max()))

    def where(self, keep: np.ndarray) -> "DecodedLog":
        """The log of some of the steps."""
        return replace(self, steps=self.steps.where(keep))


def decoded(
    data: Episodes | Counts,
    state_map: Any,
    reward: Reward,
    action_bins: int | None,
    track: bool,
    start: Batch | None = None,
) -> DecodedLog:
    """Decode a log with the arguments of `plan`, and the first observations of `evaluate`."""
    if isinstance(data, Episodes) and data.actions is None:
        raise ValueError("the source has no actions, so there is nothing to plan or to evaluate")
    if not (Log(data).n_steps and batches.length(Log(data).observations)):
        raise ValueError("the source has no transitions")
    own_bins = getattr(state_map, "action_bins", None)
    if own_bins is not None and action_bins not in (None, own_bins):
        raise ValueError(f"the abstraction has {own_bins} action bins, not {action_bins}")
    is_binned = (own_bins or action_bins) is not None
    is_tracked = track or getattr(state_map, "has_memory", False)
    if isinstance(data, Counts):
        if is_binned or is_tracked:
            raise ValueError("memory or action bins need episodes: pass decoders.read(source)")
    elif is_binned:
        data = binned(data, state_map.actions if own_bins else centres_of(data, action_bins or 0))
    if track and not isinstance(state_map, Abstraction):
        state_map = assess(data, state_map)

    log = Log(data)
    repeats = not is_tracked and _repeats(log, getattr(state_map, "has_contexts", False))
    observations = batches.concatenate([log.observations] + [start] * (start is not None))
    contexts = np.arange(batches.length(observations))
    if isinstance(data, Episodes) and repeats:
        vocabulary, contexts = Vocabulary.encode(observations)
        observations = vocabulary.values
    states, beliefs = states_of(state_map, observations, data if is_tracked else None)
    if repeats:
        states[state_map.unseen(observations)] = state_map.n_states
    contexts, starts = np.split(contexts, [batches.length(log.observations)])
    if isinstance(data, Counts):
        steps, unsure = Steps.of_counts(data), np.zeros(0, int)
    else:
        ended, unsure = with_endings(log, states[contexts])
        steps = Steps.of_episodes(log, contexts, ended.step_ends_episode)
    if not np.any(states[steps.context] < state_map.n_states):
        raise ValueError("the abstraction knows none of the source's observations")

    steps, scale, known, given = read_reward(reward, log, steps, observations, beliefs)
    steps, end = fixed_end(steps, states[steps.context] * len(log.actions) + steps.action)
    timings = Timing.found(steps, states, len(log.actions), repeats)
    labels = state_map, is_tracked, repeats, observations, states, beliefs
    verdict, rest = getattr(state_map, "verdict", None), (steps, scale, known, given, end, timings)
    is_own = repeats and getattr(state_map, "has_contexts", False)
    is_own = is_own and round(state_map.visits.sum()) == len(contexts)
    return DecodedLog(*labels, log.actions, is_binned, *rest, starts, verdict, is_own, unsure)


def _repeats(log: Log, has_table: bool) -> bool:
    """Whether equal observations form one context. None with missing cells is equal to another."""
    if (episodes := log.episodes) is None:
        return True
    if log.is_large:  # which is searched for missing cells only if that could matter
        return Log(filled(episodes)).repeats and not episodes.is_unlogged.any()
    return not episodes.is_unlogged.any() and (has_table or log.repeats)


def states_of(
    state_map: Any, observations: Batch, tracked: Any = None
) -> tuple[np.ndarray, "csr_array"]:
    """The state of each observation and the beliefs, by itself or within the `tracked` episodes."""
    from scipy.sparse import csr_array, vstack

    size, width = batches.length(observations), state_map.n_states + 1
    if tracked is None:
        parts = streaming.walk(state_map.predict_proba, observations, max(width, WIDTH))
        chances: Any = (part for _, part in parts)
    else:  # without the rewards, which a running policy is not told
        runs = replace(tracked, rewards=None).in_parts(BELIEFS_AT_ONCE // width)
        chances = map(state_map.filter, runs)
    found = ((part.argmax(axis=1), csr_array(part * (part > NEGLIGIBLE))) for part in chances)
    states, rows = zip(*found, strict=True)
    if (beliefs := vstack(rows, "csr")).shape[0] < size:
        raise ValueError("tracked states need whole episodes, so start= cannot be given")
    beliefs.resize(size, width)
    return np.concatenate(states), csr_array(beliefs / beliefs.sum(axis=1)[:, None])


def decoded_again(log: DecodedLog) -> DecodedLog:
    """A bandit log whose contexts' states follow from its own rewards alone, by Bayes' rule."""
    from scipy.sparse import csr_array
    from scipy.special import softmax

    steps, level = log.steps, reward_levels(log.steps.reward)
    shape = len(log.states), log.n_actions, level.max() + 1
    seen = tally(shape, steps.context, steps.action, level, weights=steps.count)
    counts = np.tensordot(log.beliefs.toarray(), seen, (0, 0))
    logs = np.tensordot(seen, np.log(shrunk(counts, np.array(1 / shape[2]), 1)), ((1, 2), (1, 2)))
    beliefs = softmax(logs + np.log(counts.sum(axis=(1, 2)) + 1e-300), axis=1)
    return replace(log, states=beliefs.argmax(axis=1), beliefs=csr_array(beliefs))


def trusted(data: Any, abstraction: CompleteMap) -> Any:
    """The data without the episodes that the abstraction distrusts. Counts have no episodes."""
    if not (isinstance(data, Episodes) and isinstance(abstraction, Abstraction)):
        return data
    is_distrusted = abstraction.distrusts(data)
    return data.select(~is_distrusted) if is_distrusted.any() else data
