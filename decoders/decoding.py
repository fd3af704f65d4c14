"""`decode`, `assess` and `coarsen`: from any source to an abstraction."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any
from warnings import warn

import numpy as np

from decoders.abstraction.loading import load
from decoders.abstraction.result import Abstraction
from decoders.data.action_bins import binned, centres_of
from decoders.data.counts import Counts
from decoders.data.log import Log
from decoders.data.vectors import filled
from decoders.encoders.base import Encoder, StateMap
from decoders.encoders.grouped import grouped
from decoders.methods.fit import Fit
from decoders.methods.sampled import fitted_by_sample
from decoders.methods.table import Call, Method
from decoders.model.timescales import long_lived_groups
from decoders.sources import gather, stream
from decoders.support.checks import whole_number
from decoders.support.files import PathLike
from decoders.support.limits import check_n_states
from decoders.support.threads import one_thread
from decoders.verdict.result import Verdict
from decoders.verdict.separation import separation

if TYPE_CHECKING:
    from decoders.verdict.stability import Trials

MAX_HISTORY = 64


def decode(
    source: Any,
    n_states: int | None = None,
    *,
    method: str | Method = "auto",
    seed: int = 0,
    memory: bool = False,
    history: int = 1,
    action_bins: int | None = None,
    verdict: bool = True,
    robust: bool = True,
    effort: float | None = None,
    encoder: Callable[[Any], Any] | None = None,
    network: Any = None,
    device: str | None = None,
    kmedians: str = "numpy",
    **options: Any,
) -> Abstraction:
    """Find the hidden states behind the observations of a source.

    Vectors or images beyond 256 MB are never held. The method learns from a sample from all over
    the log, and the model counts every step.

    Args:
        source: `Episodes`, `Counts`, a Minari dataset or its id or path, a table or its path, or
            a list of these.
        n_states: The number of states, terminal ones included. None chooses it.
        method: A name in `METHODS`, a function `f(episodes, n_states, seed)` that returns a state
            map, or "module:function". "auto" counts observations that repeat, and learns a
            classifier for those that do not.
        seed: Fixes the result on any number of cores, except for methods that use PyTorch.
        memory: Whether states may depend on the whole past. The `n_states` of single observations
            are split as far as that helps. Ask for the states with `filter`, `smooth` or `tracker`.
        history: As `memory`, but a state depends on only so many of the latest observations, with
            the actions between them.
        action_bins: Into how many even bins to cut each coordinate of continuous actions.
        verdict: Whether to test the answer. A method that returns a bare state map is then called
            twice: first without the held-out episodes, and then with them.
        robust: Whether counting guards against corrupted episodes and overbearing contexts.
        effort: How long counting searches for faint states, as a multiple of the usual work.
        encoder: A function from a batch of observations to one row of features for each, such
            as a pretrained network. The classifier then learns from the features.
        network, device: For neural methods, a `torch.nn.Module` to train, and where to train it.
        kmedians: For the published method, "numpy" or "pyclustering".
        options: How to read the source, as for `decoders.read`, and a Dask `scheduler`.
    """
    seed = whole_number("the seed", seed, least=0)
    history = whole_number("history", history, most=MAX_HISTORY)
    if not isinstance(memory, bool | np.bool_):
        raise ValueError(f"memory must be True or False, not {memory!r}; history= takes a length")
    if memory and history > 1:
        raise ValueError("give memory=True for the whole past, or history for a window, not both")
    remembers = memory or history > 1
    if n_states is not None:
        check_n_states(n_states)
        n_states = int(n_states)
    requested = {"effort": effort, "encoder": encoder, "network": network, "device": device}
    call = Call.of(method, n_states, seed, requested, {"robust": robust, "kmedians": kmedians})

    takes_counts = call.takes_counts and not remembers and action_bins is None
    log = _log_of(source, options, takes_counts)
    if action_bins is not None and log.episodes is not None:
        log, action_bins = (
            Log(binned(log.episodes, centres_of(log.episodes, action_bins))),
            int(action_bins),
        )
    if count := np.count_nonzero(~log.is_original):
        warn(
            f"{count:,} of the {len(log.originals):,} episodes are exact copies of others, more "
            "than chance explains; they count in the model, but not as evidence for states",
            stacklevel=2,
        )
    with one_thread():
        trials: Trials | None
        fitter = partial(_fitted, call, is_tried=verdict)
        if log.is_large and not (call.takes_counts and log.repeats):
            fit, sample, trials = fitted_by_sample(log, fitter, may_refit=call.is_complete)
        else:
            fit, trials = fitter(log.without_copies)
            fit, sample = fit.with_copies(log), log
        if remembers:
            from decoders.methods.memory.decoder import with_memory

            sample = log.held  # the past shows in more steps than single observations do
            fit = with_memory(fit, sample.independent, None if memory else history, seed)
        found = fit.abstraction(log, call.name)
        judged = _verdict(found, fit, sample, trials) if verdict else None
    claim = _claimed_error(found, judged)
    return replace(found, verdict=judged, expected_error=claim, action_bins=action_bins)


def assess(source: Any, state_map: StateMap | PathLike, **options: Any) -> Abstraction:
    """The abstraction of a state map that is already fitted: its model, and a verdict.

    The verdict says that the map may have seen the held-out steps, so give data that is new to it
    where you can.

    Args:
        source, options: As for `decode`.
        state_map: Anything with `predict`, an `Abstraction`, or the path of a saved one.
    """
    if isinstance(state_map, str | os.PathLike):
        state_map = load(state_map)
    ours = state_map if isinstance(state_map, Abstraction) else None
    log, lag = _log_for(ours, source, options), ours.verdict.lag if ours and ours.verdict else 1
    with one_thread():
        found = _assessed(
            Fit.of(state_map, log), log, ours.method if ours else type(state_map).__name__, lag
        )
    assert found.verdict is not None
    verdict = replace(found.verdict, may_have_seen=True)
    return replace(found, verdict=verdict, action_bins=ours.action_bins if ours else None)


def coarsen(
    source: Any, abstraction: Abstraction | PathLike, n_states: int | None = None, **options: Any
) -> Abstraction:
    """An abstraction of a few long-lived groups of another's states.

    Args:
        source, options: The data, as for `decode`.
        abstraction: The fine states, or the path where they are saved.
        n_states: The number of groups. None cuts at the largest gap in the `timescales`.

    Returns:
        The groups, with a model of single steps, and a verdict. It asks whether they outlast all
        that happens within them, and whether anything else predicts at their own timescale.
    """
    fine = load(abstraction) if isinstance(abstraction, str | os.PathLike) else abstraction
    if not isinstance(fine, Abstraction) or fine.has_memory:
        raise ValueError("coarsen takes an Abstraction without memory, from decode or assess")
    if n_states is not None:
        n_states = whole_number("the number of coarse states", n_states, most=fine.n_states)
    log = _log_for(fine, source, options)
    with one_thread():
        fit = Fit.of(fine, log)
        shares, *cut = long_lived_groups(fit.abstraction(log, fine.method).latent_model, n_states)
        lag, findings = separation(*cut) if shares.shape[1] > 1 else (1, ())
        encoder, reliability = grouped(fine.encoder, shares), fit.episode_reliability
        fit = Fit(encoder, episode_reliability=reliability, findings=findings)
        return replace(_assessed(fit, log, fine.method, lag), action_bins=fine.action_bins)


def _claimed_error(found: Abstraction, verdict: Verdict | None) -> float | None:
    """The method's own doubt, or more where one of its states may stand for several."""
    if (claim := found.expected_error) is None:
        return None
    # Finding no second state does not show that there is none, so that claims a blind guess.
    if found.n_states == 1:
        return 0.5
    for finding in verdict.findings if verdict else ():
        if finding.check == "missing states":
            steps = found.pair_counts.sum(axis=1)
            # The states named are at least two each, and n equal parts would tell log n nats more.
            halved = steps[list(finding.states)].sum() / steps.sum() / 2
            claim = max(claim, float(halved), 1 - math.exp(-finding.size))
    return claim


def _log_of(source: Any, options: dict[str, Any], takes_counts: bool) -> Log:
    if takes_counts:
        data = gather(source, **options)
    elif isinstance(source, Counts):
        raise ValueError("these settings need episodes, and counts are not enough")
    else:
        data = stream(source, **options)
    if not (log := Log(data if isinstance(data, Counts) else filled(data))).n_steps:
        raise ValueError("no transitions: every episode has fewer than two observations")
    return log


def _log_for(known: Abstraction | None, source: Any, options: dict[str, Any]) -> Log:
    """The log of a source, with the actions of an abstraction that has bins or memory."""
    if known is None or not (known.has_memory or known.action_bins):
        return _log_of(source, options, takes_counts=True)
    episodes = _log_of(source, options, takes_counts=False).episodes
    assert episodes is not None
    if known.action_bins:
        return Log(binned(episodes, known.actions))
    if episodes.actions is None and known.n_actions > 1:
        raise ValueError("these states move by actions, and the source has none")
    return Log(
        episodes if episodes.actions is None else replace(episodes, action_values=known.actions)
    )


def _fitted(call: Call, log: Log, is_tried: bool) -> tuple[Fit, "Trials"]:
    """The method's fit of a log without copies, and the trials that its verdict needs."""
    from decoders.verdict.stability import Trials  # SciPy is slow to import

    def refit(part: Log, later: int) -> Encoder:
        return replace(call, seed=call.seed + later)(part).encoder.memoryless

    trials, overlaps = Trials(log), log.independent is not log
    if overlaps and call.is_complete and call.n_states is None:
        call = replace(call, n_states=call(log.independent).encoder.n_states)
    if is_tried and (overlaps or not call.is_complete):
        trials.hold_out(refit)
    fit = call(log)
    # Without actions any slow part of a measurement can pass for the state, and no check can tell.
    is_free = len(log.actions) == 1 and log.is_sparse and fit.encoder.n_states > 1
    if is_tried and is_free and call.is_complete:
        trials.halve(refit)
    return fit, trials


def _assessed(fit: Fit, log: Log, method: str, lag: int) -> Abstraction:
    from decoders.verdict.judging import judge  # SciPy is slow to import

    found = fit.abstraction(log, method)
    if (episodes := log.episodes) is None or (lag := min(lag, episodes.lengths.max() // 2)) < 2:
        return replace(found, verdict=_verdict(found, fit, log))
    trusted = fit.trusted(log).episodes
    assert trusted is not None
    chain = replace(trusted, actions=None, action_values=None, propensities=None)
    single, slow = (Log(stream(chain, lag=each)).independent.held for each in (1, int(lag)))
    model = Fit(fit.encoder).abstraction(single, method).latent_model
    verdict = judge(single, fit.encoder, model, known=fit.findings, lagged=slow)
    return replace(
        found,
        verdict=replace(verdict, lag=int(lag), episodes_left_out=len(found.distrusted_episodes)),
    )


def _verdict(found: Abstraction, fit: Fit, log: Log, trials: "Trials | None" = None) -> Verdict:
    from decoders.verdict.judging import judge  # SciPy is slow to import
    from decoders.verdict.steps import Memory

    encoder, memory = found.encoder.memoryless, None
    if found.has_memory:
        memory = Memory(found.n_states, replace(found, action_bins=None).filter)
    verdict = judge(
        fit.trusted(log).independent.held,
        encoder,
        found.latent_model,
        memory=memory,
        known=fit.findings,
        is_posterior=fit.flows is not None,
        disagreement=trials.disagreement(encoder) if trials else None,
        held_out=None if memory or not trials else trials.held_out(encoder),
    )
    if verdict.outcome in ("no structure", "too little data") and len(found.distrusted_episodes):
        # The episodes that seem unusual may be those of another hidden state.
        findings = judge(log.independent.held, encoder, found.latent_model).findings
        if {"history", "structure"} == {finding.check for finding in findings}:
            verdict = replace(verdict, findings=findings)
    return replace(verdict, episodes_left_out=len(found.distrusted_episodes))
