"""Look at a log more coarsely: at longer steps, or with its rare observations as one."""

from dataclasses import replace

import numpy as np

from decoders.data import batches, streaming
from decoders.data.counts import Counts
from decoders.data.episodes import UNKNOWN, Episodes
from decoders.data.placeholders import RARE
from decoders.data.stored import Stored
from decoders.data.vocabulary import Vocabulary
from decoders.support.integers import ranges


def lagged(episodes: Episodes, lag: int) -> Episodes:
    """The chain that takes `lag` steps at once. Each episode gives one for each offset."""
    if lag == 1:
        return episodes
    if episodes.actions is not None:
        raise ValueError("a lag is for chains without actions; pass action=False (--action '')")
    episodes = episodes.unbroken()
    if lag > (longest := episodes.lengths.max()):
        raise ValueError(
            f"the lag {lag:,} is longer than the longest episode, of {longest:,} steps"
        )
    parent, offset = ranges(np.clip(episodes.lengths + 1 - lag, 0, lag))
    lengths, left_over = np.divmod(episodes.lengths[parent] - offset, lag)
    child, step = ranges(lengths + 1)
    rows = (episodes.first_rows[parent] + offset)[child] + lag * step
    rewards = None
    if episodes.rewards is not None:
        before = np.concatenate([[0], np.cumsum(episodes.rewards, dtype=float)])
        rewards = np.diff(before[rows - parent[child]])[step[1:] > 0]
    first = (0 if episodes.first_steps is None else episodes.first_steps[parent]) + offset
    is_placed = (first >= offset) & (first % lag == 0)
    return Episodes(
        streaming.view(episodes.observations, rows),
        lengths,
        rewards=rewards,
        terminated=episodes.has_terminated[parent] & (left_over == 0),
        names=episodes.episode_names[parent],
        first_steps=np.where(is_placed, first // lag, UNKNOWN),
        resumed=np.diff(episodes.episode_of_run[parent], prepend=UNKNOWN) == 0,
        interrupted=None if episodes.interrupted is None else episodes.interrupted[parent],
        overlap=episodes.overlap * lag,
    )


def pooled(data: Episodes, min_visits: int) -> Episodes:
    """The data with one placeholder for the observations seen fewer than `min_visits` times.

    Those that only ever end an episode are kept, or the pool would seem to be left by an ending.
    """
    if min_visits == 1:
        return data
    contexts, codes = Vocabulary.encode(data.observations)
    final = data.before_and_after(codes)[1][data.step_ends_episode]
    ends = np.bincount(final[final != UNKNOWN], minlength=len(contexts))
    is_rare = _rare(np.bincount(codes), ends, min_visits)
    if not is_rare.any():
        return data
    values = RARE.put(contexts.values, is_rare)
    if streaming.is_large(data.observations):
        values = batches.apply(lambda p: Stored.of([p]) if streaming.is_wide(p) else p, values)
    return replace(data, observations=streaming.view(values, codes))


def pooled_counts(data: Counts, min_visits: int) -> Counts:
    """The counts of the `pooled` episodes."""
    if min_visits == 1:
        return data
    ends = np.zeros(data.n_contexts)
    if data.endings is not None:
        ends[data.endings.context] = data.endings.steps
    if not (is_rare := _rare(data.visits, ends, min_visits)).any():
        return data
    contexts = Vocabulary(RARE.put(data.contexts.values, is_rare))
    return Counts.merge([replace(data, contexts=contexts)])


def _rare(visits: np.ndarray, ends: np.ndarray, min_visits: int) -> np.ndarray:
    if visits.max() < min_visits:
        raise ValueError(
            f"min_visits is {min_visits:,}, but no observation has more than {visits.max():,}"
        )
    return (visits < min_visits) & (ends < visits)
