"""One whole fit: weigh the rewards, search for the states, and find their probabilities."""

from dataclasses import dataclass, replace

import numpy as np

from decoders.data.counts import Counts
from decoders.data.outcomes import Variances
from decoders.methods.counting.covariates import Covariates
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.partition import Partition
from decoders.methods.counting.posterior import Posterior, infer
from decoders.methods.counting.search import Search
from decoders.methods.counting.side_information import (
    Rewards,
    starts_and_endings,
    terminal_kinds,
    trusting,
)

# Past this many edges, earlier labels rest on nearly the same data, and have tried the rewards.
ASKED_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class Fitter:
    """Fits the graph of some counts, or any reweighting of it."""

    counts: Counts
    covariates: Covariates
    rewards: Rewards | None
    n_states: int | None
    effort: float
    rng: np.random.Generator

    @classmethod
    def of(
        cls, counts: Counts, n_states: int | None, effort: float, rng: np.random.Generator
    ) -> "Fitter":
        rewards = Rewards.if_varying(counts.outcomes, counts.n_contexts)
        return cls(counts, starts_and_endings(counts), rewards, n_states, effort, rng)

    def graph(self) -> Graph:
        return Graph.of(self.counts, self.covariates, *terminal_kinds(self.counts, self.n_states))

    def fit(self, graph: Graph, labels: np.ndarray | None = None, share: float = 1.0) -> Posterior:
        """Fit from the spectrum or from earlier labels, with this share of the effort."""
        if self.rewards is not None:
            graph, labels = self._weigh_rewards(self.rewards, graph, labels)
        search = Search(graph, self.n_states, share * self.effort, self.rng)
        found = infer(search.run(labels), min(share * self.effort, 1), self.rng)
        return replace(found, state_evidence=search.state_evidence)

    def _weigh_rewards(
        self, rewards: Rewards, graph: Graph, labels: np.ndarray | None
    ) -> tuple[Graph, np.ndarray | None]:
        """Trust the rewards as far as the states explain them.

        What they leave unexplained is either states that move alike and pay differently, or
        rewards that depend on the context. We try the first, and keep it if it explains nearly
        all the rest and does not cost the dynamics.
        """

        def weighed(variances: Variances) -> Graph:
            return replace(
                graph, covariates=self.covariates + rewards.covariates(variances, labels)
            )

        def searched(variances: Variances) -> Partition:
            return Search(weighed(variances), self.n_states, 0, self.rng).run(labels)

        is_settled = labels is not None and graph.n_edges > ASKED_ONCE
        if labels is None and rewards.differ_within_states(rewards.overall):
            labels = searched(rewards.overall).labels
        variances = rewards.variances(labels)
        if labels is not None and not is_settled and rewards.differ_within_states(variances):
            bold = searched(trusting(variances))
            left = rewards.variances(bold.labels)
            cost = Partition(graph, labels).blocks.of_transitions - bold.blocks.of_transitions
            if left.between < variances.between / 4 and cost < graph.n_contexts:
                labels, variances = bold.labels, left
        return weighed(variances), labels
