"""Merge states to the coarsest partition that predicts as well."""

import numpy as np

from decoders.methods.memory.chain import NEGLIGIBLE, Chain
from decoders.model.evidence import log_rising
from decoders.model.merging import merged_while

STRENGTH = 1.0
CONCENTRATION = 0.3


def alike(counts: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Group the rows that the Dirichlet evidence takes for draws from the same distributions.

    Args:
        counts: (M, J), the cells of several distributions side by side.
        table: (J,), the distribution that each column belongs to.
    """
    is_used = counts.sum(axis=0) > NEGLIGIBLE
    counts, table = counts[:, is_used], np.unique(table[is_used], return_inverse=True)[1]
    totals = counts @ np.eye(table.max(initial=0) + 1)[table]
    prior = STRENGTH * counts.sum(axis=0) / totals.sum(axis=0)[table]
    # The last column counts members, for the Chinese restaurant's prior over partitions.
    prior = np.concatenate([prior, np.full(totals.shape[1], STRENGTH), [1e-9]])
    rows = np.hstack([counts, totals, np.ones((len(counts), 1))])
    signs = np.repeat([1, -1, 1], [len(table), totals.shape[1], 1])
    own = log_rising(prior, rows) @ signs

    def gains(row: int) -> np.ndarray:
        return log_rising(prior, rows + rows[row]) @ signs - own - own[row]

    def merge(kept: int, gone: int) -> np.ndarray:
        rows[kept] += rows[gone]
        own[kept] = log_rising(prior, rows[kept]) @ signs
        return gains(kept)

    least = np.log(CONCENTRATION * 1e9)
    return merged_while(np.array([gains(row) for row in range(len(rows))]), merge, least)


def coarsest(chain: Chain, most: float) -> Chain:
    """Keep states together while they emit and pay alike, and lead alike to the current groups.

    This refines the families as Moore's algorithm minimises an automaton. Merging one pair at a
    time would miss copies of a whole region, whose states each lead to their own copies.

    Args:
        most: A state counts as at most so many steps of each action. EM leaves differences between
            copies that predict alike, and ample counts would make those look real.
    """
    group, size = np.unique(chain.family, return_inverse=True)[1], chain.n_states
    n_actions, n_levels = chain.outcomes.shape[:2]
    own = np.vstack([chain.outcomes.reshape(-1, size), chain.emitted]).T
    own_table = np.minimum(np.arange(own.shape[1]) // n_levels, n_actions) + n_actions
    action, source, target = np.nonzero(chain.flows > NEGLIGIBLE)
    weight, seen = chain.flows[action, source, target], set()
    while True:
        n_groups, finer = group.max() + 1, np.zeros(size, int)
        width = n_actions * n_groups
        moves = np.bincount(
            source * width + action * n_groups + group[target], weight, size * width
        )
        counts = np.hstack([moves.reshape(size, width), own])
        counts *= (most * n_actions / (most * n_actions + chain.visits))[:, None]
        table = np.append(np.arange(width) // n_groups, own_table)
        for shared in np.flatnonzero(np.bincount(group) > 1):
            rows = np.flatnonzero(group == shared)
            # A group whose successors have not been split again stays as it is.
            key = rows[0], len(rows), np.count_nonzero(counts[rows].any(axis=0))
            if key not in seen:
                seen.add(key)
                finer[rows] = alike(counts[rows], table)
        if not finer.any():
            return chain.grouped(group)
        group = np.unique(group * size + finer, return_inverse=True)[1]


def pruned(chain: Chain, share: float) -> Chain:
    """Drop the states with under this share of the visits of their family's commonest."""
    largest = np.zeros(chain.family.max() + 1)
    np.maximum.at(largest, chain.family, chain.visits)
    return chain.taken(np.flatnonzero(chain.visits >= share * largest[chain.family]))
