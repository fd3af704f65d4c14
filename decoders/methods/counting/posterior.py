"""From the best labelling to probabilities, with as much work as its doubt calls for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from decoders.abstraction.scoring import misclassification
from decoders.methods.counting import sampling
from decoders.methods.counting.partition import Partition, Walk
from decoders.methods.counting.propagation import Propagation
from decoders.methods.counting.restarts import DECISIVE, best_restart

# Expected error rates. Below the first, labels are taken as known. Above the second, the best
# labelling is a poor guide, and may be fitted to noise.
SURE, UNSURE = 0.001, 0.04
# A chain this small finds its way between solutions without restarts.
SMALL = 300
# With this many contexts a state the model is as good as known, and need not be integrated out.
WELL_LEARNED = 300
# Budgets, in edges × states summed over sweeps, and in edges × states² for propagation.
LOCAL_WORK, FREE_WORK, RESTART_WORK, PROPAGATION_WORK = 2e7, 2e7, 2e7, 2e9
# Propagation can find this many nats of evidence in noise.
BY_CHANCE = 4.0
# Propagation costs S² an edge and fits S² parameters, so it suits few states with many contexts.
MOST_PROPAGATED, CONTEXTS_A_STATE = 12, 50
MAX_SWEEPS, MAX_RESTARTS = 2_000, 64


@dataclass(frozen=True, eq=False)
class Fit:
    """A labelling, each context's posterior (n, S), and the expected counts (S, A, S).

    `is_propagated` says that propagation found far more evidence for the states than chance gives.
    """

    partition: Partition
    proba: np.ndarray
    flows: np.ndarray
    is_propagated: bool = False

    @property
    def is_beyond_chance(self) -> bool:
        return self.is_propagated or self.partition.gain > DECISIVE

    @cached_property
    def doubt(self) -> float:
        """The mean probability that a context is not in its most probable state."""
        return doubt(self.proba)

    def expected_error(self, rng: np.random.Generator) -> float:
        """`doubt`, less what the best matching of names wins back when few contexts are guessed."""
        if self.doubt < UNSURE or self.proba.size > 100_000:
            return self.doubt
        guess, cumulative = self.proba.argmax(axis=1), self.proba.cumsum(axis=1)[:, :-1]
        worlds = ((rng.random((len(guess), 1)) > cumulative).sum(axis=1) for _ in range(50))
        return float(np.mean([misclassification(world, guess) for world in worlds]))


def doubt(proba: np.ndarray) -> float:
    likeliest = proba[np.arange(len(proba)), proba.argmax(axis=1)]
    return max(1 - float(likeliest.mean(dtype=float)), 0.0)


def soften(partition: Partition, effort: float, rng: np.random.Generator) -> Fit:
    """The posterior around a labelling. `effort`, up to 1, scales the work spent on doubt."""
    graph, n_states = partition.graph, partition.n_states
    if n_states == len(np.unique(partition.blocks.kinds)):  # nothing is left to choose
        proba = np.eye(n_states, dtype=np.float32)[partition.labels]
        return Fit(partition, proba, partition.blocks.flows)

    proba, unsettled = sampling.conditional(Walk(partition))
    # A labelling that puts nearly all contexts in one state has no doubts either.
    if (level := doubt(proba)) < UNSURE and partition.gain > 0:
        work = n_states * graph.n_edges * len(unsettled) / graph.n_contexts
        n_sweeps = int(effort * min(LOCAL_WORK / (work + 1), 20 + 5_000 * level))
        if level > SURE and n_sweeps >= 10:
            proba[unsettled] = sampling.sample_locally(partition, unsettled, n_sweeps, rng)
        return Fit(partition, proba, partition.blocks.flows)

    return _resolve_doubt(Fit(partition, proba, partition.blocks.flows), effort, rng)


def _resolve_doubt(fit: Fit, effort: float, rng: np.random.Generator) -> Fit:
    partition, graph, n_states = fit.partition, fit.partition.graph, fit.partition.n_states
    # Labels that do not pay for themselves may be frozen noise, which only a long chain melts.
    work = FREE_WORK * (1 if partition.gain > 0 else 4)
    n_sweeps = int(effort * min(work / (n_states * graph.n_edges), MAX_SWEEPS))
    is_large, suits = graph.n_contexts > SMALL, suits_propagation(partition)
    if is_large and can_propagate(partition) and (suits or n_sweeps < 20 * effort):
        run = propagate(partition, effort, rng)
        partition = with_labels(partition, run.beliefs)
        proba = sampling.hedged(run.beliefs, partition, expit(BY_CHANCE - run.evidence))
        fit = Fit(partition, proba, run.flows, is_propagated=suits and run.evidence > DECISIVE)
        if graph.n_contexts > WELL_LEARNED * n_states:
            return fit
    if n_sweeps < 20:
        return fit

    proba, flows = sampling.sample_freely(partition, n_sweeps, rng)
    if is_large and not fit.is_beyond_chance:
        proba = sampling.confirmed(proba, partition, n_sweeps, rng)
    return Fit(with_labels(partition, proba), proba, flows, fit.is_propagated)


def likeliest(partition: Partition) -> Fit:
    """The labels that predict the data best, with no prior on the sizes of the states.

    This is for data that is not a block MDP, where there are no true states to be right about.
    """
    walk = Walk(partition)
    walk.lean_to_even_sizes(1e12)
    walk.polish(20, walk.restless())
    proba = sampling.conditional(walk)[0]
    return Fit(walk.partition(), proba, walk.blocks().flows)


def suits_propagation(partition: Partition) -> bool:
    return partition.n_states <= min(MOST_PROPAGATED, partition.graph.n_contexts / CONTEXTS_A_STATE)


def can_propagate(partition: Partition) -> bool:
    return partition.graph.n_edges * partition.n_states**2 < PROPAGATION_WORK / 5


def propagate(partition: Partition, effort: float, rng: np.random.Generator) -> Propagation:
    """Propagate from a labelling, and from random models too if that finds no clear structure."""
    graph, blocks = partition.graph, partition.blocks
    work = graph.n_edges * partition.n_states**2
    # Labels that are worth a nat a context need only be softened, which takes few sweeps.
    wanted = 4 + 8 * effort if partition.gain > graph.n_contexts else 25 + 50 * effort
    max_sweeps = int(min(PROPAGATION_WORK / work, wanted))
    beliefs = sampling.conditional(Walk(partition))[0]
    run = Propagation(graph, beliefs, blocks.flows, blocks.kinds).converge(max_sweeps)
    n_restarts = int(effort * min(RESTART_WORK / work, 8 + graph.n_contexts / 100, MAX_RESTARTS))
    if run.evidence < DECISIVE and n_restarts:
        rival = best_restart(graph, blocks.kinds, n_restarts, rng).converge(max_sweeps)
        return run if run.evidence > max(rival.evidence, BY_CHANCE) else rival
    return run


def with_labels(partition: Partition, proba: np.ndarray) -> Partition:
    """The most probable labels, with every state of the partition kept in use."""
    labels = proba.argmax(axis=1)
    for state in range(proba.shape[1]):
        sizes = np.bincount(labels, minlength=proba.shape[1])
        if sizes[state] == 0:
            is_free = (sizes[labels] > 1) & (partition.graph.kinds == partition.blocks.kinds[state])
            labels[np.where(is_free, proba[:, state], -1).argmax()] = state
    return Partition(partition.graph, labels)
