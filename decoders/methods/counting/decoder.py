"""The default decoder from end to end: counts in, an abstraction with its verdict out."""

from dataclasses import replace

import numpy as np

from decoders.abstraction.estimation import abstraction_of_counts
from decoders.abstraction.result import Abstraction
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.methods.counting import defences, holdout
from decoders.methods.counting.fitting import Fitter
from decoders.methods.counting.partition import MAX_SWEEPS, Partition, Walk
from decoders.methods.counting.posterior import Posterior, doubt, infer
from decoders.methods.counting.side_information import visit_counts
from decoders.methods.counting.steps import Steps


def decode_counts(
    counts: Counts,
    episodes: Episodes | None,
    n_states: int | None,
    robust: bool,
    rng: np.random.Generator,
    *,
    effort: float = 1.0,
) -> Abstraction:
    """Decode counts. With the `episodes` behind them, a robust decoder also judges each episode.

    `effort` scales the work that the search may spend without finding anything.
    """
    if not 0 < effort < np.inf:
        raise ValueError(f"the effort must be a positive number, got {effort!r}")
    fitter, (for_verdict,) = Fitter.of(counts, n_states, effort, rng), rng.spawn(1)
    graph, folds = fitter.graph(), holdout.draw_folds(counts.count, for_verdict)
    # The first fold is fitted from scratch, so the real fit can carry on from it.
    labels, first_scores = holdout.fit_without(folds[0], fitter, graph)
    found = plain = fitter.fit(graph, labels)

    sound = trusted = None
    if robust:
        found = defences.with_bounded_influence(fitter, found)
    if robust and episodes is not None:
        fitter, found, sound, trusted = defences.with_sound_episodes(
            fitter, found, Steps(episodes, counts)
        )
    if trusted is not None:  # the verdict and the model are about the sound episodes
        folds = holdout.draw_folds(trusted, for_verdict)
    verdict = holdout.judge(
        replace(fitter, n_states=found.partition.n_states, rng=for_verdict),
        found.partition,
        folds,
        first_scores if found is plain and trusted is None else None,
    )

    evidence = found.state_evidence
    if n_states or max(evidence.values()) >= 0:  # terminal observations may rule out one state
        evidence = evidence | {1: 0.0}
    if verdict.outcome == "table is better":
        everything = replace(graph, covariates=found.partition.graph.covariates)
        found = most_predictive(Partition(everything, found.partition.labels))
    else:
        found = with_visit_counts(found, counts, rng)
    flows = found.flows
    if trusted is not None:
        flows = Partition(graph.reweighted(trusted), found.partition.labels).blocks.flows
    return abstraction_of_counts(
        fitter.counts,
        using_every_state(found),
        flows,
        method="auto",
        expected_error=found.expected_error(rng),
        verdict=verdict,
        state_evidence=dict(sorted(evidence.items())),
        episode_reliability=sound,
    )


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
    if doubt(found.proba) < 0.003 or not partition.is_beyond_chance:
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
