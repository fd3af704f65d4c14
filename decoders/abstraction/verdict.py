"""The verdict: whether an abstraction predicts data that it was not fitted to."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Outcome = Literal["helps", "table is better", "no structure", "too little data"]

# A difference counts when it is this many standard errors from zero.
SIGNIFICANCE = 2.5
# With fewer held-out transitions than this, the standard errors mean little.
FEWEST_HELD_OUT = 30


@dataclass(frozen=True)
class Verdict:
    """Mean held-out log-likelihoods of the next observation, in nats a transition.

    Attributes:
        outcome: "helps": better than one state, and no worse than the table.
            "table is better": the observations matter beyond their states.
            "no structure": there is ample data, and nothing beats one state.
            "too little data": nothing beats one state, but more data might.
        abstraction, one_state: The scores of the abstraction and of ignoring the observation.
        table: The score of a smoothed full table, or None where observations never repeat.
        held_out: How many transitions were scored.
        by_outcomes: Whether it helps only because its states pay or end differently, which the
            scores do not show.
    """

    outcome: Outcome
    abstraction: float
    one_state: float
    table: float | None
    held_out: int
    by_outcomes: bool = False

    @classmethod
    def judge(
        cls,
        abstraction: np.ndarray,
        one_state: np.ndarray,
        table: np.ndarray | None,
        repeats: np.ndarray,
        *,
        ample: bool,
    ) -> "Verdict":
        """Compare the log-likelihoods of held-out transitions that occur `repeats` times each.

        `ample` says whether there was enough data for finding nothing to mean something.
        """
        total = int(repeats.sum())

        def mean(scores: np.ndarray) -> float:
            return float(scores @ repeats / max(total, 1))

        def beats(first: np.ndarray, second: np.ndarray) -> bool:
            gain = mean(first - second)
            variance = mean((first - second - gain) ** 2)
            return gain > max(SIGNIFICANCE * np.sqrt(variance / total), 1e-3)

        outcome: Outcome
        if total < FEWEST_HELD_OUT:
            outcome = "too little data"
        elif table is not None and beats(table, abstraction) and beats(table, one_state):
            outcome = "table is better"
        elif beats(abstraction, one_state):
            outcome = "helps"
        else:
            outcome = "no structure" if ample else "too little data"
        table_score = None if table is None else mean(table)
        return cls(outcome, mean(abstraction), mean(one_state), table_score, total)

    @property
    def helps(self) -> bool:
        return self.outcome == "helps"

    def __str__(self) -> str:
        gain = f"{self.abstraction - self.one_state:.3f} nats a transition"
        if self.by_outcomes:
            return "The abstraction helps: its states move alike, but pay or end differently."
        if self.outcome == "helps":
            rival = "" if self.table is None else ", and no worse than a full table"
            return f"The abstraction helps: it predicts {gain} better than one state{rival}."
        if self.outcome == "table is better":
            assert self.table is not None
            return (
                f"A full table predicts better, by {self.table - self.abstraction:.3f} nats a "
                f"transition: the data is not a block MDP with so few states. Against one state "
                f"the abstraction gains {gain}."
            )
        if self.outcome == "no structure":
            return "The abstraction does not help: it predicts no better than one state."
        return "Too little data: the abstraction does not reliably beat one state. Do not trust it."
