"""Reduce many cells to one, step by step, and keep the evidence for each number on the way.

Geometry proposes and the dynamics decide. The closest two groups merge unless their profiles
differ. A group on the border between states holds some of each, so it differs from all of them
without being a state: it is dissolved if its profile is a blend of theirs. A large group that
stands apart is never dissolved, since a real state can happen to behave like a blend.
"""

from dataclasses import dataclass

import numpy as np

from decoders.methods.rich.cells import Cells
from decoders.methods.rich.profiles import Profiles
from decoders.support.kmeans import squared_distances

DISSOLVED = -1
# Ambiguous patterns of bits touch nothing, but are this much rarer than the states they blend.
MINOR = 0.35


@dataclass(frozen=True, eq=False)
class MergePath:
    """For each number of groups, its log-evidence against one, and the group of each cell."""

    profiles: Profiles
    evidence: dict[int, float]
    groups: dict[int, np.ndarray]

    @classmethod
    def of(cls, cells: Cells, profiles: Profiles) -> "MergePath":
        merger, total = _Merger(cells, profiles), 0.0
        evidence, groups = {}, {}
        for count in range(len(cells.centres), 0, -1):
            evidence[count], groups[count] = total, merger.group.copy()
            if count > 1:
                total += merger.step()
        # Every transition is in two profiles, that of its start and that of its end.
        return cls(profiles, {n: (evidence[n] - total) / 2 for n in sorted(evidence)}, groups)

    @property
    def best(self) -> int:
        return max(self.evidence, key=lambda count: self.evidence[count] - 1e-6 * count)

    def membership(self, count: int) -> np.ndarray:
        """The share of each cell that belongs to each of `count` groups."""
        group, counts = self.groups[count], self.profiles.counts
        shares = (group[:, None] == np.unique(group[group != DISSOLVED])).astype(float)
        if (loose := group == DISSOLVED).any():
            allowed = np.ones((loose.sum(), count))
            shares[loose] = self.profiles.as_mixtures(counts[loose], shares.T @ counts, allowed)[0]
        return shares


class _Merger:
    """Groups of cells, each known by the number of one of its cells."""

    def __init__(self, cells: Cells, profiles: Profiles) -> None:
        count = len(cells.centres)
        self.profiles, self.counts = profiles, profiles.counts.copy()
        self.evidence = profiles.evidence(self.counts)
        self.centres, self.touching = cells.centres.copy(), cells.touching.copy()
        self.sizes = np.bincount(cells.labels, minlength=count) + 1e-9
        self.group, self.alive = np.arange(count), np.ones(count, bool)
        self.gain = np.full((count, count), np.nan)  # of merging a pair, found when first needed
        self.cost = np.array([self._ward_costs(k) for k in range(count)])  # inf once refused
        self.may_dissolve = True

    def step(self) -> float:
        """Remove one group, and return the gain in evidence."""
        while np.isfinite(self.cost.flat[at := self.cost.argmin()]):
            first, second = divmod(int(at), len(self.cost))
            if self._weigh(first, second) >= 0:
                return self._merge(first, second)
            self.cost[first, second] = self.cost[second, first] = np.inf
        if self.may_dissolve and (gain := self._dissolve()) > 0:
            return gain
        self.may_dissolve = False
        return self._merge(*divmod(int(np.nanargmax(self.gain)), len(self.gain)))

    def _ward_costs(self, group: int) -> np.ndarray:
        distances = squared_distances(self.centres, self.centres[[group]])[:, 0]
        costs = np.where(self.alive, distances / (1 / self.sizes + 1 / self.sizes[group]), np.inf)
        costs[group] = np.inf
        return costs

    def _weigh(self, first: int, second: int) -> float:
        together = self.profiles.evidence(self.counts[first] + self.counts[second])
        gain = float(together - self.evidence[first] - self.evidence[second])
        self.gain[first, second] = self.gain[second, first] = gain
        return gain

    def _merge(self, kept: int, other: int) -> float:
        gain, pair = float(self.gain[kept, other]), [kept, other]
        self.centres[kept] = np.average(self.centres[pair], axis=0, weights=self.sizes[pair])
        self.sizes[kept] += self.sizes[other]
        self.counts[kept] += self.counts[other]
        self.evidence[kept] += self.evidence[other] + gain
        self.touching[kept] = self.touching[:, kept] = self.touching[pair].any(axis=0)
        self._remove(other, into=kept)
        self.cost[kept] = self.cost[:, kept] = self._ward_costs(kept)
        self.gain[kept] = self.gain[:, kept] = np.nan
        return gain

    def _dissolve(self) -> float:
        """Dissolve the group that is best explained by the others, if that is a gain."""
        alive = np.flatnonzero(self.alive)
        if len(alive) < 3:
            return 0.0
        others, counts, sizes = alive[:, None] != alive, self.counts[alive], self.sizes[alive]
        shares, gains = self.profiles.as_mixtures(counts, counts, others)
        bordering = (self.touching[np.ix_(alive, alive)] & others).any(axis=1)
        gains = np.where(
            bordering | (sizes < MINOR * shares @ sizes), gains - self.evidence[alive], 0
        )
        if gains.max() > 0:
            chosen = alive[gains.argmax()]
            self.touching |= np.outer(self.touching[chosen], self.touching[chosen])
            self._remove(chosen, into=DISSOLVED)
        return float(gains.max())

    def _remove(self, group: int, into: int) -> None:
        self.group[self.group == group] = into
        self.alive[group] = False
        self.cost[group] = self.cost[:, group] = np.inf
        self.gain[group] = self.gain[:, group] = np.nan
