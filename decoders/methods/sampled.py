"""Fit a large log by a sample of it, and label all of it.

A sample can miss a rare state. So the labelling pass looks for what the sample did not prepare it
for, and the method is tried again on a sample that holds those steps too.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING
from warnings import warn

import numpy as np

from decoders.data import sampling, streaming
from decoders.data.episodes import UNKNOWN
from decoders.data.log import Log
from decoders.encoders.labelling import Labels
from decoders.encoders.user_map import UserMap
from decoders.methods.fit import Fit
from decoders.model.evidence import reward_levels
from decoders.model.tallies import tally
from decoders.support.progress import track

if TYPE_CHECKING:
    from decoders.verdict.stability import Trials

    Fitter = Callable[[Log], tuple[Fit, Trials]]

MOST_ROWS = 100_000  # since a method would thin out a larger sample, and its rare steps with it
MOST_REFITS = 2
ADDED = 0.25  # of the sample, which each refit gives to the strange steps
FEW = 10  # steps, from which nothing can be learned


def fitted_by_sample(
    log: Log, fitter: "Fitter", may_refit: bool
) -> tuple[Fit, Log, "Trials | None"]:
    """The fit with the labels of the whole log, an even sample to judge it on, and its trials."""

    def fit_of(steps: np.ndarray) -> tuple[Fit, "Trials | None"]:
        [(fit, trials)] = map(fitter, map(log.of_steps, track([steps], "Learning")))
        return fit, trials if trials.labellings else None  # which would keep the sample in memory

    size = int(min(streaming.most_rows(log.observations), MOST_ROWS))
    fit, trials = fit_of(shown := log.spread(size))
    if not may_refit:
        warn(
            f"the log is too large to hold, so the method is shown {shown.sum():,} of its "
            f"{log.n_steps:,} steps, and may miss rare states; the model counts every step",
            stacklevel=3,
        )
        if isinstance(own := getattr(fit.encoder, "fallback", None), UserMap):
            fit = Fit.of(own, log)  # or its table would list only the sample's observations
        return _of_whole(fit, None), log.of_steps(shown), trials

    labels, added = Labels.of(fit.encoder, log.observations), np.zeros_like(shown)
    for refits in range(1, MOST_REFITS + 1):
        if not (strange := _around_strange_steps(log, labels, shown, int(ADDED * size))).any():
            break
        wider = log.spread(int((1 - refits * ADDED) * size)) | added | strange
        found, tried = fit_of(wider)
        if not _has_new_state(log, labels, found, wider, strange):
            break
        fit, trials, shown, added = found, tried, wider, added | strange
        labels = Labels.of(fit.encoder, log.observations)
    if n_far := _beyond_noise(labels.novelty):
        warn(
            f"{n_far:,} observations are far from all the states that samples of this large log "
            "showed, and may be those of rare states that are missing; `unseen` flags them",
            stacklevel=3,
        )
    # Steps that were chosen for what happens in them would mislead the checks.
    if added.any() and (unshown := log.is_independent & ~shown).any():
        shown = log.spread(size, unshown)
    return _of_whole(fit, labels), log.of_steps(shown), trials


def _beyond_noise(novelty: np.ndarray) -> int:
    """How many observations lie far out, where noise would thin and they grow denser instead."""
    counts = np.histogram(novelty, [*np.sqrt(2) ** np.arange(1, 20), np.inf])[0]
    rises = np.flatnonzero(counts[1:] >= 2 * counts[:-1] + FEW)
    return int(counts[rises[0] + 1 :].sum()) if len(rises) else 0


def _of_whole(fit: Fit, labels: Labels | None) -> Fit:
    """The fit, less what holds only of the sample's own episodes."""
    return replace(fit, labels=labels, episode_reliability=None, flows=None)


def _around_strange_steps(log: Log, labels: Labels, shown: np.ndarray, n_rows: int) -> np.ndarray:
    """Steps near observations that are unlike the sample's, or near outcomes that it lacks."""
    episodes, allowed = log.episodes, log.is_independent
    assert episodes is not None
    state, following = episodes.before_and_after(labels.states)
    outcome = (state + 1) * len(log.actions) + log.action
    for column in following - UNKNOWN, episodes.step_ends_episode:
        outcome = outcome * (column.max() + 1) + column
    if episodes.rewards is not None:
        outcome = outcome * ((level := reward_levels(episodes.rewards)).max() + 1) + level
    outcome = np.unique(outcome, return_inverse=True)[1]
    in_log, in_sample = np.bincount(outcome, allowed), np.bincount(outcome, shown)
    lacking = np.flatnonzero(allowed & ((in_sample < FEW) & (in_log >= in_sample + FEW))[outcome])
    lacking = lacking[sampling.in_turns(outcome[lacking])]

    # A few in a thousand ordinary observations are unseen too, but only just.
    novelty = np.fmax(*episodes.before_and_after(labels.novelty))
    novel = np.flatnonzero(allowed & (novelty > 1))
    novel = novel[np.argsort(-novelty[novel], kind="stable")]
    found = np.zeros_like(shown)
    for steps in novel, lacking:
        if np.count_nonzero(~shown[steps]) >= FEW:
            found |= sampling.around(episodes, steps, n_rows // 2)
    return found


def _has_new_state(log: Log, old: Labels, new: Fit, shown: np.ndarray, added: np.ndarray) -> bool:
    """Whether a state of the new fit stands for no old one, and lies mostly in the added steps."""
    assert log.episodes is not None
    numbered = replace(log.episodes, observations=np.arange(len(old.states)))
    rows, own = (sampling.of_steps(numbered, steps).observations for steps in (shown, added))
    is_added, size = np.isin(rows, own), new.encoder.n_states
    states = new.encoder.predict(streaming.view(log.observations, rows))
    overlap = tally((old.beliefs.shape[1], size), old.states[rows][~is_added], states[~is_added])
    is_new = np.bincount(states[is_added], minlength=size) > overlap.sum(axis=0)
    is_new[overlap.argmax(axis=1)[overlap.any(axis=1)]] = False
    return size >= len(overlap) and bool(is_new.any())
