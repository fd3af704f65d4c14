"""The objective: the evidence for a labelling of the contexts.

It is the likelihood of a degree-corrected block model, with the emissions at their maximum and
with the transitions, covariates and state sizes integrated out under Dirichlet priors. It includes
the cost of naming each context's state, so it compares any numbers of states.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from decoders.methods.counting.covariates import Covariates
from decoders.methods.counting.graph import Graph
from decoders.model.evidence import log_rising

# The Dirichlet prior of the state sizes, which leans a little towards even ones.
PSEUDO_MEMBERS = 2.0
# The Dirichlet prior of a row of transitions is the best of these, from sparse rows to flat ones.
PSEUDO_FLOWS = np.array([0.01, 0.03, 0.1, 0.3, 1.0])
# With this, ln Γ(arrivals) stands for arrivals·ln(arrivals), the term that the emissions leave.
PSEUDO_ARRIVALS = 0.5


@dataclass(frozen=True, eq=False)
class Blocks:
    """The counts of a labelling: flows (S, A, S), tallies (S, F), sizes and kinds (S,)."""

    flows: np.ndarray
    tallies: np.ndarray
    sizes: np.ndarray
    kinds: np.ndarray
    covariates: Covariates

    @cached_property
    def evidence(self) -> float:
        """In nats, up to a constant of the data."""
        naming = log_rising(PSEUDO_MEMBERS, self.sizes).sum()
        naming -= log_rising(PSEUDO_MEMBERS * len(self.sizes), self.sizes.sum())
        naming += gammaln(len(self.sizes) + 1)  # the order of the states is of no account
        return self.likelihood + float(naming)

    @property
    def gain(self) -> float:
        """The evidence against one state."""
        return self.evidence - self.pooled.evidence

    @property
    def likelihood(self) -> float:
        """The evidence of the data, given the labels."""
        return self.of_transitions + float(self.covariates.log_evidence(self.tallies).sum())

    @property
    def of_transitions(self) -> float:
        emissions = log_rising(PSEUDO_ARRIVALS, self.flows.sum(axis=(0, 1))).sum()
        return float(self._by_prior.max() - emissions)

    @property
    def pseudo_flow(self) -> float:
        return float(PSEUDO_FLOWS[self._by_prior.argmax()])

    @cached_property
    def _by_prior(self) -> np.ndarray:
        pseudo, rows = PSEUDO_FLOWS[:, None], self.flows.sum(axis=2).ravel()
        cells, repeats = np.unique(self.flows[self.flows > 1e-6], return_counts=True)
        return log_rising(pseudo, cells) @ repeats - log_rising(pseudo * len(self.sizes), rows).sum(
            1
        )

    @cached_property
    def pooled(self) -> "Blocks":
        """The counts with all contexts in one state."""
        flows, tallies = self.flows.sum(axis=(0, 2), keepdims=True), self.tallies.sum(axis=0)[None]
        return Blocks(flows, tallies, self.sizes.sum()[None], self.kinds[:1], self.covariates)


def affinity(flows: np.ndarray) -> np.ndarray:
    """W[s, a, s'] = p(s' | s, a) / m(s'): how much likelier a pair of states makes an edge."""
    arrivals = flows.sum(axis=(0, 1))
    return flows / flows.sum(axis=2, keepdims=True) / (arrivals / arrivals.sum())


def own_scores(
    graph: Graph, tallies: np.ndarray, sizes: np.ndarray, kinds: np.ndarray
) -> np.ndarray:
    """The (n, S) log-probability of each state together with a context's covariates."""
    covariates = graph.covariates
    scores = covariates.tallies @ covariates.log_probabilities(tallies).T.astype(np.float32)
    scores += np.log(sizes / sizes.sum()).astype(np.float32)
    if kinds.any():
        scores[graph.kinds[:, None] != kinds] = -np.inf
    return scores
