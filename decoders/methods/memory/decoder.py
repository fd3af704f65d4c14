"""Give the states of single observations a memory."""

from dataclasses import replace

import numpy as np

from decoders.data.log import Log
from decoders.encoders.base import Encoder
from decoders.encoders.clones import Clones, WindowFilter
from decoders.encoders.table import ContextTable
from decoders.methods.fit import Fit
from decoders.methods.memory.beliefs import with_doubts
from decoders.methods.memory.chain import NEGLIGIBLE, Scored, Sequences
from decoders.methods.memory.search import by_evidence, most_states, search, with_misreadings
from decoders.methods.memory.symbols import relabelled, symbols_of
from decoders.model.evidence import DECISIVE
from decoders.model.inference import dynamics_of, with_reward_chances
from decoders.model.latent_model import LatentModel
from decoders.model.tallies import Tallies
from decoders.verdict.cues import FEW_IDS
from decoders.verdict.result import Finding

MOST_STEPS = 1_000_000  # on which the states are sought
MOST_SEARCHES = 3
MISREAD = 0.01  # of new vectors, beyond what their classifier expects


def with_memory(fit: Fit, log: Log, window: int | None, seed: int) -> Fit:
    """The fit with its states split by what the past predicts, or as it is if that is nothing.

    Episodes that it distrusts count too, since a hidden state makes an episode look unusual.

    Args:
        fit, log: The states of single observations, and the episodes that count as evidence.
        window: How many observations the filter may look at, or None for the whole past.
    """
    rng, most = np.random.default_rng(seed), most_states(len(log.actions))
    text = f"The search for states with memory stopped past its limit of {most:,} states."
    remedy = "Give a smaller n_states for single observations, or log a smaller part of the world."
    stopped = (Finding("memory limit", most + 1, most, text, remedy),)
    if fit.encoder.n_states > most:
        return replace(fit, findings=stopped)

    log = log.sample(MOST_STEPS)
    # Observations that repeat are told apart by a table, whichever method gave their states.
    base = fit.encoder if log.is_sparse else Fit.of(fit.encoder, log).encoder
    encoder, source, starts = symbols_of(base, log, most, rng)
    for more in reversed(range(MOST_SEARCHES)):
        data = Sequences.of(log, encoder.predict(log.observations), encoder.n_states)
        found = max((search(data, start, source, rng) for start in starts), key=by_evidence)
        if not (more and (mended := relabelled(encoder, log, found))):
            break
        encoder = mended
    plain = data.of_partition(source)
    if not isinstance(base, ContextTable) or len(base.visits) > FEW_IDS:
        # Wrong labels make the past predictive too, which is no reason for more states.
        plain = with_misreadings(data, plain, rng)
    # Finer symbols get their frequencies for free, so they must gain by memory, or else gain much.
    finer = max(data.of_partition(start).evidence for start in starts)
    allowed = plain.evidence + DECISIVE * (len(source) - base.n_states)
    if found.evidence < np.clip(finer, plain.evidence, allowed) + DECISIVE:
        return fit
    findings = stopped if found.chain.n_states > most else ()
    found = found if findings else with_doubts(data, found)
    return replace(fit_of(encoder, log, found, window), method=fit.method, findings=findings)


def fit_of(symbols: Encoder, log: Log, found: Scored, window: int | None = None) -> Fit:
    """The fit of a chain that was `found` for a log of these `symbols`."""
    episodes, chain = log.episodes, found.chain
    assert episodes is not None
    emitted = chain.emitted * (chain.emitted > NEGLIGIBLE * chain.visits.clip(max=1))
    misread = np.where(emitted.any(axis=1), 0 if type(symbols) is ContextTable else MISREAD, 1)
    usual = np.outer(misread * (emitted.sum(axis=1) + 0.5), chain.visits / chain.visits.sum())
    encoder = Clones(symbols, emitted + usual)

    states, steps = found.states[episodes.is_logged], chain.outcomes.sum(axis=1).T
    tallies = Tallies.of_states(episodes, states, log.action, steps.shape)
    model = LatentModel.of(tallies._replace(flows=chain.flows.swapaxes(0, 1), steps=steps))
    model = with_reward_chances(model, episodes, states, log.action)
    if window is None:
        return Fit(encoder, model=model)
    transition, _, start, prior = dynamics_of(model)
    return Fit(WindowFilter(encoder, window, transition, start, prior), model=model)
