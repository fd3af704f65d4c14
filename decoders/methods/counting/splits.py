"""Split states whose contexts fall into two groups by their neighbours' states and covariates."""

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import expit

from decoders.data.edge_list import Edges
from decoders.methods.counting.partition import Partition, distributions
from decoders.support.compiled import in_threads

# A state's split is learned from at most about this many of its contexts.
SAMPLE = 3_000
POWER_STEPS = 8
EM_STEPS = 8
CONTEXTS_AT_ONCE = 20_000


def split(
    partition: Partition,
    rng: np.random.Generator,
    eligible: np.ndarray,
    at_least: int = 0,
    at_most: int | None = None,
) -> Partition:
    """Split the `eligible` states where that gains more than chance, the most promising first."""
    labels, n_states = partition.labels, partition.n_states
    sizes = partition.blocks.sizes
    eligible = eligible & (sizes > 1)
    sample = np.flatnonzero(rng.random(len(labels)) < (eligible * SAMPLE / sizes)[labels])
    if not len(sample):
        return partition
    mixture = _Mixture(partition, sample)
    gain = np.where(eligible, mixture.fit(rng), -np.inf)
    n_splits = min(max(np.sum(gain > 0), at_least), at_most or n_states, eligible.sum())
    chosen = np.isin(np.arange(n_states), np.argsort(-gain)[:n_splits])
    if not chosen.any():
        return partition

    members = np.flatnonzero(chosen[labels])
    odds = np.full(len(labels), np.nan)
    odds[sample] = mixture.odds
    rest = members[np.isnan(odds[members])]
    if len(rest):
        pieces = [(piece,) for piece in np.array_split(rest, len(rest) // CONTEXTS_AT_ONCE + 1)]
        odds[rest] = np.concatenate(in_threads(mixture.log_odds, pieces, partition.graph.n_edges))
    odds = odds[members]
    leaves = odds > 0
    for state in np.flatnonzero(chosen):
        inside = np.flatnonzero(labels[members] == state)
        if leaves[inside].all() or not leaves[inside].any():  # the oddest one founds the new state
            odd_one = inside[np.abs(odds[inside]).argmin()]
            leaves[odd_one] = not leaves[odd_one]
    new_labels = labels.copy()
    new_labels[members[leaves]] += n_states
    return Partition(partition.graph, new_labels)


class _Mixture:
    """Two multinomial components within each state, fitted for all the states at once.

    A context's profile counts its edges by side, action and the neighbour's state, followed by its
    covariates. Each state has a block of columns to itself. They fall into groups whose totals are
    taken as given: the edges that leave by one action, those that enter, and each variable.
    """

    def __init__(self, partition: Partition, sample: np.ndarray) -> None:
        graph, n_states = partition.graph, partition.n_states
        self.partition, self.state = partition, partition.labels[sample]
        loops = 2 * graph.n_actions * n_states + np.arange(graph.n_actions)
        group = np.delete(distributions(graph, n_states), loops)
        self.width = len(group)
        groups = (group + (group[-1] + 1) * np.arange(n_states)[:, None]).ravel()
        # Only the columns that the sample fills take part.
        profiles = self._profiles(sample)
        profiles.sum_duplicates()
        self.columns = np.flatnonzero(np.bincount(profiles.indices))
        self.profiles, self.group = profiles[:, self.columns], groups[self.columns]
        self.transposed = self.profiles.T
        self.total = self.transposed @ np.ones(len(sample))
        self.pooled = self._distribution(self.total + 1e-9)

    def fit(self, rng: np.random.Generator) -> np.ndarray:
        """For each state, the log-likelihood that two components gain, less a bit over chance."""
        n_states = self.partition.n_states
        members = np.bincount(self.state, minlength=n_states)
        share = expit(2 * self._leading_direction(rng))
        for _ in range(EM_STEPS):
            second = self.transposed @ share
            first, second = (
                np.log(self._distribution(np.maximum(part, 0) + self.pooled) / self.pooled)
                for part in (self.total - second, second)
            )
            weight = (self._sum(share) + 0.5) / (members + 1)
            self.slope, self.intercept = second - first, np.log(weight / (1 - weight))
            self.odds = self.profiles @ self.slope + self.intercept[self.state]
            share = expit(self.odds)
        gain = self.profiles @ first + np.log1p(-weight)[self.state] + np.logaddexp(0, self.odds)
        parameters = np.bincount(self.columns // self.width, minlength=n_states)
        return self._sum(gain) - 1.5 * parameters

    def log_odds(self, contexts: np.ndarray) -> np.ndarray:
        slope = np.zeros(self.width * self.partition.n_states)
        slope[self.columns] = self.slope
        return self._profiles(contexts) @ slope + self.intercept[self.partition.labels[contexts]]

    def _leading_direction(self, rng: np.random.Generator) -> np.ndarray:
        """Power iteration on the Pearson residuals of the profiles, less each one's own noise."""
        profiles = self.profiles
        entries = profiles.data, self.group[profiles.indices], profiles.indptr
        given = csr_array(entries, copy=True)
        given.sum_duplicates()
        given_transposed = given.T
        volume = profiles.sum(axis=1) + 1
        scale = 1 / (self.total + 1)
        own_noise = profiles @ (scale * (1 - self.pooled))
        members = np.bincount(self.state, minlength=self.partition.n_states)
        direction = rng.standard_normal(len(volume))
        for _ in range(POWER_STEPS):
            expected = (given_transposed @ direction)[self.group] * self.pooled
            excess = (self.transposed @ direction - expected) * scale
            back = profiles @ excess - given @ np.bincount(self.group, self.pooled * excess)
            direction = (back - 0.5 * own_noise * direction) / volume
            spread = np.sqrt(self._sum(direction**2) / np.maximum(members, 1))
            direction /= spread[self.state] + 1e-30
        return direction

    def _profiles(self, contexts: np.ndarray) -> csr_array:
        graph, labels = self.partition.graph, self.partition.labels
        sides = [self._side(edges, contexts) for edges in (graph.leaving, graph.entering)]
        rows = hstack([*sides, graph.covariates.tallies[contexts]], format="csr", dtype=float)
        shift = np.repeat(labels[contexts].astype(np.int32) * self.width, np.diff(rows.indptr))
        shape = len(contexts), self.width * self.partition.n_states
        return csr_array((rows.data, rows.indices + shift, rows.indptr), shape=shape)

    def _side(self, edges: Edges, contexts: np.ndarray) -> csr_array:
        labels, n_states = self.partition.labels, self.partition.n_states
        offsets, action, neighbour, weight = edges.of(contexts)
        column = action.astype(np.int32) * n_states + labels[neighbour]
        shape = len(contexts), self.partition.graph.n_actions * n_states
        return csr_array((weight, column, offsets), shape=shape)

    def _distribution(self, counts: np.ndarray) -> np.ndarray:
        return counts / np.bincount(self.group, counts)[self.group]

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.state, values, self.partition.n_states)
