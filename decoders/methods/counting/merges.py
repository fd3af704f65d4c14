"""Merge states, the most alike first."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from decoders.methods.counting.objective import PSEUDO_ARRIVALS, PSEUDO_MEMBERS, Blocks
from decoders.methods.counting.partition import Partition
from decoders.model.evidence import log_rising
from decoders.model.merging import merges
from decoders.support.compiled import lean_kernel

# Up to this many states, all costs are computed anew after each merge. Past it, only the costs
# of the merged state are: the others change little.
FRESH_COSTS = 10


def has_spare_state(partition: Partition) -> bool:
    """Whether the cheapest merge gains evidence."""
    merges = islice(merge_path(partition), 1, 2)
    return any(blocks.evidence > partition.blocks.evidence for _, blocks in merges)


def merge_path(partition: Partition) -> Iterator[tuple[np.ndarray, Blocks]]:
    """Yield the new name of each state and the counts, before and after each merge.

    Terminal states of one outcome merge before any states that differ.
    """
    blocks, names = partition.blocks, np.arange(partition.n_states)
    pseudo, alive = blocks.pseudo_flow, np.ones(partition.n_states, bool)

    def gains_of(states: np.ndarray) -> np.ndarray:
        costs = merge_costs(blocks, states, pseudo)
        is_free = partition.graph.pure_outcomes & (blocks.kinds > 0) & np.isfinite(costs)
        gains = np.full((len(states), len(alive)), -np.inf)
        gains[:, alive] = np.where(is_free & (costs > 0), 1 / (2 + np.abs(costs)), -costs)
        return gains

    def merge(kept: int, gone: int) -> np.ndarray:
        nonlocal blocks
        place = np.cumsum(alive) - 1
        blocks, alive[gone] = merged(blocks, place[kept], place[gone]), False
        if len(blocks.sizes) > FRESH_COSTS:
            return gains_of(place[[kept]])[0]
        gains = np.full((len(alive), len(alive)), -np.inf)
        gains[alive] = gains_of(np.arange(len(blocks.sizes)))
        return gains

    yield names, blocks
    for renamed, _ in merges(gains_of(names), merge):
        yield renamed, blocks


def merged(blocks: Blocks, kept: int, gone: int) -> Blocks:
    """The counts after state `gone` joins the earlier state `kept`."""
    flows, tallies, sizes = blocks.flows.copy(), blocks.tallies.copy(), blocks.sizes.copy()
    for table in flows, flows.T, tallies, sizes:
        table[kept] += table[gone]
    rest = np.arange(len(sizes)) != gone
    flows = flows[rest].compress(rest, axis=2)
    return Blocks(flows, tallies[rest], sizes[rest], blocks.kinds[rest], blocks.covariates)


def merge_costs(blocks: Blocks, states: np.ndarray, pseudo: float) -> np.ndarray:
    """The evidence lost by merging each of `states` with each state, as (len(states), S)."""
    pieces = [states[first : first + 32] for first in range(0, len(states), 32)]

    def pooling_gain(term: Callable[[np.ndarray], np.ndarray], table: np.ndarray) -> np.ndarray:
        apart = term(table)
        together = np.concatenate([term(table[some, None] + table) for some in pieces])
        return together - apart[states, None] - apart

    mass = pseudo * len(blocks.sizes)
    gain = np.zeros((len(states), len(blocks.sizes)))
    _cell_gains(blocks.flows, states, pseudo, gain)
    gain -= pooling_gain(lambda rows: log_rising(mass, rows).sum(axis=-1), blocks.flows.sum(axis=2))
    gain -= pooling_gain(partial(log_rising, PSEUDO_ARRIVALS), blocks.flows.sum(axis=(0, 1)))
    gain += pooling_gain(blocks.covariates.log_evidence, blocks.tallies)
    gain += pooling_gain(partial(log_rising, PSEUDO_MEMBERS), blocks.sizes)
    gain[blocks.kinds[states, None] != blocks.kinds] = -np.inf
    gain[np.arange(len(states)), states] = -np.inf
    return -gain


@lean_kernel
def _cell_gains(flows: np.ndarray, states: np.ndarray, pseudo: float, gains: np.ndarray) -> None:
    """Add the change in Σ ln Γ(flows + pseudo) from pooling two states' rows and columns."""
    n_states, n_actions, _ = flows.shape
    for row in range(len(states)):
        one = states[row]
        for a in range(n_actions):
            for third in range(n_states):
                leaving, entering = flows[one, a, third], flows[third, a, one]
                if third == one or leaving + entering == 0:
                    continue
                for other in range(n_states):
                    if other != third:
                        gains[row, other] += _pooled(leaving, flows[other, a, third], pseudo)
                        gains[row, other] += _pooled(entering, flows[third, a, other], pseudo)
            for other in range(n_states):
                inside = flows[one, a, one]
                for part in flows[one, a, other], flows[other, a, one], flows[other, a, other]:
                    gains[row, other] += _pooled(inside, part, pseudo)
                    inside += part


@lean_kernel
def _pooled(one: float, other: float, pseudo: float) -> float:
    if one == 0 or other == 0:
        return 0.0
    apart = math.lgamma(one + pseudo) + math.lgamma(other + pseudo)
    return math.lgamma(one + other + pseudo) + math.lgamma(pseudo) - apart
