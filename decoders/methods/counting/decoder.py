"""The default decoder from end to end: counts in, a table of posteriors out."""

from dataclasses import replace

import numpy as np

from decoders.data.counts import Counts
from decoders.data.log import Log
from decoders.encoders.table import ContextTable
from decoders.methods.counting import defences
from decoders.methods.counting.fitting import Fitter
from decoders.methods.counting.partition import MAX_SWEEPS, Partition, Walk
from decoders.methods.counting.posterior import Posterior, doubt, infer
from decoders.methods.counting.proposers import contexts_apart
from decoders.methods.counting.side_information import visit_counts
from decoders.methods.counting.steps import Steps
from decoders.methods.fit import Fit
from decoders.verdict.judging import judge
from decoders.verdict.score import score_of

CLOSE = 0.9  # of the best evidence, with which a state for each context is worth a test
SURE = 0.003  # labels with less doubt than this are left as they are


def decode_counts(
    log: Log,
    n_states: int | None,
    robust: bool,
    rng: np.random.Generator,
    *,
    effort: float = 1.0,
) -> Fit:
    """Decode a log's counts. If it has episodes, a robust decoder also judges each episode.

    `effort` scales the work that the search may spend without finding anything.
    """
    if not 0 < effort < np.inf:
        raise ValueError(f"the effort must be a positive number, got {effort!r}")
    counts, fitter = log.counts, Fitter.of(log.counts, n_states, effort, rng)
    graph = fitter.graph()
    found, sound = fitter.fit(graph), None
    if robust and counts.n_moves:
        found = defences.with_bounded_influence(fitter, found)
        if log.episodes is not None:
            fitter, found, sound = defences.with_sound_episodes(fitter, found, Steps(log))
    evidence = found.state_evidence
    if n_states or max(evidence.values()) >= 0:  # terminal observations may rule out one state
        evidence = evidence | {1: 0.0}

    def fit_of(found: Posterior) -> Fit:
        table = ContextTable.of(counts, using_every_state(found))
        return Fit(table, None, dict(sorted(evidence.items())), sound, found.flows)

    apart = None if n_states else contexts_apart(found.partition.graph)
    if (
        apart
        and found.partition.n_states < apart.n_states
        and apart.gain > CLOSE * found.partition.gain > 0
    ):
        # Evidence merges contexts that were seldom seen. Held-out steps may know better.
        fit = fit_of(found)
        verdict = judge(fit.trusted(log), fit.encoder, fit.abstraction(log, "counts").latent_model)
        if verdict.outcome == "table is better" or "missing states" in [
            f.check for f in verdict.findings
        ]:
            proba = np.eye(apart.n_states, dtype=np.float32)[apart.labels]
            return replace(fit_of(Posterior(apart, proba, apart.blocks.flows)), expected_error=0.0)
    if doubt(found.proba) > SURE or found.partition.graph.leaving is not graph.leaving:
        fit = fit_of(found)
        if score_of(fit.trusted(log), fit.encoder, fit.flows).outcome == "table is better":
            everything = replace(graph, covariates=found.partition.graph.covariates)
            found = most_predictive(Partition(everything, found.partition.labels))
        else:
            found = with_visit_counts(found, counts, rng)
    return replace(fit_of(found), expected_error=found.expected_error(rng))


def most_predictive(partition: Partition) -> Posterior:
    """The labels that predict the data best, with no prior on the sizes of the states.

    This is for data that is not a block MDP, where there are no true states to be right about.
    """
    walk = Walk(partition, evening=1e9)
    for _ in range(2 * MAX_SWEEPS):
        walk.proba[:] = 0
        if walk.sweep(np.arange(len(walk.labels))) <= len(walk.labels) // 1_000:
            break
    return Posterior(walk.partition(), walk.proba, walk.blocks().flows)


def with_visit_counts(found: Posterior, counts: Counts, rng: np.random.Generator) -> Posterior:
    """Add how often each context was seen, if that clearly differs between the states.

    It comes last because frequent and rare contexts must not become states of their own.
    """
    partition, graph = found.partition, found.partition.graph
    if not partition.is_beyond_chance:
        return found
    visits = visit_counts(counts, partition.n_states)
    tallies = (visits.tallies.T @ found.proba).T.astype(float)
    if visits.log_evidence(tallies).sum() < visits.log_evidence(tallies.sum(axis=0)):
        return found
    graph = replace(graph, covariates=graph.covariates + visits)
    return infer(Partition(graph, partition.labels).polished().summed(), 1.0, rng)


def using_every_state(found: Posterior) -> np.ndarray:
    """The posterior, with a tie broken in favour of each state that is nowhere the likeliest."""
    proba, partition = found.proba, found.partition
    guess = proba.argmax(axis=1)
    if not np.bincount(guess, minlength=partition.n_states).all():
        labels = Partition.likeliest(partition.graph, proba, partition.blocks.kinds).labels
        moved = np.flatnonzero(labels != guess)
        both = proba[moved, guess[moved]] + proba[moved, labels[moved]]
        proba[moved, guess[moved]] = proba[moved, labels[moved]] = both / 2
        proba[moved, labels[moved]] = 1.001 * proba[moved].max(axis=1)
        proba[moved] /= proba[moved].sum(axis=1, keepdims=True)
    return proba
