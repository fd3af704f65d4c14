"""One whole fit: search, weigh the rewards, settle the number of states, find probabilities."""

from dataclasses import replace

import numpy as np

from decoders.data.counts import Counts
from decoders.methods.counting import evidence
from decoders.methods.counting.faint import find_faint_states
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.merges import merge_path
from decoders.methods.counting.partition import Partition
from decoders.methods.counting.posterior import SURE, Fit, soften
from decoders.methods.counting.search import Search
from decoders.methods.counting.traits import Traits

# Past this many edges × states, no extra states are tried just to report their evidence.
CAREFUL_CHOICE = 1_000_000


class Fitter:
    """Fits the counts, or a reweighting of their `graph`."""

    def __init__(self, counts: Counts, n_states: int | None, rng: np.random.Generator) -> None:
        kinds, pure_outcomes = evidence.terminal_kinds(counts, n_states)
        self.rng, self.search = rng, Search(n_states, pure_outcomes, rng)
        self.use(counts)
        noise = self._rewards.overall if self._rewards else None
        self.graph = Graph.of(counts, self._traits(noise), kinds)

    def use(self, counts: Counts) -> None:
        """Take rewards and terminations from these counts, which have the same transitions."""
        self.counts = counts
        self._rewards = evidence.Rewards.vary(counts.outcomes, counts.n_contexts)
        self._fixed = Traits.join([evidence.start_traits(counts), evidence.ending_traits(counts)])

    @property
    def weighs_rewards(self) -> bool:
        return self._rewards is not None

    def fit(self, graph: Graph, labels: np.ndarray | None = None, effort: float = 1.0) -> Fit:
        """Fit from the spectrum, or from earlier labels. `effort` is as in `soften`."""
        noise = None
        if self._rewards is not None and labels is not None:
            noise = self._rewards.noise(labels)
            graph = replace(graph, traits=self._traits(noise))
        partition = self._weigh_rewards(self.search.run(graph, labels, effort), noise)
        partition = find_faint_states(self.search, partition, effort)
        return soften(partition, effort, self.rng)

    def with_visit_counts(self, fit: Fit) -> Fit:
        """Add how often each context was seen, if that clearly differs between the states.

        It comes last because frequent and rare contexts must not become states of their own.
        """
        if fit.doubt < 3 * SURE:
            return fit
        partition, graph = fit.partition, fit.partition.graph
        visits = evidence.visit_traits(self.counts, partition.n_states)
        tallies = (visits.answers.T @ fit.proba).T.astype(float)
        gain = visits.log_evidence(tallies).sum() - visits.log_evidence(tallies.sum(axis=0))
        if gain < 0 or not fit.is_beyond_chance:
            return fit
        graph = replace(graph, traits=Traits.join([graph.traits, visits]))
        return soften(Partition(graph, partition.labels).polished(4), 1.0, self.rng)

    def state_evidence(self, fit: Fit) -> dict[int, float]:
        """The evidence of the fit, its merges and a few splits, against one state."""
        partition = fit.partition
        tried = [blocks for _, blocks in merge_path(partition, 1, self.search.pure_outcomes)]
        if partition.graph.n_edges * partition.n_states < CAREFUL_CHOICE:
            finer = self.search.finer(partition, at_least=2, at_most=2)
            merges = merge_path(finer, partition.n_states + 1, self.search.pure_outcomes)
            tried += [blocks for _, blocks in merges]
        one_state = partition.blocks.pooled().evidence
        found = {1: 0.0} | {len(blocks.sizes): blocks.evidence - one_state for blocks in tried}
        return dict(sorted(found.items()))

    def _traits(self, noise: evidence.RewardNoise | None) -> Traits:
        if self._rewards is None or noise is None:
            return self._fixed
        return Traits.join([self._fixed, self._rewards.traits(noise)])

    def _weigh_rewards(
        self, partition: Partition, assumed: evidence.RewardNoise | None
    ) -> Partition:
        """Trust the rewards as far as the states explain them.

        What they leave unexplained is either states that move alike and pay differently, or
        rewards that depend on the context. We try the first, and keep it if it explains nearly
        all the rest and does not cost the dynamics.
        """
        if self._rewards is None:
            return partition

        def searched(noise: evidence.RewardNoise) -> Partition:
            graph = replace(partition.graph, traits=self._traits(noise))
            return self.search.improve(Partition(graph, partition.labels))

        noise = self._rewards.noise(partition.labels)
        if self._rewards.varies_within_states(noise):
            bold = searched(noise._replace(between=noise.between / 20))
            left = self._rewards.noise(bold.labels)
            cost = partition.blocks.dynamics_evidence - bold.blocks.dynamics_evidence
            if left.between < noise.between / 4 and cost < bold.graph.n_contexts:
                partition, noise = bold, left
        elif assumed is not None and not self._rewards.varies_within_states(assumed):
            return partition
        return searched(noise)
