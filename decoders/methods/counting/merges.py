"""Merge states, the most alike first."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import gammaln

from decoders.methods.counting.partition import PSEUDO_MEMBERS, Blocks, Partition, emission_cost
from decoders.support.compiled import kernel

# Up to this many states, all costs are computed anew after each merge. Past it, only the costs
# of the merged state are: the others change little.
FRESH_COSTS = 24


def merge_path(
    partition: Partition, fewest: int, terminal_first: bool
) -> Iterator[tuple[np.ndarray, Blocks]]:
    """Yield the new name of each state and the counts, before and after each merge.

    With `terminal_first`, terminal states of one outcome merge before any states that differ.
    """
    blocks, names = partition.blocks, np.arange(partition.n_states)
    pseudo, costs, stale = blocks.pseudo_flow, np.empty((0, 0)), np.arange(partition.n_states)
    yield names, blocks
    while (n_states := len(blocks.sizes)) > fewest:
        if n_states <= FRESH_COSTS or not costs.size:
            costs, stale = np.empty((n_states, n_states)), np.arange(n_states)
        costs[stale] = merge_costs(blocks, stale, pseudo)
        costs[:, stale] = costs[stale].T
        is_free = terminal_first & (blocks.kinds > 0) & np.isfinite(costs)
        order = np.where(is_free & (costs > 0), -1 / (2 + np.abs(costs)), costs)
        if not np.isfinite(order.min()):
            return
        kept, gone = sorted(np.unravel_index(order.argmin(), order.shape))
        renamed = np.arange(n_states) - (np.arange(n_states) > gone)
        renamed[gone] = kept
        names, blocks = renamed[names], merged(blocks, int(kept), int(gone))
        costs, stale = np.delete(np.delete(costs, gone, 0), gone, 1), np.array([kept])
        yield names, blocks


def merged(blocks: Blocks, kept: int, gone: int) -> Blocks:
    """The counts after state `gone` joins the earlier state `kept`."""

    def fold(table: np.ndarray, axis: int = 0) -> np.ndarray:
        folded = np.delete(table, gone, axis)
        np.moveaxis(folded, axis, 0)[kept] += table.take(gone, axis)
        return folded

    flows, kinds = fold(fold(blocks.flows), 2), np.delete(blocks.kinds, gone)
    return Blocks(flows, fold(blocks.answers), fold(blocks.sizes), kinds, blocks.traits)


def merge_costs(blocks: Blocks, states: np.ndarray, pseudo: float) -> np.ndarray:
    """The evidence lost by merging each of `states` with each state, as (len(states), S)."""

    def pooling_gain(term: Callable[[np.ndarray], np.ndarray], table: np.ndarray) -> np.ndarray:
        apart = term(table)
        together = np.array([term(table[state] + table) for state in states])
        return together - apart[states, None] - apart

    mass = pseudo * len(blocks.sizes)
    gain = _cell_gains(blocks.flows, states, pseudo)
    gain -= pooling_gain(
        lambda rows: (gammaln(rows + mass) - gammaln(mass)).sum(axis=1), blocks.flows.sum(axis=2)
    )
    gain -= pooling_gain(emission_cost, blocks.flows.sum(axis=(0, 1)))
    gain += pooling_gain(blocks.traits.log_evidence, blocks.answers)
    gain += pooling_gain(lambda sizes: gammaln(sizes + PSEUDO_MEMBERS), blocks.sizes)
    gain[blocks.kinds[states, None] != blocks.kinds] = -np.inf
    gain[np.arange(len(states)), states] = -np.inf
    return -gain


@kernel
def _cell_gains(flows: np.ndarray, states: np.ndarray, pseudo: float) -> np.ndarray:
    """The change in Σ ln Γ(flows + pseudo) from pooling the rows and the columns of two states."""
    n_states, n_actions, _ = flows.shape
    gains = np.zeros((len(states), n_states))
    for row, one in enumerate(states):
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
    return gains


@kernel
def _pooled(one: float, other: float, pseudo: float) -> float:
    if one == 0 or other == 0:
        return 0.0
    apart = math.lgamma(one + pseudo) + math.lgamma(other + pseudo)
    return math.lgamma(one + other + pseudo) + math.lgamma(pseudo) - apart
