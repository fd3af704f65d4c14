"""Run every check on an abstraction, and say in plain words what each one found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoders.data import batches
from decoders.data.log import Log
from decoders.encoders.base import Encoder
from decoders.model.latent_model import LatentModel
from decoders.verdict import coverage
from decoders.verdict.cells import cells_of, features, lookalikes
from decoders.verdict.inner_moves import hidden_moves
from decoders.verdict.redundancy import control_groups
from decoders.verdict.result import Finding, Verdict
from decoders.verdict.steps import Memory, Steps
from decoders.verdict.stray_labels import stray_share
from decoders.verdict.sufficiency import Result, Sufficiency

# The shares of steps, actions or labels from which a check fails.
MOST_STRAY = MOST_REDUNDANT = MOST_NOVEL = 0.1
MOST_UNSURE, MOST_UNTRIED, MOST_HIDDEN = 0.15, 0.25, 0.01
MOST_UNRELATED = 0.3
TRACKED_STEPS, MOST_CORRELATED = 10_000, 0.1
MOST_UNTESTED = 0.75  # of the states, since data can test more of them than it can find
FEWEST_INDEPENDENT = 16  # stretches, which all miss a third of the states once in 200 logs
NAMED_STATES = 8
FEW_NUMBERS = 8  # in an observation, which leave a network nothing to untangle
NEURAL = 'method="neural", which can learn what a linear map cannot'


@dataclass(frozen=True, eq=False)
class Examination:
    """The checks of one answer.

    Attributes:
        memory, disagreement: As for `judge`.
        approximate: Whether the states are cells of a continuous state.
    """

    log: Log
    steps: Steps
    model: LatentModel
    encoder: Encoder
    memory: Memory | None
    disagreement: float | None
    approximate: bool

    def of_the_states(self, verdict: Verdict) -> Iterator[Finding]:
        """Whether anything but the states predicts what happens next."""
        targets, moves = self.tests.effects, self.steps.moves
        if self.is_counted and verdict.helps and len(moves):  # else the table has said as much
            labels = self.encoder.predict(self.log.counts.contexts.values)
            targets = [*targets, self.tests.next_observation(self.log.counts, labels)]
        if results := self.tests.observation(targets):
            yield self._missing_states(_worst(results))
        yield from self._history(of_ids=verdict.helps)
        if self.steps.past is not None and len(moves):
            yield self._stray_labels()
            if self.vectors is not None and self.has_actions and not self.approximate:
                yield self._hidden_moves(self.vectors)

    def of_the_log(self) -> Iterator[Finding]:
        """Whether the log can support these states, and a plan on them."""
        if self.has_actions:
            # States with memory that act alike must still differ in the symbols that they emit.
            if len(self.steps.moves) and self.memory is None:
                yield self._extra_states()
            tests = self.tests
            if results := tests.observation(tests.choices) + tests.history(tests.choices):
                yield self._policy(_worst(results))
            yield self._coverage()
        yield self._novelty()
        if (episodes := self.log.episodes) is not None and episodes.n_episodes < FEWEST_INDEPENDENT:
            yield self._mixing(episodes.n_episodes)
        doubts = [self._resolution()]
        doubts += [] if self.disagreement is None else [self._stability(self.disagreement)]
        yield max(doubts, key=lambda finding: finding.size / finding.limit)
        yield self._untested()

    def rest_is_exogenous(self, verdict: Verdict, results: Sequence[Finding]) -> bool:
        """Whether all that a table predicts beyond the states is of no use for control."""
        return (
            self.has_actions
            and verdict.abstraction > verdict.one_state
            and all(result.size <= result.limit for result in results)
            and not self.tests.actions_move_the_rest()
        )

    def without_structure(self, verdict: Verdict) -> Iterator[Finding]:
        """What to say of states that predict no better than one."""
        failed = [one for one in self._history(of_ids=True) if one.size > one.limit]
        yield from failed
        yield Finding(
            "structure",
            0.0,
            0.0,
            f"The states gain {verdict.abstraction - verdict.one_state:.3f} nats a transition over "
            f"one state, which may be chance. This much data can show about {self.visible:,}.",
            "The past predicts more: try memory=True."
            if failed
            else f"Log more steps{self._or_neural}.",
        )

    def _missing_states(self, result: Result) -> Finding:
        states = _most_affected(result.gain.by_state)
        text = f"{_still_predicts(result)} Most of that is in {_named(states)}."
        is_everywhere = len(states) > max(self.model.n_states / 4, NAMED_STATES)
        if is_everywhere and not self.is_counted and not self.approximate:
            text += " If the true state is continuous, these states only approximate it."
        return _finding("missing states", result, text, self._split_them, states)

    def _history(self, of_ids: bool) -> Iterator[Finding]:
        tests = self.tests
        if not len(self.steps):
            return
        results = tests.history(tests.effects) + tests.cues(tests.effects)
        if not (results := results + tests.history_beside_ids(of_ids)):
            return
        states = _most_affected((result := _worst(results)).gain.by_state)
        text = f"{_still_predicts(result)} Most of that is in {_named(states)}."
        remedy = f"Single observations do not seem to show it: try memory=True{self._or_neural}."
        if self.memory is not None:
            remedy = "Log more steps, and give memory=True if you gave history."
        elif result.excess > 1 and tests.observations_show_history():
            remedy = (
                "Observations show some of it, so a larger n_states would help, and so would "
                f"memory=True{self._or_neural}."
            )
        yield _finding("history", result, text, remedy, states)

    def _stray_labels(self) -> Finding:
        moves = self.steps.moves
        if not self.is_counted:  # where states overlap, labels that are in doubt must often stray
            moves = moves.select(moves.items.doubt[moves.now] < MOST_STRAY)
        share = stray_share(moves) if len(moves) else 0.0
        return Finding(
            "stray labels",
            share,
            MOST_STRAY + self.steps.doubt,
            f"About {share:.0%} of the labels fit neither the step before nor the step after.",
            f"The map or the log is noisy: log more steps{self._or_neural}.",
        )

    def _hidden_moves(self, vectors: np.ndarray) -> Finding:
        shares = hidden_moves(self.steps.moves, vectors)
        states = _most_affected(shares)
        return Finding(
            "hidden moves",
            float(shares.sum()),
            MOST_HIDDEN + self.steps.doubt,
            f"In at least {shares.sum():.0%} of the steps, the action changes the observation but "
            f"not the state. Most of them are in {_named(states)}.",
            self._split_them,
            tuple(states),
        )

    def _extra_states(self) -> Finding:
        n_states = self.model.n_states
        group = control_groups(self.steps)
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
        share = coverage.untried_share(self.model)
        text = f"In a typical state, {share:.0%} of the actions were tried once or never."
        return Finding(
            "coverage", share, MOST_UNTRIED, text, "Log more steps, with more varied actions."
        )

    def _novelty(self) -> Finding:
        steps, what, item = self.steps, "states", self.steps.state
        if steps.items.context is not None:
            what, item = "observations", steps.items.context[steps.now]
        share = coverage.novel_share(item, steps.unit)
        text = f"New {what} keep arriving: about {share:.0%} of further steps will meet one."
        return Finding("new observations", share, MOST_NOVEL, text, "Log more episodes.")

    def _mixing(self, n_episodes: int) -> Finding:
        stretches = coverage.independent_stretches(self.model, n_episodes, self.log.n_steps)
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
        n_states, share = self.model.n_states, (self.tracked_errors or [self.steps.doubt])[-1]
        return Finding(
            "hidden states",
            share,
            MOST_UNSURE,
            f"The {n_states:,} states are at the edge of what the data shows: {share:.0%} of the "
            f"labels are in doubt. Fainter states may hide below them, and no more than about "
            f"{self.visible:,} could have been seen.",
            "Log more steps, and see whether the states stay the same.",
        )

    def _untested(self) -> Finding:
        n_states = self.model.n_states
        return Finding(
            "untested states",
            max(1 - self.visible / n_states, 0),
            MOST_UNTESTED,
            f"This much data can tell about {self.visible:,} states apart, so the checks would "
            f"pass these {n_states:,} even if they were wrong.",
            "Log more steps.",
        )

    def _stability(self, disagreement: float) -> Finding:
        return Finding(
            "hidden states",
            disagreement,
            MOST_UNRELATED,
            "With another seed and part of the log, the method finds other states. The data has "
            "several answers, or none.",
            "Let the data choose the number of states, or log more steps.",
        )

    @cached_property
    def visible(self) -> int:
        visits = self.log.counts.visits if self.is_counted else None
        return coverage.visible_states(self.model, self.log.n_steps, visits)

    @cached_property
    def tracked_errors(self) -> tuple[float, float] | None:
        """The doubt about single observations, and what filtering leaves of it.

        A context's doubt is the same at each of its visits, so neighbours add nothing to it.
        Nor do they where errors persist from step to step, as in cells of something that drifts.
        States with memory are filtered already.
        """
        if self.memory is not None or self.is_counted or self.steps.doubt < MOST_HIDDEN:
            return None
        from decoders.model.inference import infer

        log = self.log.sample(TRACKED_STEPS)
        assert log.episodes is not None
        proba, episodes = self.encoder.beliefs(log.observations), log.episodes
        evidence = proba / self.model.occupancy
        filtered, smoothed = (
            infer(self.model, evidence, episodes, log.action, smooth=smooth).beliefs[
                episodes.is_logged
            ]
            for smooth in (False, True)
        )
        errors = proba - smoothed @ np.linalg.lstsq(smoothed, proba)[0]
        before, after = episodes.before_and_after(errors)
        if np.nansum(before * after) > MOST_CORRELATED * np.sum(errors**2):
            return None
        return self.steps.doubt, float(1 - filtered.max(axis=1).mean())

    @cached_property
    def vectors(self) -> np.ndarray | None:
        """The sampled observations as numbers, unless they are counted."""
        try:
            return (
                None if self.is_counted else features(self.log.observations, self.steps.items.rows)
            )
        except ValueError:  # only a user's encoder or map can read these observations
            return None

    @cached_property
    def tests(self) -> Sufficiency:
        steps = self.steps
        if self.vectors is None:
            return Sufficiency(steps, steps.items.context, None)
        return Sufficiency(
            steps, cells_of(steps, self.vectors), lookalikes(steps.items.state, self.vectors)
        )

    @property
    def is_counted(self) -> bool:
        return self.steps.items.context is not None

    @property
    def has_actions(self) -> bool:
        return bool(np.ptp(self.steps.action))

    @property
    def _split_them(self) -> str:
        return f"Split those states: give a larger n_states, or log more steps{self._or_neural}."

    @property
    def _or_neural(self) -> str:
        if self.is_counted or self.approximate:
            return ""
        width = sum(part[:1].size for part in batches.leaves(self.log.observations))
        return (
            f"; or try {NEURAL}"
            if width > FEW_NUMBERS and getattr(self.encoder, "network", None) is None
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
