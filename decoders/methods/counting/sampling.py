"""The posterior of each context's state, by Gibbs sampling with the model integrated out."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, logsumexp

from decoders.methods.counting.partition import Partition, Walk

# A context whose state leads by this many nats is as good as certain, and is not sampled.
SETTLED = 7.0
N_BATCHES = 100
# The prior odds that data in which states were asked for has none.
ODDS_OF_NOISE = 0.1


def conditional(walk: Walk) -> tuple[np.ndarray, np.ndarray]:
    """The (n, S) posterior of each context were all other labels right, and the unsettled ones."""
    scores = walk.scores()
    unsettled, flattered = walk.restless(scores, SETTLED), walk.restless(scores)
    scores -= scores[np.arange(len(scores)), walk.labels, None]
    np.exp(np.minimum(scores, 50, out=scores), out=scores)
    scores /= scores @ np.ones((scores.shape[1], 1), np.float32)
    walk.proba[flattered] = 0
    walk.sweep(flattered, 0.0)
    scores[flattered] = walk.proba[flattered]
    return scores, unsettled


def sample_locally(
    start: Partition, contexts: np.ndarray, n_sweeps: int, rng: np.random.Generator
) -> np.ndarray:
    """The posterior of a few unsettled contexts, while the rest hold the states in place."""
    walk = Walk(start)
    walk.sweep(np.tile(contexts, n_sweeps), 1.0, rng)
    return walk.proba[contexts] / n_sweeps


def sample_freely(
    start: Partition, n_sweeps: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior (n, S) and mean flows, where states may dissolve, re-form and trade names."""
    n_contexts = start.graph.n_contexts
    walk = Walk(start)
    walk.lean_to_even_sizes()
    n_batches = min(n_sweeps // 4, N_BATCHES)
    turns = np.tile(np.arange(n_contexts), n_sweeps // n_batches)
    batches, blocks = [], []
    for batch in range(n_batches):
        walk.proba = np.zeros_like(walk.proba)
        walk.sweep(turns, 1.0, rng)
        if batch >= n_batches // 10:
            batches.append(walk.proba / (n_sweeps // n_batches))
            blocks.append(walk.blocks())
    orders = align(batches)
    proba = np.mean([batch[:, order] for batch, order in zip(batches, orders, strict=True)], axis=0)
    flows = [part.flows[order][..., order] for part, order in zip(blocks, orders, strict=True)]

    # The mean of P(data | one state) / P(data | labels) is the Bayes factor for no structure.
    log_ratios = start.blocks.pooled().fit - np.array([part.fit for part in blocks])
    log_odds = logsumexp(log_ratios) + np.log(ODDS_OF_NOISE / len(log_ratios))
    return hedged(proba, start, expit(log_odds)), np.mean(flows, axis=0)


def confirmed(
    proba: np.ndarray, partition: Partition, n_sweeps: int, rng: np.random.Generator
) -> np.ndarray:
    """Believe a posterior only as far as a second chain, from shuffled labels, agrees with it.

    A chain that is stuck in noise is sure of itself. Two true samples of the posterior agree
    with each other as much as each does with the truth.
    """
    labels = partition.labels.copy()
    for kind in np.unique(partition.blocks.kinds):
        members = partition.graph.kinds == kind
        labels[members] = rng.permutation(labels[members])
    other, _ = sample_freely(Partition(partition.graph, labels), n_sweeps, rng)
    ours, theirs = proba - proba.mean(axis=0), other - other.mean(axis=0)
    overlap = ours.T @ theirs
    agreement = overlap[linear_sum_assignment(overlap, maximize=True)].sum()
    return hedged(proba, partition, 1 - agreement / (np.square(ours).sum() + 1e-9))


def hedged(proba: np.ndarray, partition: Partition, chance_of_noise: float) -> np.ndarray:
    """Mix in the chance that the states are not there at all. The likeliest ones stay so."""
    allowed = partition.graph.kinds[:, None] == partition.blocks.kinds
    guess = (allowed / allowed.sum(axis=1, keepdims=True)).astype(np.float32)
    return proba + np.float32(np.clip(chance_of_noise, 0, 0.99)) * (guess - proba)


def align(batches: list[np.ndarray]) -> list[np.ndarray]:
    """For each (n, S) array, the order of its states that agrees best with the other arrays."""
    total = batches[0].copy()
    for _ in range(3):
        total, orders = total / 2, []
        for batch in batches:
            orders.append(linear_sum_assignment(total.T @ batch, maximize=True)[1])
            total += batch[:, orders[-1]]
    return orders
