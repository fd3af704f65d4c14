"""Where the search starts, and the proposers of other labellings.

A proposer takes the best partition so far and the round. It yields partitions with any number of
states, or none if it does not apply.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.random import Generator

from decoders.methods.counting import factors, spectral
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.merges import has_spare_state, merge_path
from decoders.methods.counting.partition import LARGE, Partition, Walk
from decoders.methods.counting.propagation import (
    CONVERGENCE_SWEEPS,
    from_random_model,
    suits_propagation,
)
from decoders.methods.counting.splits import split
from decoders.support.limits import MAX_BELIEFS, MAX_MODEL_SIZE, MAX_STATES

Proposals = Iterator[Partition]

# When it chooses the number of states, the search starts from this many.
FIRST_GUESS = 8
SHALLOW_DEPTH, KRYLOV_DEPTH = 1, 6
# The budget is this many visits to an edge for each context, counting contexts within these
# bounds. So sparse data gets the most sweeps, and it is there that the spectrum misses most.
VISITS, BUDGETED_CONTEXTS = 5_000, (2_000, 20_000)
# The cost of starting a sweep, in edges.
OVERHEAD = 5_000
# Costs, in sweeps over the edges.
FACTOR_SWEEPS, GIBBS_SWEEPS = 120, 100
MAX_CHAINS = 5
# Fewer weak states than this are left to belief propagation.
MANY_STATES = 4


@dataclass
class Round:
    """What the proposers of one round share.

    Attributes:
        record: Takes a number of states and the evidence met with for it.
        sweeps: The budget that is left.
    """

    n_states: int | None
    effort: float
    rng: Generator
    record: Callable[[int, float], None]
    sweeps: float

    def spend(self, sweeps: float) -> bool:
        """Take so many sweeps, if they are left."""
        is_left = sweeps <= self.sweeps
        self.sweeps -= sweeps * is_left
        return is_left


def budget(graph: Graph, effort: float) -> float:
    """The sweeps over the edges that a round may spend."""
    visits = effort * VISITS * np.clip(graph.n_contexts, *BUDGETED_CONTEXTS)
    return visits / (graph.n_edges + OVERHEAD)


def most_states(graph: Graph) -> int:
    """The most states that may be chosen, so that their splits still fit the limits."""
    fitting = min(MAX_BELIEFS / graph.n_contexts, (MAX_MODEL_SIZE / graph.n_actions) ** 0.5)
    return max(int(min(MAX_STATES, fitting / 2)), int(graph.kinds.max()) + 1)


def spectral_start(graph: Graph, n_states: int | None, rng: Generator) -> Partition:
    """k-means on the leading eigenvectors. A large graph first tries a rough spectrum."""
    n_states = n_states or min(FIRST_GUESS + int(graph.kinds.max()), most_states(graph))
    if n_states == 1 or not graph.n_edges:  # a bandit's states are found by splitting
        return Partition(graph, graph.kinds)
    if graph.n_edges > LARGE:
        embedding = spectral.embed(graph, n_states - 1, SHALLOW_DEPTH, rng)
        rough = spectral.clustered(graph, embedding, n_states, rng).moved_at_once()
        if not rough.is_weak:
            return rough
    embedding = spectral.embed(graph, n_states - 1, KRYLOV_DEPTH, rng)
    return spectral.clustered(graph, embedding, n_states, rng)


def contexts_apart(graph: Graph) -> Partition | None:
    """A state for each context, if they are few and their transitions repeat."""
    if graph.n_contexts > most_states(graph) or graph.arrivals.sum() <= 2 * graph.n_edges:
        return None
    is_pooled = (graph.kinds > 0) & graph.pure_outcomes
    return Partition(graph, np.where(is_pooled, 0, np.arange(graph.n_contexts)))


def merge_from_contexts(best: Partition, turn: Round) -> Proposals:
    """Start from the contexts themselves, where few of them are alike."""
    if not turn.n_states and (apart := contexts_apart(best.graph)) and apart.gain > best.evidence:
        yield apart


def split_by_profile(best: Partition, turn: Round) -> Proposals:
    """Split states whose contexts differ in their neighbours' states or in their covariates."""
    if (finer := split(best, turn.rng, _splittable(best, turn.n_states))) is not best:
        yield finer


def split_by_spectrum(best: Partition, turn: Round) -> Proposals:
    """Split every state by what the states leave unexplained in the graph.

    States that differ only in how they lead to each other, as persistent ones do, have one profile.
    """
    if not best.graph.n_edges:
        return
    if turn.n_states and best.graph.n_edges > LARGE and not has_spare_state(best):
        return
    leaves = spectral.bisect(best, turn.rng) & _splittable(best, turn.n_states)[best.labels]
    finer = Partition(best.graph, 2 * best.labels + leaves)
    if best.graph.n_edges <= LARGE:  # states that lead to each other must come to split alike
        finer = finer.polished()
    for _, blocks in islice(merge_path(finer), finer.n_states - best.n_states):
        if blocks.evidence > best.blocks.evidence:
            yield finer
            return
        turn.record(len(blocks.sizes), blocks.gain)


def add_weak_state(best: Partition, turn: Round) -> Proposals:
    """One more state, which may pay for no single labelling and yet for the sum over all."""
    is_open = (
        not turn.n_states and best.is_weak and suits_propagation(best.graph, best.n_states + 1)
    )
    if is_open and turn.spend(CONVERGENCE_SWEEPS):
        finer = split(best, turn.rng, _splittable(best, None), at_least=1, at_most=1)
        yield finer.polished().propagated()


def sample_from_factors(best: Partition, turn: Round) -> Proposals:
    """Start many weak states from a few learned factors, and let them drift under the posterior.

    The best labelling freezes around noise before such states can form, and samples do not.
    """
    graph = best.graph
    wanted = turn.n_states or min(2 * FIRST_GUESS, graph.n_contexts // 10, most_states(graph))
    is_dense = graph.n_edges >= 5 * graph.n_contexts  # or else the factors are far from Gaussian
    if wanted < MANY_STATES or not is_dense:
        return
    is_unsure = best.is_weak if best.n_states >= MANY_STATES else best.gain <= 0
    if not (is_unsure or has_spare_state(best)):
        return
    if not turn.spend(FACTOR_SWEEPS * factors.sweep_cost(graph) + GIBBS_SWEEPS):
        return
    embedding = factors.embed(graph, wanted - 1, FACTOR_SWEEPS, turn.rng)
    walk = Walk(spectral.clustered(graph, embedding, wanted, turn.rng))
    for _ in range(MAX_CHAINS):
        walk.sweep(np.tile(np.arange(graph.n_contexts), GIBBS_SWEEPS), turn.rng)
        yield walk.partition()
        if not turn.spend(GIBBS_SWEEPS):
            return


def restart(best: Partition, turn: Round) -> Proposals:
    """Belief propagation from random models, for as long as nothing has been found."""
    kinds = best.blocks.kinds if turn.n_states else np.append(best.blocks.kinds, np.int16(0))
    if not best.is_beyond_chance and suits_propagation(best.graph, len(kinds)):
        # Agreement with the truth starts near 1/√n and grows geometrically.
        n_sweeps = round(3.5 * math.log(best.graph.n_contexts))
        # Sampling finds the given states of a small problem later, but cannot add any.
        n_restarts = best.graph.n_contexts / 100 + (0 if turn.n_states else 10)
        for _ in range(math.ceil(turn.effort * n_restarts)):
            if not turn.spend((n_sweeps + 10) * len(kinds) / 2):
                return
            yield Partition.believed(
                from_random_model(best.graph, kinds, n_sweeps, turn.rng).converge(10)
            )


def _splittable(partition: Partition, n_states: int | None) -> np.ndarray:
    """Terminal states of one outcome are split only to make up a given number of states."""
    return (partition.blocks.kinds == 0) | bool(n_states or not partition.graph.pure_outcomes)
