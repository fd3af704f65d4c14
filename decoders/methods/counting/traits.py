"""Traits: evidence about a context's state that does not involve its neighbours.

A trait is a question with a few answers, such as "did action 2 end the episode?". Each context
has a tally of answers, and each state has its own distribution over them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import gammaln

# The Dirichlet prior of each state's answers (Jeffreys').
PSEUDO_ANSWERS = 0.5


@dataclass(frozen=True, eq=False)
class Traits:
    """`answers` (n, F) holds the tallies; `question` (F,) says which columns belong together."""

    answers: sparse.csr_array
    question: np.ndarray

    @classmethod
    def none(cls, n_contexts: int) -> "Traits":
        return cls(sparse.csr_array((n_contexts, 0), dtype=np.float32), np.empty(0, np.int64))

    @classmethod
    def yes_or_no(
        cls,
        n_contexts: int,
        context: np.ndarray,
        question: np.ndarray,
        yes: np.ndarray,
        no: np.ndarray,
    ) -> "Traits":
        """From rows sorted by context, each of which answers one question so many times."""
        n_questions = int(question.max(initial=0)) + 1
        tallies = np.empty((len(context), 2), np.float32)
        columns = np.empty((len(context), 2), np.int32)
        tallies[:, 0], tallies[:, 1] = yes, no
        columns[:, 0], columns[:, 1] = 2 * question, 2 * question + 1
        offsets = np.append(0, 2 * np.cumsum(np.bincount(context, minlength=n_contexts)))
        entries = tallies.ravel(), columns.ravel(), offsets.astype(np.int32)
        answers = sparse.csr_array(entries, shape=(n_contexts, 2 * n_questions))
        answers.eliminate_zeros()
        return cls(answers, np.arange(n_questions).repeat(2))

    @classmethod
    def one_of(cls, answer: np.ndarray) -> "Traits":
        """One question, which each context answers once."""
        offsets = np.arange(len(answer) + 1, dtype=np.int32)
        entries = np.ones(len(answer), np.float32), answer.astype(np.int32), offsets
        return cls(sparse.csr_array(entries), np.zeros(answer.max() + 1, np.int64))

    @classmethod
    def join(cls, parts: Sequence["Traits"]) -> "Traits":
        if len(asked := [part for part in parts if part.n_questions]) < 2:
            return (asked or parts)[0]
        firsts = np.cumsum([0, *(part.n_questions for part in asked)])
        questions = [part.question + first for part, first in zip(asked, firsts, strict=False)]
        answers = sparse.hstack([part.answers for part in asked], format="csr")
        return cls(answers, np.concatenate(questions))

    @property
    def n_questions(self) -> int:
        return int(self.question.max(initial=-1)) + 1

    def by_question(self, tallies: np.ndarray) -> np.ndarray:
        """Sum (..., F) tallies over the answers to each question."""
        return np.add.reduceat(tallies, self._first_answers, axis=-1)

    def log_probabilities(self, tallies: np.ndarray) -> np.ndarray:
        """Each state's estimated distribution of answers, from (S, F) tallies."""
        smoothed = tallies + PSEUDO_ANSWERS
        return np.log(smoothed / self.by_question(smoothed)[:, self.question])

    def log_evidence(self, tallies: np.ndarray) -> np.ndarray:
        """The Dirichlet-multinomial likelihood of each row of (..., F) tallies."""
        answers = gammaln(tallies + PSEUDO_ANSWERS) - gammaln(PSEUDO_ANSWERS)
        totals = gammaln(self.by_question(tallies) + self.prior_mass) - gammaln(self.prior_mass)
        return answers.sum(axis=-1) - totals.sum(axis=-1)

    @cached_property
    def prior_mass(self) -> np.ndarray:
        return np.bincount(self.question) * PSEUDO_ANSWERS

    @cached_property
    def _first_answers(self) -> np.ndarray:
        return np.searchsorted(self.question, np.arange(self.n_questions))
