"""Reduce many cells to one, step by step, and keep the evidence for each number on the way.

Geometry proposes and the dynamics decide. The closest two groups merge unless their profiles
differ. A group on the border between states holds some of each, so it differs from all of them
without being a state: it is dissolved if its profile is a blend of theirs. A large group that
stands apart is never dissolved, since a real state can happen to behave like a blend.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from decoders.methods.vectors.cells import Cells, Ward
from decoders.methods.vectors.profiles import Profiles
from decoders.model.evidence import DECISIVE
from decoders.model.merging import merges

DISSOLVED = -1
# Ambiguous patterns of bits touch nothing, but are this much rarer than the states they blend.
MINOR = 0.35
MOST_BLENDS = 32  # tried at a time, the smallest first


@dataclass(frozen=True, eq=False)
class MergePath:
    """For each number of groups, its log-evidence against the fewest, and each cell's group."""

    profiles: Profiles
    evidence: dict[int, float]
    groups: dict[int, np.ndarray]

    @classmethod
    def of(cls, cells: Cells, profiles: Profiles, down_to: int = 1) -> "MergePath":
        """The path ends at `down_to` groups, or as far below as it takes to pass its peak."""
        merger, total, count = _Merger(cells, profiles), 0.0, len(cells.centres)
        evidence, groups = {count: total}, {count: merger.group.copy()}
        for gain in merger.steps():
            count, total = count - 1, total + gain
            evidence[count], groups[count] = total, merger.group.copy()
            if count <= down_to and total < max(evidence.values()) - 10 * DECISIVE:
                break
        copies = 1 + profiles.has_past  # a transition is in the profiles of its start and its end
        return cls(profiles, {n: (evidence[n] - total) / copies for n in sorted(evidence)}, groups)

    @property
    def best(self) -> int:
        return max(self.evidence, key=lambda count: self.evidence[count] - 1e-6 * count)

    def labels(self, count: int | None = None) -> np.ndarray:
        """The likeliest group of each cell, among `count` or else the best number."""
        return self.membership(count or self.best).argmax(axis=1)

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
        self.profiles, self.columns = profiles, profiles.columns()
        self.ward, self.touching = Ward(cells.centres, cells.sizes), cells.touching.copy()
        self.group, self.last_gain = np.arange(count), 0.0
        self.gain = np.full((count, count), -np.inf)  # in evidence, of merging a pair

    def steps(self) -> Iterator[float]:
        """Remove one group at a time, and give the gain in evidence."""
        ranks = np.array([self._ranks(group, np.arange(group)) for group in range(len(self.gain))])
        ranks = np.maximum(ranks, ranks.T)
        yield from (self.last_gain for _ in merges(ranks, self._merge, least=0))
        while (gain := self._dissolve()) > 0:
            yield gain
        ranks[~self.ward.alive] = ranks[:, ~self.ward.alive] = -np.inf
        yield from (self.last_gain for _ in merges(ranks, self._merge))

    def _ranks(self, group: int, others: np.ndarray) -> np.ndarray:
        """Merges that gain come first, by nearness, and then the others by their loss."""
        gains, ranks = (
            self.profiles.merging_gains(self.columns, group, others),
            np.full(len(self.gain), -np.inf),
        )
        self.gain[group, others] = self.gain[others, group] = gains
        ranks[others] = np.where(
            gains > -1e-9, 1 / (1 + np.abs(self.ward.cost[group, others])), gains
        )
        return ranks

    def _merge(self, kept: int, other: int) -> np.ndarray:
        self.last_gain = float(self.gain[kept, other])
        self.columns[:, kept] += self.columns[:, other]
        self.touching[kept] = self.touching[:, kept] = self.touching[[kept, other]].any(axis=0)
        self.ward.merge(kept, other)
        self.group[self.group == other] = kept
        alive = np.flatnonzero(self.ward.alive)
        return self._ranks(kept, alive[alive != kept])

    def _dissolve(self) -> float:
        """Dissolve the group that is best explained by the others, if that is a gain."""
        alive, sizes = np.flatnonzero(self.ward.alive), self.ward.sizes
        if len(alive) < 3:
            return 0.0
        tried = alive[np.argsort(sizes[alive], kind="stable")[:MOST_BLENDS]]
        others, counts = tried[:, None] != alive, self.columns[: len(self.profiles.block)].T
        shares, gains = self.profiles.as_mixtures(counts[tried], counts[alive], others)
        bordering = (self.touching[np.ix_(tried, alive)] & others).any(axis=1)
        may_go = bordering | (sizes[tried] < MINOR * shares @ sizes[alive])
        gains = np.where(may_go, gains - self.profiles.evidence(counts[tried]), 0)
        if gains.max() > 0:
            chosen = tried[gains.argmax()]
            self.touching |= np.outer(self.touching[chosen], self.touching[chosen])
            self.ward.remove(chosen)
            self.group[self.group == chosen] = DISSOLVED
        return float(gains.max())
