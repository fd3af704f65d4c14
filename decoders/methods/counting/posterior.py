"""From the best labelling to probabilities, with as much work as its doubt calls for."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, logsumexp

from decoders.methods.counting.partition import Partition, Walk
from decoders.methods.counting.propagation import CONVERGENCE_SWEEPS, can_propagate
from decoders.support.scoring import misclassification

# Above this expected error, the best labelling is a poor guide, and may be fitted to noise.
DOUBTFUL = 0.04
# Among this few contexts, a chain finds its own way between solutions.
SMALL = 300
# With this many contexts a state, the model is as good as known and need not be integrated out.
WELL_LEARNED = 300
# A chain's budget in edges × states summed over its sweeps, and the bounds on those.
GIBBS_WORK, FEWEST_SWEEPS, MOST_SWEEPS = 2e7, 20, 2_000
# The prior odds that data in which states were asked for has none.
ODDS_OF_NOISE = 0.1


@dataclass(frozen=True, eq=False)
class Posterior:
    """The labelling found, and how sure it is.

    Attributes:
        beliefs, flows: Each context's posterior (n, S) and the expected counts (S, A, S), given
            that the states exist.
        log_odds_of_noise: That they do not.
    """

    partition: Partition
    beliefs: np.ndarray
    flows: np.ndarray
    log_odds_of_noise: float = -np.inf
    state_evidence: dict[int, float] = field(default_factory=dict)

    @cached_property
    def proba(self) -> np.ndarray:
        """The beliefs, mixed with the chance of no states at all. The likeliest ones stay so."""
        if not (chance := np.float32(min(expit(self.log_odds_of_noise), 0.99))):
            return self.beliefs
        allowed = self.partition.graph.kinds[:, None] == self.partition.blocks.kinds
        guess = (allowed / allowed.sum(axis=1, keepdims=True)).astype(np.float32)
        return self.beliefs + chance * (guess - self.beliefs)

    def expected_error(self, rng: np.random.Generator) -> float:
        """`doubt`, less what the best matching of names wins back when few contexts are guessed."""
        if (level := doubt(self.proba)) < DOUBTFUL or self.proba.size > 100_000:
            return level
        guess, cumulative = self.proba.argmax(axis=1), self.proba.cumsum(axis=1)[:, :-1]
        worlds = ((rng.random((len(guess), 1)) > cumulative).sum(axis=1) for _ in range(50))
        return float(np.mean([misclassification(world, guess) for world in worlds]))


def doubt(proba: np.ndarray) -> float:
    """The mean probability that a context is not in its most probable state."""
    likeliest = np.take_along_axis(proba, proba.argmax(axis=1)[:, None], 1)
    return max(1 - float(likeliest.mean(dtype=float)), 0.0)


def infer(partition: Partition, effort: float, rng: np.random.Generator) -> Posterior:
    """The posterior around a labelling. `effort`, up to 1, scales the work spent on doubt."""
    graph, n_states, blocks = partition.graph, partition.n_states, partition.blocks
    if n_states == len(np.unique(blocks.kinds)):  # nothing is left to choose
        return Posterior(
            partition, np.eye(n_states, dtype=np.float32)[partition.labels], blocks.flows
        )
    proba, affordable = (
        partition.conditional(),
        GIBBS_WORK / (n_states * max(graph.n_edges, len(partition.labels))),
    )

    # A labelling that puts nearly all contexts in one state has no doubts either.
    if (level := doubt(proba)) < DOUBTFUL and partition.gain > 0:
        contexts, walk = partition.unsettled(), Walk(partition)
        n_sweeps = int(
            effort * min(affordable * len(proba) / (len(contexts) + 1), 20 + 5_000 * level)
        )
        if level > 0.001 and n_sweeps >= 10:  # the settled contexts hold the states in place
            walk.sweep(np.tile(contexts, n_sweeps), rng)
            proba[contexts] = walk.proba[contexts] / n_sweeps
        return Posterior(partition, proba, blocks.flows)

    n_sweeps = int(effort * min(2 * affordable, MOST_SWEEPS))
    is_modelled = graph.n_contexts > WELL_LEARNED * n_states and can_propagate(graph, n_states)
    is_worth_it = graph.n_contexts <= SMALL or (partition.is_beyond_chance and not is_modelled)
    if is_worth_it and n_sweeps >= FEWEST_SWEEPS:
        sampled = sample(partition, n_sweeps, rng)
        sampled.partition.propagation = partition.propagation
        return sampled

    if partition.propagation and partition.is_beyond_chance:
        partition = Partition.believed(
            partition.propagation.converge(int(effort * CONVERGENCE_SWEEPS))
        )
    elif partition.is_beyond_chance and can_propagate(graph, n_states):
        partition = partition.propagated(round(2 + 4 * effort))  # good labels need only be softened
    run = partition.propagation
    proba, flows = (run.beliefs, run.flows) if run else (proba, blocks.flows)
    return Posterior(partition, proba, flows, -partition.evidence)


def sample(start: Partition, n_sweeps: int, rng: np.random.Generator) -> Posterior:
    """The posterior by Gibbs sampling, where states may dissolve and trade names."""
    walk, n_batches = even_walk(start), min(n_sweeps // 4, 100)
    turns = np.tile(np.arange(len(start.labels)), n_sweeps // n_batches)
    batches, blocks = [], []
    for batch in range(n_batches):
        walk.proba = np.zeros_like(walk.proba)
        walk.sweep(turns, rng)
        if batch >= n_batches // 10:
            batches.append(walk.proba / (n_sweeps // n_batches))
            blocks.append(walk.blocks())
    orders = align(batches)
    proba = np.mean([batch[:, order] for batch, order in zip(batches, orders, strict=True)], axis=0)
    flows = [part.flows[order][..., order] for part, order in zip(blocks, orders, strict=True)]

    # The mean of P(data | one state) / P(data | labels) is the Bayes factor for no structure.
    log_ratios = start.blocks.pooled.likelihood - np.array([part.likelihood for part in blocks])
    log_odds = logsumexp(log_ratios) + np.log(ODDS_OF_NOISE / len(log_ratios))
    likeliest = Partition.likeliest(start.graph, proba, start.blocks.kinds)
    return Posterior(likeliest, proba, np.mean(flows, axis=0), float(log_odds))


def even_walk(start: Partition) -> Walk:
    """A walk in which states do not wither away where the data say little."""
    return Walk(start, min(25, len(start.labels) / (2 * start.n_states)))


def align(batches: list[np.ndarray]) -> list[np.ndarray]:
    """For each (n, S) array, the order of its states that agrees best with the other arrays."""
    total = batches[0].copy()
    for _ in range(3):
        total, orders = total / 2, []
        for batch in batches:
            orders.append(linear_sum_assignment(total.T @ batch, maximize=True)[1])
            total += batch[:, orders[-1]]
    return orders
