"""Try views until one gives states that leave nothing to mend, and keep the best."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from decoders.methods.vectors.objective import FEWER, Score, best_of, has_idle_process, is_clear
from decoders.methods.vectors.proposals import View
from decoders.methods.vectors.search import Guess, best_guess
from decoders.methods.vectors.states import States
from decoders.model.latent_model import LatentModel
from decoders.verdict.result import Verdict

# No other view could mend what these checks find.
OF_THE_LOG = {"logging policy", "coverage", "mixing", "new observations", "untested states"}


class Examined(NamedTuple):
    """The verdict on some states, their model, and their groups if it finds extra states."""

    verdict: Verdict
    model: LatentModel
    group: np.ndarray | None


class Candidate(NamedTuple):
    """Refined states. Those that are `sound` are sure of their labels, and pass the checks."""

    states: States
    score: Score
    is_sound: bool

    def may_lose_to(self, rough: Score) -> bool:
        """Whether a guess is worth refining, which takes long and does not double its control.

        Sound states can only be too many or too few.
        """
        if self.score.shows_control and is_clear(self.score.control - 2 * rough.control):
            return False
        is_smaller = rough.breadth <= FEWER * self.score.breadth
        return not self.is_sound or is_smaller or self.score.misses(rough)


def best_states(
    views: Iterable[View],
    n_states: int | None,
    examine: Callable[[States], Examined],
    rng: np.random.Generator,
) -> States | None:
    """The best states of the views, or None if no view shows any."""
    found: list[Candidate] = []

    def is_final(states: States) -> bool:
        verdict, model, group = examine(states)
        if not n_states and (verdict.outcome == "no structure" or model.n_states == 1):
            return False
        failed = {finding.check for finding in verdict.findings} - OF_THE_LOG
        found.append(Candidate(states, states.score(), states.is_sure and not failed))
        if not n_states and group is not None and group.any():
            return is_final(states.merged(group, rng))
        return found[-1].is_sound and best() is states and not has_idle_process(model)

    def best() -> States:
        ranked = sorted(found, key=lambda candidate: not candidate.is_sound)  # who wins a tie
        return ranked[best_of([candidate.score for candidate in ranked])].states

    for guess in _guesses(views, n_states, rng):
        if all(candidate.may_lose_to(guess.score) for candidate in found):
            states = States.of(guess, n_states is not None, rng)
            if is_final(states) and not guess.view.has_siblings:
                break
    return best() if found else None


def _guesses(
    views: Iterable[View], n_states: int | None, rng: np.random.Generator
) -> Iterator[Guess]:
    """The guess of each view. Those that look like a distractor come last."""
    waiting = []
    for view in views:
        if (guess := best_guess(view, n_states, rng)) is None or guess.path.best == 1:
            continue
        if guess.score.is_mostly_idle:
            waiting.append(guess)
        else:
            yield guess
    yield from waiting
