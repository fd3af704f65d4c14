"""Which episodes ended by themselves, in a log that does not say."""

from dataclasses import replace

import numpy as np

from decoders.data.episodes import FEWEST_ENDS, UNKNOWN, Episodes
from decoders.data.log import Log
from decoders.model.evidence import DECISIVE
from decoders.model.latent_model import LatentModel
from decoders.model.tallies import Tallies

MOST_LIMITS = 5  # more common lengths than this are a pattern of the process itself
NEARLY_ALL = 0.9  # since some states are decoded wrongly


def has_unlabelled_ends(episodes: Episodes) -> bool:
    """Whether the log has no flags, and its ends are not plainly those of one time limit."""
    return episodes.terminated is None and bool(np.ptp(episodes.lengths))


def with_endings(log: Log, states: np.ndarray) -> tuple[Episodes, np.ndarray]:
    """The episodes with `terminated` inferred where it is unknown, given each observation's state.

    An end is a termination if its state and action, its reward or its next state nearly always
    ends an episode, or if its length is no time limit. An episode that was cut short may also have
    terminated at that step, so those do as often as like steps do elsewhere.

    Returns:
        The episodes, and the lengths of those that were taken for cut short although others go
        on for longer. A termination after so many steps would look the same.
    """
    episodes = log.episodes
    assert episodes is not None
    if not has_unlabelled_ends(episodes):
        return episodes, np.zeros(0, int)
    state, following = (each.astype(np.int64) for each in episodes.before_and_after(states))
    is_paid = 0 * state if episodes.rewards is None else 1 * (episodes.rewards != 0)
    kind = 2 * ((state - UNKNOWN) * len(log.actions) + log.action) + is_paid
    length = episodes.step_numbers + 1  # of an episode that ends there, or 0 if unknown

    is_final = np.diff(episodes.episode_of_run, append=UNKNOWN) != 0
    runs = np.flatnonzero(is_final & (episodes.lengths > 0))
    last = np.cumsum(episodes.lengths)[runs] - 1
    is_stopped = length[last] == 0
    if episodes.interrupted is not None:
        is_stopped |= episodes.interrupted[runs]
    ends = np.zeros(len(kind), bool)
    ends[last[~is_stopped]] = True

    is_sure = _nearly_always(ends, kind) | _nearly_always(ends, is_paid)
    is_sure |= _nearly_always(ends, following - UNKNOWN) & (following != UNKNOWN)
    is_evidence = np.repeat(log.is_original, episodes.lengths) & ends
    is_limit = np.isin(length, _time_limits(length[is_evidence & ~is_sure], length.max()))
    is_limit |= is_evidence.sum() < FEWEST_ENDS
    is_shown = (length > 0) & (is_sure | ~is_limit)
    is_shown[last[is_stopped]] = False

    is_cut, terminated = ~is_shown[last], np.zeros(episodes.n_episodes, bool)
    hazard = np.bincount(kind, ends & is_shown) / np.maximum(np.bincount(kind, is_shown), 1)
    terminated[runs] = True
    terminated[runs[is_cut]] = _in_proportion(hazard, kind[last[is_cut]])
    early = length[last[is_cut & ~is_stopped]]
    return replace(episodes, terminated=terminated), early[early < length.max()]


def with_termination(model: LatentModel, log: Log, states: np.ndarray) -> LatentModel:
    """The model with the chances of ending that `with_endings` finds."""
    episodes, shape = with_endings(log, states)[0], (model.n_states, len(log.actions))
    found = LatentModel.of(Tallies.of_states(episodes, states, log.action, shape))
    return replace(model, termination=found.termination)


def _nearly_always(ends: np.ndarray, cause: np.ndarray) -> np.ndarray:
    """For each step, whether nearly all with its cause are ends, and too many for chance."""
    hits, surprise = np.bincount(cause, ends), -np.log(max(ends.mean(), 1e-300))
    return ((hits >= NEARLY_ALL * np.bincount(cause)) & (hits * surprise > DECISIVE))[cause]


def _time_limits(ends: np.ndarray, longest: int) -> np.ndarray:
    """Among the lengths of episodes, the few that are over twice as common as those beside them."""
    from scipy.special import kl_div

    if not len(ends):
        return ends
    lengths, counts = np.unique(ends, return_counts=True)
    median = lengths[np.searchsorted(counts.cumsum(), len(ends) / 2)]
    touch = np.diff(lengths) == 1
    beside = np.maximum(np.append(0, touch * counts[:-1]), np.append(touch * counts[1:], 0))
    usual = 2 * beside + min(len(ends) / (2 * median + 1), 1)
    is_limit = (counts > usual) & (kl_div(counts, usual) > DECISIVE)
    limits = lengths[is_limit & (lengths > 1)]  # leaving at once is common, and is no limit
    return limits if len(limits) <= MOST_LIMITS else limits[limits == longest]


def _in_proportion(chances: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """Flags that are set among the items of each kind as often as its chance says."""
    order, flags = np.argsort(kind, kind="stable"), np.empty(len(kind), bool)
    flags[order] = np.diff(np.floor(chances[kind[order]].cumsum() + 0.5), prepend=0) > 0
    return flags
