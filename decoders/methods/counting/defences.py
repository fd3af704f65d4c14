"""Defences against corrupted episodes and against contexts that seize too much influence."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from decoders.methods.counting import factors, spectral
from decoders.methods.counting.fitting import Fitter
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.merges import has_spare_state, merge_path
from decoders.methods.counting.objective import affinity
from decoders.methods.counting.partition import Partition
from decoders.methods.counting.posterior import SMALL, Posterior, even_walk
from decoders.methods.counting.proposers import FACTOR_SWEEPS, FIRST_GUESS
from decoders.methods.counting.reliability import assess
from decoders.methods.counting.steps import Steps
from decoders.model.evidence import DECISIVE
from decoders.support.scoring import misclassification

MAX_ROUNDS = 4
# Refits start from good labels, and get this share of the work.
REFIT_EFFORT = 0.3
# A context may weigh this many times the median one.
INFLUENCE = 1.5
# Bounding influence is tried if it removes a share of the data in this range. Past it, heavy
# contexts are the nature of the data, as with words.
LEAST_BOUNDED, MOST_BOUNDED = 0.05, 0.75
# The joint search for states and sound episodes gets this many rounds for each step a context,
# since only ample data has a part that is enough alone. Its budget is in steps × states.
JOINT_ROUNDS, JOINT_WORK = 100, 2e7
# It looks at its progress after so many rounds. Among many contexts it succeeds soon or never.
STAGE, LARGE_ROUNDS = 10, 60
# Unless it is told their number, it tries a state for so many contexts.
JOINT_MEMBERS = 100
# Shorter episodes say too little about themselves to guide a search.
JOINT_LENGTH = 15


def is_convincing(partition: Partition) -> bool:
    return partition.is_beyond_chance and not has_spare_state(partition)


def with_bounded_influence(fitter: Fitter, found: Posterior) -> Posterior:
    """Refit with heavy contexts scaled down, if the states found so far rest on those alone."""
    graph, labels = found.partition.graph, found.partition.labels
    median = np.median(graph.degree)
    by_chance = max(INFLUENCE * median, median + 3 * np.sqrt(2 * median))
    if np.maximum(graph.degree - by_chance, 0).sum() < LEAST_BOUNDED / 2 * graph.degree.sum():
        return found
    scale = np.minimum(INFLUENCE * median / np.maximum(graph.degree, 1), 1)
    scale = scale.astype(np.float32)
    weight = graph.leaving.weight * scale[graph.leaving.owner] * scale[graph.leaving.neighbour]
    kept = 2 * weight.sum(dtype=float) / graph.degree.sum()
    if kept < 1 - MOST_BOUNDED:
        return found
    bounded = Partition(graph.reweighted(weight), labels)
    is_typical = _information(bounded) > 0.85 * _information(found.partition) > 0
    if is_typical and is_convincing(bounded if fitter.n_states else found.partition):
        return found
    rival = fitter.fit(bounded.graph)
    before = max(blocks.gain for _, blocks in merge_path(bounded.polished()))
    is_better = rival.partition.gain > before + DECISIVE
    return rival if is_better and is_convincing(rival.partition) else found


def _information(partition: Partition) -> float:
    """What a state and an action say about the next state, in nats a transition."""
    flows = partition.blocks.flows + 1e-9
    return float((flows * np.log(affinity(flows))).sum() / flows.sum())


def with_sound_episodes(
    fitter: Fitter, found: Posterior, steps: Steps
) -> tuple[Fitter, Posterior, np.ndarray]:
    """Judge the episodes by their transitions and then by their rewards, and refit.

    This also gives the probability that each episode is sound.
    """
    found, sound = _judge_transitions(fitter, found, steps)
    if fitter.rewards:
        sound = sound * assess(steps.reward_lifts(found, sound)).sound
    keep = sound >= 0.5
    if not 0 < steps.episodes.lengths @ keep < steps.episodes.n_steps:
        return fitter, found, sound
    if fitter.counts.outcomes:
        counts = replace(fitter.counts, outcomes=steps.outcomes_of(keep))
        fitter = Fitter.of(counts, fitter.n_states, fitter.effort, fitter.rng)
        graph = replace(found.partition.graph, covariates=fitter.covariates)
        found = fitter.fit(graph, found.partition.labels, REFIT_EFFORT)
    return fitter, found, sound


def _judge_transitions(
    fitter: Fitter, found: Posterior, steps: Steps
) -> tuple[Posterior, np.ndarray]:
    """Infer the episodes' reliability and the states in turns."""
    graph = found.partition.graph

    def weighted(episode_weight: np.ndarray) -> Graph:
        share = steps.edge_weights(episode_weight) / fitter.counts.count
        return graph.reweighted(graph.leaving.weight * share)

    def settle(found: Posterior, weights: np.ndarray) -> tuple[Posterior, np.ndarray]:
        for _ in range(MAX_ROUNDS):
            moves = assess(steps.transition_lifts(found, weights))
            is_steady = np.abs(moves.weights - weights).max() < 0.1
            if is_steady or (moves.sound.min() >= 0.5 and weights.min() == 1):
                break
            weights = moves.weights
            found = fitter.fit(weighted(weights), found.partition.labels, REFIT_EFFORT)
        return found, moves.sound

    weights = np.ones(steps.episodes.n_episodes)
    if jointly := _search_jointly(fitter, found.partition, steps, weighted):
        weights, labels = jointly
        found = fitter.fit(weighted(weights), labels, REFIT_EFFORT)
    found, sound = settle(found, weights)

    # A decoy can be sharper than the truth. Then it is the larger body of data that we believe.
    doubted = (sound < 0.5).astype(float)
    if steps.episodes.lengths @ doubted > steps.episodes.n_steps / 2:
        rival = fitter.fit(weighted(doubted), share=REFIT_EFFORT)
        difference = misclassification(found.partition.labels, rival.partition.labels)
        if rival.partition.gain > DECISIVE and difference > 0.25:
            return settle(rival, doubted)
    return found, sound


def _search_jointly(
    fitter: Fitter, start: Partition, steps: Steps, weighted: Callable[[np.ndarray], Graph]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Where all episodes together show no states, look for up to half of them that do.

    This samples the labels and a set of sound episodes in turns, taking the others for pure noise.
    It starts from learned factors, which pick up fainter traces of states than labels can.
    """
    graph, episodes, rng = start.graph, steps.episodes, fitter.rng
    n_states = fitter.n_states or int(np.clip(graph.n_contexts // JOINT_MEMBERS, 2, FIRST_GUESS))
    n_rows = max(episodes.n_episodes * n_states, graph.n_contexts) * graph.n_actions
    size = max(episodes.n_steps, n_rows) * n_states
    n_rounds = min(JOINT_ROUNDS * (episodes.n_steps / graph.n_contexts - 8), JOINT_WORK / size)
    n_rounds = min(n_rounds, LARGE_ROUNDS) if graph.n_contexts > SMALL else n_rounds
    n_rounds = int(n_rounds * fitter.effort)
    is_long = episodes.n_steps >= JOINT_LENGTH * episodes.n_episodes and episodes.n_episodes > 2
    if n_rounds < STAGE or not is_long or start.is_beyond_chance:
        return None
    if not 1 < n_states <= graph.n_contexts:
        return None

    embedding = factors.embed(graph, n_states - 1, FACTOR_SWEEPS // 2, rng)
    labels = spectral.clustered(graph, embedding, n_states, rng).labels
    turns, sound = np.tile(np.arange(len(labels)), 2), np.ones(episodes.n_episodes)
    needed = max(start.gain, 0) + DECISIVE + episodes.n_episodes * math.log(2)
    for done in range(1, n_rounds + 1):
        walk = even_walk(Partition(weighted(sound), labels))
        walk.sweep(turns, rng)
        labels = walk.labels
        if done % STAGE == 0 and (best := walk.partition().polished()).gain > needed:
            return sound, best.labels
        odds = steps.log_odds(labels, sound)
        # Labels flatter the episodes that they were drawn for, so that all of those seem sound.
        drawn = rng.random(len(odds)) < expit(odds - max(np.median(odds), 0))
        sound = drawn.astype(float) if drawn.any() else sound
    return None
