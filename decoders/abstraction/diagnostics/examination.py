"""Run every check on an abstraction, and say in plain words what each one found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoders.abstraction.context_table import ContextTable
from decoders.abstraction.diagnostics import coverage
from decoders.abstraction.diagnostics.cells import cells_of, features, lookalikes
from decoders.abstraction.diagnostics.inner_moves import hidden_moves
from decoders.abstraction.diagnostics.redundancy import control_groups
from decoders.abstraction.diagnostics.steps import Contexts, Past, Steps
from decoders.abstraction.diagnostics.stray_labels import stray_share
from decoders.abstraction.diagnostics.sufficiency import Result, Sufficiency
from decoders.abstraction.result import Abstraction
from decoders.abstraction.vector_classifier import VectorClassifier
from decoders.abstraction.verdict import Finding, Verdict
from decoders.data import batches
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes

# The shares of steps, actions or labels from which a check fails.
MOST_STRAY = MOST_REDUNDANT = MOST_NOVEL = 0.1
MOST_UNSURE, MOST_UNTRIED, MOST_HIDDEN = 0.15, 0.25, 0.01
MOST_UNTESTED = 0.75  # of the states, since data can test more of them than it can find
FEWEST_INDEPENDENT = 16  # stretches, which all miss a third of the states once in 200 logs
NAMED_STATES = 8
FEW_NUMBERS = 8  # in an observation, which leave a network nothing to untangle
NEURAL = 'method="neural", which can learn what a linear map cannot'


def examined(
    abstraction: Abstraction, data: Episodes | Counts, unsure: float | None = None
) -> Verdict:
    """The abstraction's verdict, completed by the checks.

    `unsure` is the share of labels that change with the data, for methods that claim no error.
    """
    verdict, table = abstraction.verdict, abstraction.classifier
    assert verdict is not None
    contexts = Contexts(table.contexts, table.visits) if isinstance(table, ContextTable) else None
    if len(distrusted := abstraction.distrusted_episodes) and isinstance(data, Episodes):
        data = data.select(~np.isin(np.arange(data.n_episodes), distrusted))
    visible = coverage.visible_states(abstraction, contexts)
    approximate = isinstance(table, VectorClassifier) and table.is_approximate
    verdict = replace(
        verdict, visible_states=visible, approximate=approximate, episodes_left_out=len(distrusted)
    )
    examination = Examination(abstraction, data, contexts, visible, unsure, approximate)
    if verdict.outcome in ("no structure", "too little data") or not len(examination.steps):
        return replace(verdict, findings=(examination.nothing_found(verdict),))

    results = list(examination.of_the_states(verdict))
    if verdict.outcome == "table is better" and examination.rest_is_exogenous(verdict, results):
        verdict = replace(verdict, outcome="helps", exogenous=True)
    results += examination.of_the_log()
    findings = tuple(result for result in results if result.size > result.limit)
    passed = tuple(replace(r, text="", remedy="", states=()) for r in results if r not in findings)
    outcome = "doubtful" if findings and verdict.helps else verdict.outcome
    return replace(verdict, outcome=outcome, findings=findings, passed=passed)


@dataclass(frozen=True, eq=False)
class Examination:
    abstraction: Abstraction
    data: Episodes | Counts
    contexts: Contexts | None
    visible: int
    unsure: float | None
    approximate: bool

    def of_the_states(self, verdict: Verdict) -> Iterator[Finding]:
        results = self.tests.observation(self.tests.effects)
        table = self.abstraction.classifier
        if isinstance(table, ContextTable) and verdict.helps:  # else the table has said as much
            results += self.tests.observation([self.tests.next_observation(table)])
        if results:
            yield self._missing_states(_worst(results))
        if results := self.tests.history(self.tests.effects):
            yield self._history(_worst(results))
        if self.steps.past is not None:
            yield self._stray_labels(self.steps.past)
            if self.vectors is not None and self.has_actions and not self.approximate:
                yield self._hidden_moves(self.steps.past, self.vectors)

    def of_the_log(self) -> Iterator[Finding]:
        if self.has_actions:
            yield self._extra_states()
            tests = self.tests
            if results := tests.observation(tests.choices) + tests.history(tests.choices):
                yield self._policy(_worst(results))
            yield self._coverage()
        yield self._novelty()
        if isinstance(self.data, Episodes) and self.data.n_episodes < FEWEST_INDEPENDENT:
            yield self._mixing(self.data.n_episodes)
        yield self._resolution()
        yield self._untested()

    def rest_is_exogenous(self, verdict: Verdict, results: Sequence[Finding]) -> bool:
        """Whether all that a table predicts beyond the states is of no use for control."""
        return (
            self.has_actions
            and verdict.abstraction > verdict.one_state
            and all(result.size <= result.limit for result in results)
            and not self.tests.actions_move_the_rest()
        )

    def nothing_found(self, verdict: Verdict) -> Finding:
        return Finding(
            "structure",
            0.0,
            0.0,
            f"The states gain {verdict.abstraction - verdict.one_state:.3f} nats a transition over "
            f"one state, which may be chance. This much data can show about {self.visible:,}.",
            f"Log more steps{self._or_neural}.",
        )

    def _missing_states(self, result: Result) -> Finding:
        states = _most_affected(result.gain.by_state)
        text = f"{_still_predicts(result)} Most of that is in {_named(states)}."
        is_everywhere = len(states) > max(self.abstraction.n_states / 4, NAMED_STATES)
        if is_everywhere and self.contexts is None and not self.approximate:
            text += " If the true state is continuous, these states only approximate it."
        return _finding("missing states", result, text, self._split_them, states)

    def _history(self, result: Result) -> Finding:
        states = _most_affected(result.gain.by_state)
        text = f"{_still_predicts(result)} Most of that is in {_named(states)}."
        remedy = (
            f"Single observations do not seem to show it: try history=2 or more{self._or_neural}."
        )
        if result.excess > 1 and self.tests.observations_show_history():
            remedy = (
                f"Observations show some of it, so a larger n_states would help{self._or_neural}."
            )
        return _finding("history", result, text, remedy, states)

    def _stray_labels(self, past: Past) -> Finding:
        share = stray_share(self.steps, past)
        return Finding(
            "stray labels",
            share,
            MOST_STRAY + (self.abstraction.expected_error or 0),
            f"About {share:.0%} of the labels fit neither the step before nor the step after.",
            f"The map or the log is noisy: log more steps{self._or_neural}.",
        )

    def _hidden_moves(self, past: Past, vectors: np.ndarray) -> Finding:
        shares = hidden_moves(self.steps, past, vectors)
        states = _most_affected(shares)
        return Finding(
            "hidden moves",
            float(shares.sum()),
            MOST_HIDDEN + (self.abstraction.expected_error or 0),
            f"In at least {shares.sum():.0%} of the steps, the action changes the observation but "
            f"not the state. Most of them are in {_named(states)}.",
            self._split_them,
            tuple(states),
        )

    def _extra_states(self) -> Finding:
        n_states = self.abstraction.n_states
        group = control_groups(self.steps, n_states)
        visits, largest = np.bincount(self.steps.state, minlength=n_states), np.zeros(n_states)
        np.maximum.at(largest, group, visits)
        states = np.flatnonzero(np.bincount(group)[group] > 1).tolist()
        share, needed = 1 - largest.sum() / len(self.steps), len(np.unique(group))
        example = _named(np.flatnonzero(group == np.bincount(group).argmax()).tolist())
        remedy = f"Merge them, or give n_states={needed}."
        if needed == 1:
            remedy = f"If they follow a distractor, leave it out of the data{self._or_neural}."
        return Finding(
            "extra states",
            float(share),
            MOST_REDUNDANT,
            f"Some states differ only in what no action moves and no reward follows, such as "
            f"{example}. For control, {needed:,} of the {n_states:,} would do.",
            remedy,
            tuple(states),
        )

    def _policy(self, result: Result) -> Finding:
        return _finding(
            "logging policy",
            result,
            f"The logged actions depend on more than the state. {_still_predicts(result)} If the "
            "logger knew something that matters, its actions get credit that is not theirs.",
            "Do not trust the value of a plan until you try it, or log random actions.",
            _most_affected(result.gain.by_state),
        )

    def _coverage(self) -> Finding:
        share = coverage.untried_share(self.abstraction)
        text = f"In a typical state, {share:.0%} of the actions were tried once or never."
        return Finding(
            "coverage", share, MOST_UNTRIED, text, "Log more steps, with more varied actions."
        )

    def _novelty(self) -> Finding:
        share = coverage.novel_share(self.steps)
        what = "states" if self.contexts is None else "observations"
        text = f"New {what} keep arriving: about {share:.0%} of further steps will meet one."
        return Finding("new observations", share, MOST_NOVEL, text, "Log more episodes.")

    def _mixing(self, n_episodes: int) -> Finding:
        stretches = coverage.independent_stretches(self.abstraction, n_episodes)
        return Finding(
            "mixing",
            1 / stretches,
            1 / FEWEST_INDEPENDENT,
            f"The states change so slowly that the log holds only about {stretches:.0f} "
            "independent stretches. It may have missed whole regions, or merged their states.",
            "Log more episodes, or longer ones.",
        )

    def _resolution(self) -> Finding:
        """States that the data can barely tell apart may be the loudest few of many."""
        claimed, n_states = self.abstraction.expected_error, self.abstraction.n_states
        share = (self.unsure or 0.0) if claimed is None else claimed
        why = "change when some of the data is left out" if claimed is None else "are in doubt"
        return Finding(
            "hidden states",
            share,
            MOST_UNSURE,
            f"The {n_states:,} states are at the edge of what the data shows: {share:.0%} of the "
            f"labels {why}. Fainter states may hide below them, and no more than about "
            f"{self.visible:,} could have been seen.",
            "Log more steps, and see whether the states stay the same.",
        )

    def _untested(self) -> Finding:
        n_states = self.abstraction.n_states
        return Finding(
            "untested states",
            max(1 - self.visible / n_states, 0),
            MOST_UNTESTED,
            f"This much data can tell about {self.visible:,} states apart, so the checks would "
            f"pass these {n_states:,} even if they were wrong.",
            "Log more steps.",
        )

    @cached_property
    def steps(self) -> Steps:
        return Steps.of(self.data, self.abstraction.classifier, self.contexts)

    @cached_property
    def vectors(self) -> np.ndarray | None:
        """The sampled observations as numbers, unless they are counted."""
        past = self.steps.past
        if self.contexts is not None or past is None or not isinstance(self.data, Episodes):
            return None
        try:
            return features(self.data.observations, past.rows)
        except ValueError:  # only a user's encoder or map can read these observations
            return None

    @cached_property
    def tests(self) -> Sufficiency:
        steps, past = self.steps, self.steps.past
        cell, first_cell, lookalike = steps.context, steps.first_context, None
        if past is not None and self.vectors is not None:
            cells = cells_of(steps, past, self.vectors)
            lookalike = lookalikes(past.states, self.vectors)[past.now]
            cell, first_cell = cells[past.now], cells[past.first]
        return Sufficiency(
            steps, cell, first_cell, lookalike, self.abstraction.expected_error or 0.0
        )

    @property
    def has_actions(self) -> bool:
        return bool(np.ptp(self.steps.action))

    @property
    def _split_them(self) -> str:
        return f"Split those states: give a larger n_states, or log more steps{self._or_neural}."

    @property
    def _or_neural(self) -> str:
        if self.contexts is not None or self.approximate or not isinstance(self.data, Episodes):
            return ""
        width = sum(part[:1].size for part in batches.leaves(self.data.observations))
        return (
            f"; or try {NEURAL}"
            if width > FEW_NUMBERS and self.abstraction.method != "neural"
            else ""
        )


def _worst(results: list[Result]) -> Result:
    return max(results, key=lambda result: result.excess)


def _finding(check: str, result: Result, text: str, remedy: str, states: list[int]) -> Finding:
    return Finding(check, result.gain.size, result.target.limit, text, remedy, tuple(states))


def _still_predicts(result: Result) -> str:
    size, name = result.gain.size, result.target.name
    return (
        f"{result.predictor} predicts {name} beyond what the state does, by {size:.3f} nats a "
        f"step, which makes it {np.expm1(size):.1%} likelier."
    )


def _most_affected(gains: np.ndarray) -> list[int]:
    """The fewest states that hold most of the gain, worst first."""
    order = np.argsort(-gains, kind="stable")
    held = gains[order].clip(0).cumsum()
    return order[: np.searchsorted(held, 0.8 * held[-1]) + 1].tolist()


def _named(states: Sequence[int]) -> str:
    more = f" and {len(states) - NAMED_STATES:,} more" if len(states) > NAMED_STATES else ""
    return f"state{'s' * (len(states) > 1)} {', '.join(map(str, states[:NAMED_STATES]))}{more}"
