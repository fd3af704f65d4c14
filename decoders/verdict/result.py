"""The verdict: whether an abstraction predicts held-out data, and passes the checks."""

from dataclasses import dataclass
from typing import Any, Literal

Outcome = Literal["helps", "doubtful", "table is better", "no structure", "too little data"]

# Tracking is worth a mention if it puts this share of the labels right.
WORTH_TRACKING = 0.03


@dataclass(frozen=True)
class Finding:
    """The result of one check, which fails if `size` is over `limit`.

    Attributes:
        size: In nats a step for "missing states", "history" and "logging policy". A share for
            the others.
        text, remedy: What is wrong, and what to do about it.
        states: The states that it concerns most.
    """

    check: str
    size: float
    limit: float
    text: str
    remedy: str
    states: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{self.check.capitalize()}: {self.text} {self.remedy}"


@dataclass(frozen=True)
class Verdict:
    """Mean held-out log-likelihoods of the next observation, in nats a transition.

    Attributes:
        outcome: "helps": better than one state, and every check passed.
            "doubtful": better than one state, but a check failed.
            "table is better": the observations matter beyond their states.
            "no structure": there is ample data, and nothing beats one state.
            "too little data": nothing beats one state, but more data might.
        abstraction, one_state: The scores of the abstraction and of ignoring the observation.
        table: The score of a smoothed full table, or None where observations never repeat.
        held_out: How many transitions were scored.
        by_outcomes: Whether it helps only because its states pay or end differently, which the
            scores do not show.
        findings, passed: The checks that failed, and the others that the data allowed.
        visible_states: About how many states so much data can show.
        exogenous: Whether the table predicts better, but only what is irrelevant to control.
        approximate: Whether the states are cells of a state that is continuous.
        episodes_left_out: How many distrusted episodes the scores and the checks leave out.
        may_have_seen: Whether the state map may have been fitted to the held-out steps.
        tracked_errors: The share of labels that are in doubt when each observation is taken alone,
            and when states are filtered. None where single observations leave little doubt.
        lag: How many steps the checks of the states took as one, for states that last long.
    """

    outcome: Outcome
    abstraction: float
    one_state: float
    table: float | None
    held_out: int
    by_outcomes: bool = False
    findings: tuple[Finding, ...] = ()
    passed: tuple[Finding, ...] = ()
    visible_states: int | None = None
    exogenous: bool = False
    approximate: bool = False
    episodes_left_out: int = 0
    may_have_seen: bool = False
    tracked_errors: tuple[float, float] | None = None
    lag: int = 1

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Verdict":
        """The inverse of `dataclasses.asdict`."""
        checks: dict[str, Any] = {
            name: tuple(Finding(**entry) for entry in tree.get(name, ()))
            for name in ("findings", "passed")
        }
        return cls(**tree | checks)

    @property
    def helps(self) -> bool:
        """Whether the outcome is "helps"."""
        return self.outcome == "helps"

    def __str__(self) -> str:
        summary = self._summary()
        if count := self.episodes_left_out:
            summary = (
                f"Without {count:,} distrusted episode{'s' * (count > 1)}, which may be corrupted "
                f"or only unusual, {summary[0].lower()}{summary[1:]}"
            )
        sentences = [summary]
        if self.lag > 1:
            sentences.append(f"The states are checked at their own timescale, {self.lag:,} steps.")
        if self.tracked_errors and self.tracked_errors[0] > self.tracked_errors[1] + WORTH_TRACKING:
            sentences.append(
                "Single observations overlap: following the states in time, with filter, smooth or "
                "track=True, should cut the error from {:.0%} to {:.0%}.".format(
                    *self.tracked_errors
                )
            )
        if self.exogenous:
            assert self.table is not None
            sentences.append(
                f"The rest of the observation is predictable too, by "
                f"{self.table - self.abstraction:.3f} nats, but it is irrelevant to control: no "
                "action moves it, and no state or reward follows it."
            )
        if self.approximate:
            sentences.append("The state is continuous, and these states only approximate it.")
        if self.may_have_seen:
            sentences.append(
                "The state map may have seen the held-out data, which would flatter it."
            )
        return " ".join(sentences)

    def _summary(self) -> str:
        gain = f"{self.abstraction - self.one_state:.3f} nats a transition"
        merit = f"it predicts {gain} better than one state"
        if self.by_outcomes:
            merit = "its states move alike, but pay or end differently"
        if self.outcome == "doubtful":
            failed = ", ".join(finding.check for finding in self.findings)
            return f"The abstraction is doubtful: {merit}, but it fails these checks: {failed}."
        if self.outcome == "helps":
            has_rival = self.table is not None and not (self.by_outcomes or self.exogenous)
            return (
                f"The abstraction helps: {merit}{', and no worse than a full table' * has_rival}."
            )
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
