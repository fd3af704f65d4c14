"""Search for the labelling with the most evidence, by rounds of splits, moves and merges."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from decoders.methods.counting import spectral
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.merges import merge_path
from decoders.methods.counting.partition import NUDGED_EDGES, Partition
from decoders.methods.counting.splits import split
from decoders.support.limits import MAX_BELIEFS, MAX_MODEL_SIZE

# When it chooses the number of states, the search starts from this many and stops at that many.
FIRST_GUESS = 8
MAX_CHOSEN = 200
SHALLOW_DEPTH, KRYLOV_DEPTH = 3, 6
MAX_VECTORS = 48
MAX_ROUNDS = 30
# How many rounds may gain next to nothing, at full effort.
PATIENCE = 2


@dataclass
class Search:
    """The search for `n_states` states, or for the best number if that is None.

    Attributes:
        pure_outcomes: Whether terminal contexts of one kind all pay the same.
    """

    n_states: int | None
    pure_outcomes: bool
    rng: np.random.Generator

    def run(self, graph: Graph, labels: np.ndarray | None, effort: float) -> Partition:
        """Improve the labels or the spectral start, and a wider start if a state is nearly empty.

        A few contexts with a loud pattern of their own can take the leading eigenvectors.
        """
        first = self._quick_start(graph) if labels is None else Partition(graph, labels)
        best = self.improve(first, effort)
        sizes = best.blocks.sizes[best.blocks.kinds == 0]
        if self.n_states and graph.n_edges < NUDGED_EDGES and sizes.min() < sizes.mean() / 4:
            wider = self.start(graph, min(2 * self.n_states + 2, self.n_states + FIRST_GUESS))
            best = max(best, self.improve(wider), key=lambda partition: partition.evidence)
        return best

    def _quick_start(self, graph: Graph) -> Partition:
        """On a large graph, settle for a shallow spectrum if it already leads to real states."""
        if graph.n_edges > NUDGED_EDGES:
            shallow = self.start(graph, depth=SHALLOW_DEPTH).nudged()
            if shallow.gain > 0.1 * graph.n_contexts:
                return shallow
        return self.start(graph)

    def start(
        self, graph: Graph, n_clusters: int | None = None, depth: int = KRYLOV_DEPTH
    ) -> Partition:
        """Cluster the spectral embedding."""
        return self.cluster(graph, n_clusters, lambda k: spectral.embed(graph, k, depth, self.rng))

    def cluster(
        self, graph: Graph, n_clusters: int | None, embed: Callable[[int], np.ndarray]
    ) -> Partition:
        """Cluster `embed(n_vectors)`. Terminal contexts start with one state a kind."""
        if n_clusters is None and self.n_states:
            n_clusters = self.n_states - int(graph.kinds.max())
        elif n_clusters is None:
            n_clusters = min(FIRST_GUESS, self.most_states(graph))
        labels = np.zeros(graph.n_contexts, np.int32)
        if n_clusters > 1:
            ordinary = graph.kinds == 0 if graph.kinds.any() else slice(None)
            embedding = embed(min(n_clusters - 1 + int(graph.kinds.max()), MAX_VECTORS))[ordinary]
            n_clusters = min(n_clusters, len(embedding))
            labels[ordinary] = spectral.cluster(
                embedding, graph.degree[ordinary], n_clusters, self.rng
            )
        return Partition(graph, labels)

    def improve(self, partition: Partition, effort: float = 0.0) -> Partition:
        """Split and merge until no state hides another, or rounds stop gaining."""
        best = self._settle(partition.polished(8))
        failures = 0
        for _ in range(MAX_ROUNDS):
            finer = split(best, self.rng, self._splittable(best))
            if finer is best:
                break
            candidate = self._settle(finer.polished(4))
            gain = candidate.evidence - best.evidence
            best = candidate if gain > 0 else best
            failures += gain < 1 + 1e-4 * best.graph.degree.sum()
            if failures > PATIENCE * effort:
                break
        return best

    def finer(self, partition: Partition, at_least: int = 0, at_most: int = 1) -> Partition:
        """The partition with its most promising splits, if it has any."""
        finer = split(partition, self.rng, self._splittable(partition), at_least, at_most)
        return finer if finer is partition else finer.polished(3)

    def _settle(self, partition: Partition) -> Partition:
        """Split or merge to the wanted number of states."""
        while partition.n_states < (self.n_states or 1):
            everyone = np.ones(partition.n_states, bool)
            missing = (self.n_states or 1) - partition.n_states
            partition = split(partition, self.rng, everyone, at_least=missing).polished(8)
        path = merge_path(partition, self.n_states or 1, self.pure_outcomes)
        if self.n_states:
            *_, chosen = (names for names, _ in path)
        else:
            most = max(self.most_states(partition.graph), len(np.unique(partition.blocks.kinds)))
            allowed = (step for step in path if len(step[1].sizes) <= most)
            chosen, _ = max(allowed, key=lambda step: step[1].evidence)
        if chosen.max() + 1 == partition.n_states:
            return partition
        return Partition(partition.graph, chosen[partition.labels]).polished(8)

    def _splittable(self, partition: Partition) -> np.ndarray:
        """Terminal states of one outcome are split only to make up a given number of states."""
        if self.n_states is None and self.pure_outcomes:
            return partition.blocks.kinds == 0
        return np.ones(partition.n_states, bool)

    def most_states(self, graph: Graph) -> int:
        """The given number, or the most whose splits still fit the limits."""
        fitting = min(MAX_BELIEFS / graph.n_contexts, (MAX_MODEL_SIZE / graph.n_actions) ** 0.5)
        return self.n_states or int(min(MAX_CHOSEN, fitting / 2))
