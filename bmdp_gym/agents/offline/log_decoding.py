"""From data and a user's state map to a decoded log."""

from collections.abc import Hashable

import numpy as np

from bmdp_gym.agents.offline.context_states import ContextStates, history_of
from bmdp_gym.agents.offline.decoded_log import DecodedLog, NumberedSteps, live_visits
from decoders import Abstraction, CompleteMap, Counts, Episodes, StateMap, as_state_map
from decoders.data import batches
from decoders.data.action_bins import binned, centres_of
from decoders.data.batches import Batch
from decoders.data.placeholders import END
from decoders.data.vocabulary import UNSEEN, Vocabulary
from decoders.support.files import PathLike

SAMPLE = 2_000  # observations that are compared to see whether any repeat


def decoded(
    data: Episodes | Counts, abstraction: StateMap | PathLike, robust: bool, action_bins: int | None
) -> DecodedLog:
    """`robust` leaves out the episodes that the abstraction distrusts."""
    if isinstance(data, Episodes) and data.actions is None:
        raise ValueError("the source has no actions, so there is nothing to plan or to evaluate")
    if not (data.n_steps if isinstance(data, Episodes) else data.n_transitions):
        raise ValueError("the source has no transitions")
    state_map = as_state_map(abstraction, observations=real_observations(data))
    own_bins = state_map.action_bins if isinstance(state_map, Abstraction) else None
    if own_bins is not None and action_bins not in (None, own_bins):
        raise ValueError(f"the abstraction has {own_bins} action bins, not {action_bins}")
    is_binned, has_windows = (own_bins or action_bins) is not None, history_of(state_map) > 1
    if isinstance(data, Counts):
        if is_binned or has_windows:
            raise ValueError("a history or action bins need episodes: pass decoders.read(source)")
        steps, counts = None, data
    else:
        episodes = without_distrusted(data, state_map) if robust else data
        if own_bins is None and action_bins is not None:
            episodes = binned(episodes, centres_of(episodes, action_bins))
        if isinstance(state_map, Abstraction):
            episodes = state_map.prepare(episodes)
        repeats = not has_windows and repeat(episodes.observations, state_map)
        steps = NumberedSteps.of(episodes, repeats, is_binned)
        counts = steps.counts()
    labels = ContextStates.of(state_map, counts.contexts.values, live_visits(counts) > 0)
    log = DecodedLog(counts, labels, steps)
    if not log.pair_counts[:-1].any():
        raise ValueError("the abstraction knows none of the source's observations")
    return log


def fingerprint(data: Episodes | Counts) -> Hashable:
    """Totals by which a log is known again, in any order and whether it is counted or not."""
    if isinstance(data, Counts):
        n_episodes, taken = int(data.starts.sum()), np.bincount(data.action, data.count)
        paid = 0 if data.outcomes is None else data.outcomes.reward_sum.sum()
    else:
        n_episodes, first = data.n_episodes, batches.leaves(data.actions)[0]
        continuous = first.dtype.kind == "f" and np.any(first != np.round(first))
        taken = (
            np.sort(np.abs(first).ravel())[-9:]
            if continuous
            else np.bincount(Vocabulary.encode(data.actions)[1])
        )
        paid = 0 if data.rewards is None else data.rewards.sum(dtype=float)
    return n_episodes, *taken[taken > 0].tolist(), f"{paid:.6g}"


def real_observations(data: Episodes | Counts) -> Batch:
    """All but the placeholder for an end that was not logged."""
    if isinstance(data, Counts):
        return batches.take(data.contexts.values, ~END.marks(data.contexts.values))
    if data.unlogged_ends is None:
        return data.observations
    return batches.take(data.observations, ~data.is_unlogged)


def without_distrusted(data: Episodes, state_map: CompleteMap) -> Episodes:
    """Leave out the episodes that the decoder distrusts, if this is the data that it judged."""
    if isinstance(state_map, Abstraction) and len(state_map.distrusted_episodes):
        sound = ~np.isin(np.arange(data.n_episodes), state_map.distrusted_episodes)
        return data.select(sound) if was_decoded(data, state_map) else data
    return data


def was_decoded(data: Episodes, abstraction: Abstraction) -> bool:
    """Whether the data has the episodes and the visits to each context that the decoder saw."""
    judged = abstraction.episode_reliability
    if not abstraction.has_contexts or judged is None or data.n_episodes != len(judged):
        return False
    context = Vocabulary(abstraction.contexts).lookup(data.observations)
    visits = np.bincount(context[context != UNSEEN], minlength=len(abstraction.visits))
    return visits.sum() == len(context) and np.array_equal(visits, abstraction.visits)


def repeat(observations: Batch, state_map: CompleteMap) -> bool:
    """Whether observations are worth counting. A sample tells, which spares sorting them all."""
    if isinstance(state_map, Abstraction) and state_map.has_contexts:
        return True
    total = batches.length(observations)
    rows = np.random.default_rng(0).choice(total, min(total, SAMPLE), replace=False)
    return len(Vocabulary.encode(batches.take(observations, rows))[0]) < len(rows)
