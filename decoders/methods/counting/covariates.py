"""Covariates: what a context shows about its state, apart from its neighbours.

Each is a categorical variable, such as "did action 2 end the episode?". A context has a tally for
each category, and each state has its own distribution over them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from decoders.model.evidence import log_rising

# The Dirichlet prior of each state's distribution (Jeffreys').
PSEUDO_TALLY = 0.5


@dataclass(frozen=True, eq=False)
class Covariates:
    """`tallies` is (n, F), and `variable` (F,) says which categories belong together."""

    tallies: sparse.csr_array
    variable: np.ndarray

    @classmethod
    def binary(
        cls, n: int, context: np.ndarray, variable: np.ndarray, yes: np.ndarray, no: np.ndarray
    ) -> "Covariates":
        """From rows sorted by context, each with the two tallies of one variable."""
        n_variables = int(variable.max(initial=0)) + 1
        tallies = np.stack([yes, no], axis=1, dtype=np.float32)
        columns = np.stack([2 * variable, 2 * variable + 1], axis=1, dtype=np.int32)
        offsets = np.append(0, 2 * np.cumsum(np.bincount(context, minlength=n))).astype(np.int32)
        table = sparse.csr_array((tallies.ravel(), columns.ravel(), offsets), (n, 2 * n_variables))
        table.eliminate_zeros()
        return cls(table, np.arange(n_variables).repeat(2))

    def __add__(self, other: "Covariates") -> "Covariates":
        variable = np.append(self.variable, other.variable + self.n_variables)
        return Covariates(sparse.hstack([self.tallies, other.tallies], format="csr"), variable)

    @property
    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For kernels: where each context's entries begin, and their categories and tallies."""
        return self.tallies.indptr, self.tallies.indices, self.tallies.data

    @property
    def n_variables(self) -> int:
        return int(self.variable[-1]) + 1

    def by_variable(self, tallies: np.ndarray) -> np.ndarray:
        """Sum (..., F) tallies over the categories of each variable."""
        firsts = self.variable.searchsorted(np.arange(self.n_variables))
        return np.add.reduceat(tallies, firsts, axis=-1)

    def log_probabilities(self, tallies: np.ndarray) -> np.ndarray:
        """Each state's estimated distribution, from (S, F) tallies."""
        smoothed = tallies + PSEUDO_TALLY
        return np.log(smoothed / self.by_variable(smoothed)[:, self.variable])

    def log_evidence(self, tallies: np.ndarray) -> np.ndarray:
        """The Dirichlet-multinomial likelihood of each row of (..., F) tallies."""
        mass = np.bincount(self.variable) * PSEUDO_TALLY
        totals = log_rising(mass, self.by_variable(tallies))
        return log_rising(PSEUDO_TALLY, tallies).sum(axis=-1) - totals.sum(axis=-1)
