"""Defences against corrupted episodes and against contexts that seize too much influence."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from decoders.abstraction.scoring import misclassification
from decoders.methods.counting.faint import is_convincing
from decoders.methods.counting.fitting import Fitter
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.partition import Partition, Walk
from decoders.methods.counting.posterior import Fit, soften
from decoders.methods.counting.reliability import assess
from decoders.methods.counting.restarts import DECISIVE
from decoders.methods.counting.steps import Steps

MAX_ROUNDS = 4
# A context may weigh this many times the median one.
INFLUENCE = 1.5
# Bounding influence is tried if it removes a share of the data in this range. Past it, heavy
# contexts are the nature of the data, as with words.
LEAST_BOUNDED, MOST_BOUNDED = 0.05, 0.75
# The joint search for states and sound episodes gets this many rounds for each step a context,
# since only ample data has a part that is enough alone. Its budget is in steps × states.
JOINT_ROUNDS, JOINT_WORK = 100, 2e7
# Shorter episodes say too little about themselves to guide a search.
JOINT_LENGTH = 15


class Defended(NamedTuple):
    """A fit that leans on sound data.

    Attributes:
        sound: The probability that each episode is sound.
        trusted: The count of each edge in the sound episodes, or None if that is all or none.
    """

    fit: Fit
    sound: np.ndarray
    trusted: np.ndarray | None = None


def with_bounded_influence(fitter: Fitter, fit: Fit) -> Fit:
    """Refit with heavy contexts scaled down, if the states found so far rest on those alone."""
    graph, labels = fit.partition.graph, fit.partition.labels
    scale = np.minimum(INFLUENCE * np.median(graph.degree) / np.maximum(graph.degree, 1), 1)
    if graph.degree @ (1 - scale) < LEAST_BOUNDED / 2 * graph.degree.sum():
        return fit
    scale = scale.astype(np.float32)
    weight = graph.leaving.weight * scale[fitter.counts.source] * scale[graph.leaving.neighbour]
    kept = 2 * weight.sum(dtype=float) / graph.degree.sum()
    if kept < 1 - MOST_BOUNDED:
        return fit
    bounded = Partition(graph.reweighted(weight), labels)
    is_typical = bounded.gain > 0.5 * kept * fit.partition.gain > 0
    if is_typical and (fitter.search.n_states is None or is_convincing(bounded)):
        return fit
    rival = fitter.fit(bounded.graph)
    is_better = rival.partition.gain > max(bounded.polished(4).gain, 0) + DECISIVE
    return rival if is_better and is_convincing(rival.partition) else fit


def with_sound_episodes(fitter: Fitter, fit: Fit, steps: Steps) -> Defended:
    """Judge the episodes by their transitions and then by their rewards, and refit."""
    fit, sound, _ = _judge_transitions(fitter, fit, steps)
    if fitter.weighs_rewards:
        sound = sound * assess(*steps.reward_lifts(fit, sound)).sound
    keep = sound >= 0.5
    if not 0 < steps.episodes.lengths @ keep < steps.episodes.n_steps:
        return Defended(fit, sound)
    if fitter.counts.outcomes is not None:
        fitter.use(replace(fitter.counts, outcomes=steps.outcomes_of(keep)))
        fit = fitter.fit(fit.partition.graph, fit.partition.labels, effort=0.3)
    return Defended(fit, sound, steps.edge_weights(keep).astype(np.int64))


def _judge_transitions(fitter: Fitter, fit: Fit, steps: Steps) -> Defended:
    """Infer the episodes' reliability and the states in turns."""
    graph = fit.partition.graph

    def weighted(episode_weight: np.ndarray) -> Graph:
        share = steps.edge_weights(episode_weight) / fitter.counts.count
        return graph.reweighted(graph.leaving.weight * share)

    def settle(fit: Fit, weights: np.ndarray) -> Defended:
        for _ in range(MAX_ROUNDS):
            moves = assess(*steps.transition_lifts(fit, weights))
            is_steady = np.abs(moves.weights - weights).max() < 0.1
            if is_steady or (not moves.distrusts_some and weights.min() == 1):
                break
            weights = moves.weights
            fit = fitter.fit(weighted(weights), fit.partition.labels, effort=0.3)
        return Defended(fit, moves.sound)

    weights = np.ones(steps.episodes.n_episodes)
    if found := _search_jointly(fitter, fit.partition, steps, weighted):
        weights, fit = found[0], soften(found[1], 0.3, fitter.rng)
    result = settle(fit, weights)

    # A decoy can be sharper than the truth. Then it is the larger body of data that we believe.
    doubted = result.sound < 0.5
    if steps.episodes.lengths @ doubted > steps.episodes.n_steps / 2:
        rival = fitter.fit(weighted(doubted.astype(float)), effort=0.3)
        labels, other = result.fit.partition.labels, rival.partition.labels
        if rival.partition.gain > DECISIVE and misclassification(labels, other) > 0.25:
            return settle(rival, doubted.astype(float))
    return result


def _search_jointly(
    fitter: Fitter, start: Partition, steps: Steps, weighted: Callable[[np.ndarray], Graph]
) -> tuple[np.ndarray, Partition] | None:
    """Where all episodes together show no clear states, look for some that do.

    This samples the labels and a set of sound episodes in turns, taking the others for pure noise.
    """
    episodes, rng = steps.episodes, fitter.rng
    n_states, n_actions = max(start.n_states, 2), start.graph.n_actions
    size = max(episodes.n_steps, episodes.n_episodes * n_states * n_actions) * n_states
    n_rounds = int(min(JOINT_ROUNDS * episodes.n_steps / len(start.labels), JOINT_WORK / size))
    is_long = episodes.n_steps >= JOINT_LENGTH * episodes.n_episodes and episodes.n_episodes > 2
    if n_rounds < 50 or not is_long or (start.n_states > 1 and is_convincing(start)):
        return None
    if start.n_states == 1 and (fitter.search.n_states or start.graph.n_contexts < 2):
        return None

    source, target = episodes.before_and_after(steps.codes)
    episode = np.repeat(np.arange(episodes.n_episodes), episodes.lengths)
    shape = episodes.n_episodes, n_states, n_actions, n_states
    labels = start.labels if start.n_states > 1 else np.arange(start.graph.n_contexts) % 2
    turns = np.tile(np.arange(len(labels)), 3)
    sound = np.ones(episodes.n_episodes)
    needed = max(start.gain, 0) + DECISIVE + episodes.n_episodes * math.log(2)
    for _ in range(n_rounds):
        walk = Walk(Partition(weighted(sound), labels))
        walk.lean_to_even_sizes()
        walk.sweep(turns, 1.0, rng)
        labels = walk.labels
        if (found := walk.partition()).gain > needed:
            return sound, found
        cells = np.ravel_multi_index((episode, labels[source], steps.action, labels[target]), shape)
        own = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
        others = np.tensordot(sound, own, 1) - sound[:, None, None, None] * own + 1
        arrivals = others.sum(axis=(1, 2), keepdims=True)
        lift = others / others.sum(axis=3, keepdims=True) * arrivals.sum(axis=3, keepdims=True)
        odds = (own * np.log(lift / arrivals)).sum(axis=(1, 2, 3))
        drawn = rng.random(len(odds)) < expit(odds)
        sound = drawn.astype(float) if drawn.any() else sound
    return None
