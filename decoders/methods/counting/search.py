"""The search for the states with the most evidence.

Proposers suggest other labellings than the best so far. Each is improved in the same way, and is
accepted if it has more evidence. The search ends when a whole round of proposers gains next to
nothing, and the costly ones draw on one budget for the round.
"""

from dataclasses import dataclass, field

import numpy as np

from decoders.methods.counting import proposers
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.merges import merge_path
from decoders.methods.counting.partition import Partition
from decoders.methods.counting.proposers import Round, budget, most_states
from decoders.methods.counting.splits import split

# In order of cost.
PROPOSERS = (
    proposers.merge_from_contexts,
    proposers.split_by_profile,
    proposers.split_by_spectrum,
    proposers.add_weak_state,
    proposers.sample_from_factors,
    proposers.restart,
)
# A gain earns a new round if it is over one nat, plus this much for each transition.
WORTHWHILE = 2e-4


@dataclass
class Search:
    """One search of a graph, for `n_states` states or for the best number if that is None.

    Attributes:
        state_evidence: The most evidence that was met with for each number of states.
    """

    graph: Graph
    n_states: int | None
    effort: float
    rng: np.random.Generator
    state_evidence: dict[int, float] = field(default_factory=dict)

    def run(self, labels: np.ndarray | None = None) -> Partition:
        """Search from earlier labels, or else from the spectrum."""
        if labels is None:
            self.best = self.improve(proposers.spectral_start(self.graph, self.n_states, self.rng))
        else:
            self.best = self.improve(Partition(self.graph, labels))
        while self.round_gains():
            pass
        if (fewer := self.resized(self.best, patience=np.inf)) is not self.best:
            self.consider(fewer)
        return self.best

    def round_gains(self) -> bool:
        turn = Round(
            self.n_states, self.effort, self.rng, self.record, budget(self.graph, self.effort)
        )
        needed = max(self.best.evidence, 0) + 1 + WORTHWHILE * self.graph.arrivals.sum()
        for propose in PROPOSERS:
            for proposal in propose(self.best, turn):
                self.consider(proposal)
                if self.best.evidence > needed:
                    return True
        return False

    def consider(self, proposal: Partition) -> None:
        self.best = max(self.best, self.improve(proposal), key=lambda partition: partition.evidence)

    def improve(self, partition: Partition) -> Partition:
        """Move contexts and merge states while that gains. Then sum over weak labels."""
        if not partition.propagation:
            partition = partition.polished()
            while (resized := self.resized(partition)) is not partition:
                partition = resized.polished()
            partition = partition.summed()
        self.record(partition.n_states, partition.evidence)
        return partition

    def resized(self, partition: Partition, patience: float = 3) -> Partition:
        """Split or merge to the number of states that is wanted, or else to the best number.

        Merging stops `patience` steps after its best.
        """
        if (missing := (self.n_states or 1) - partition.n_states) > 0:
            return split(partition, self.rng, np.ones(partition.n_states, bool), at_least=missing)
        most = self.n_states or most_states(self.graph)
        steps = []
        for names, blocks in merge_path(partition):
            n_states, gain = len(blocks.sizes), blocks.evidence - partition.blocks.pooled.evidence
            if n_states <= most or self.n_states:
                self.record(n_states, gain)
            if (self.n_states or 1) <= n_states <= most:
                steps.append((gain, -n_states, names))
            if steps and -max(steps)[1] - n_states >= patience:
                break
        names = max(steps)[2]
        if names.max() + 1 == partition.n_states:
            return partition
        return Partition(self.graph, names[partition.labels])

    def record(self, n_states: int, evidence: float) -> None:
        self.state_evidence[n_states] = max(evidence, self.state_evidence.get(n_states, -np.inf))
