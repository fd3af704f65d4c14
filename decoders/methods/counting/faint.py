"""Find states that hard labels miss.

With few transitions a context, the best labelling freezes around noise before the real states can
form. Soft labels keep moving, and a faint pattern grows in them until the search can take over.
With many states even those fit noise, so they start from a few learned factors.
"""

import math
from itertools import islice

import numpy as np

from decoders.methods.counting import factors, sampling
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.merges import merge_path
from decoders.methods.counting.partition import Partition, Walk
from decoders.methods.counting.posterior import (
    BY_CHANCE,
    UNSURE,
    can_propagate,
    doubt,
    propagate,
    suits_propagation,
    with_labels,
)
from decoders.methods.counting.propagation import Propagation
from decoders.methods.counting.restarts import DECISIVE
from decoders.methods.counting.search import Search

# A thaw is this many sweeps of propagation and of sampling. Its budget is in edges × states.
PROPAGATION_SWEEPS, SAMPLING_SWEEPS, THAW_WORK = 40, 100, 1e7
MAX_THAWS = 6
DEEP_KRYLOV = 12
# From this many states on, factors are a better start than the spectrum, given enough sweeps.
FACTORED_STATES, FEWEST_SWEEPS, MOST_SWEEPS, FACTOR_WORK = 4, 20, 120, 2e8
GUESSES = (10, 20)


def find_faint_states(search: Search, best: Partition, effort: float) -> Partition:
    """A better labelling than `best`, if there are signs that it misses states."""
    if search.n_states:
        return best if is_convincing(best) else _thaw_given(search, best, effort)
    if best.n_states == 1 or not is_convincing(best):
        best = _thaw_unknown(search, best, effort)
    return _add_single_states(search, best, effort)


def _patient_start(search: Search, graph: Graph, guess: int | None = None) -> Partition:
    n_sweeps = min(int(FACTOR_WORK / factors.sweep_work(graph)), MOST_SWEEPS)
    if (guess or search.n_states or 0) < FACTORED_STATES or n_sweeps < FEWEST_SWEEPS:
        return search.start(graph, guess, DEEP_KRYLOV)
    return search.cluster(graph, guess, lambda k: factors.embed(graph, k, n_sweeps, search.rng))


def _thaw_given(search: Search, best: Partition, effort: float) -> Partition:
    fluid = _patient_start(search, best.graph)
    n_thaws = _n_thaws(fluid, effort)
    for _ in range(n_thaws or 1):  # a graph too large to thaw still gains from the deeper start
        fluid = thaw(fluid, search.rng) if n_thaws else fluid
        best = max(best, search.improve(fluid), key=lambda partition: partition.evidence)
        if is_convincing(best):
            return best
    if fluid.n_states != best.n_states:
        return best
    if best.gain < DECISIVE:
        return fluid
    is_better = can_propagate(best) and _soft(fluid, search) > _soft(best, search) + BY_CHANCE
    return fluid if is_better else best


def _thaw_unknown(search: Search, best: Partition, effort: float) -> Partition:
    for guess in GUESSES:
        if not best.n_states < guess <= best.graph.n_contexts / 10:
            continue
        fluid = _patient_start(search, best.graph, guess)
        for _ in range(_n_thaws(fluid, effort / 2)):
            fluid = thaw(fluid, search.rng)
            best = max(best, search.improve(fluid), key=lambda partition: partition.evidence)
            if best.n_states > 1 and is_convincing(best):
                return best
    return best


def _add_single_states(search: Search, best: Partition, effort: float) -> Partition:
    """Add states that do not pay for one labelling, but do when all labellings are summed."""
    while best.n_states < search.most_states(best.graph) and _n_thaws(best, effort) > 1:
        finer = search.finer(best, at_least=best.n_states == 1)
        if finer is best or not can_propagate(finer):
            break
        run = propagate(finer, effort, search.rng)
        if run.evidence < _soft(best, search) + BY_CHANCE:
            break
        best = with_labels(finer, run.beliefs)
    return best


def thaw(partition: Partition, rng: np.random.Generator) -> Partition:
    """Let a labelling drift under its posterior."""
    graph, blocks = partition.graph, partition.blocks
    if suits_propagation(partition):
        beliefs = sampling.conditional(Walk(partition))[0]
        run = Propagation(graph, beliefs, blocks.flows, blocks.kinds).converge(PROPAGATION_SWEEPS)
        return with_labels(partition, run.beliefs)
    walk = Walk(partition)
    walk.sweep(np.tile(np.arange(graph.n_contexts), SAMPLING_SWEEPS), 1.0, rng)
    return walk.partition()


def _n_thaws(partition: Partition, effort: float) -> int:
    affordable = THAW_WORK / (partition.graph.n_edges * partition.n_states)
    return math.ceil(effort * min(int(affordable), MAX_THAWS))


def is_convincing(partition: Partition) -> bool:
    """Whether the states beat any one merge, and beat one state by more than the doubt in them.

    Labels that are frozen around noise look confident enough, but never pay for their naming.
    """
    if partition.n_states == 1:
        return True
    merges = islice(merge_path(partition, 1, terminal_first=False), 1, 2)
    if any(blocks.evidence > partition.evidence for _, blocks in merges):
        return False
    gain = partition.gain / partition.graph.n_contexts
    return gain > 1 or (gain > 0 and doubt(sampling.conditional(Walk(partition))[0]) < 2 * UNSURE)


def _soft(partition: Partition, search: Search) -> float:
    """The evidence with the labels summed out."""
    return 0.0 if partition.n_states == 1 else propagate(partition, 0.0, search.rng).evidence
