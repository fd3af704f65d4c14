"""If the states are right, nothing else predicts the next state, the outcome or the action."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from decoders.data.counts import Counts
from decoders.data.episodes import UNKNOWN
from decoders.verdict.cues import FEW_IDS, FEWEST_VISITS, Predicted, gains, visits
from decoders.verdict.gains import Gain, chance, entropy, gain, joint
from decoders.verdict.steps import Steps

# A gain is too small to matter below this share of its target's entropy.
TOLERANCE = 0.01
VISITS_TO_TELL = 100  # of a typical id, before it is tested along with the past
CUE_WORK = 500_000  # pairs of a cue and a step


class Target(NamedTuple):
    """Something that the states should predict as well as anything does.

    Attributes:
        steps: Flags for the steps that have it. The other arrays hold only those.
        values, given: Its value, and the state along with whatever else may predict it.
        coarse: The probability that the states give to each value.
        limit: The gain over that which is excused, in nats a step.
    """

    name: str
    steps: np.ndarray
    values: np.ndarray
    given: np.ndarray
    coarse: np.ndarray
    limit: float


class Result(NamedTuple):
    """What a predictor adds to the states in predicting a target."""

    predictor: str
    target: Target
    gain: Gain

    @property
    def excess(self) -> float:
        return self.gain.size / self.target.limit


@dataclass(frozen=True, eq=False)
class Sufficiency:
    """The tests on one sample.

    Attributes:
        cell: The context or the cell of each item. None where observations cannot be read.
        lookalike: For vectors, the state that each item looks most like.
    """

    steps: Steps
    cell: np.ndarray | None
    lookalike: np.ndarray | None

    def observation(self, targets: list[Target]) -> list[Result]:
        """What each step's own observation adds."""
        named = {"The observation": self.cell, "The look of the observation": self.lookalike}
        predictors = {name: of[self.steps.now] for name, of in named.items() if of is not None}
        return self._tested(predictors, targets)

    def history(self, targets: list[Target]) -> list[Result]:
        """What earlier steps add."""
        if (past := self.steps.past) is None:
            return []
        states = self.steps.items.state
        predictors = {
            "The previous step": joint(states[past.before], past.action),
            "The state two steps back": states[past.long_before],
            "The episode's first state": states[past.first],
        }
        if self.cell is not None:
            predictors["The episode's first observation"] = self.cell[past.first]
        return self._tested(predictors, targets)

    def cues(self, targets: list[Target]) -> list[Result]:
        """What the most telling earlier visit to a state adds, however long ago it was."""
        steps, state, results = self.steps, self.steps.items.state, []
        if steps.past is None or not targets:
            return []
        cues = list(visits(state, state if self.cell is None else self.cell))
        before, first = steps.now - 1, steps.past.first  # items are in the order of time
        for t in targets:
            columns = before[t.steps], first[t.steps], steps.state[t.steps], t.given, t.values
            if any(sizes := [one.size for one in gains(cues, Predicted(*columns), CUE_WORK)]):
                cue = cues[np.argmax(sizes)]
                results += self._tested({cue.name: cue.at(before, first)}, [t])
        return results

    def history_beside_ids(self, of_next: bool) -> list[Result]:
        """What the past adds to a step's own id, for the outcome and perhaps for the next id.

        States may merge ids that matter only together with the past, and so hide the need for it.
        """
        steps, past, context = self.steps, self.steps.past, self.steps.items.context
        if context is None or past is None:
            return []
        is_common = np.bincount(context)[context] >= FEWEST_VISITS
        ids = np.unique(np.where(is_common, context, -1), return_inverse=True)[1]
        known, targets = joint(ids[steps.now], steps.action), []
        if np.ptp(steps.outcome) and 0 < ids.max() <= len(steps) / VISITS_TO_TELL:
            targets.append(self._target("the reward or the ending", steps.outcome, known))
        if of_next and len(steps.moves) and 0 < ids.max() <= FEW_IDS:
            is_move = steps.after != UNKNOWN
            targets.append(self._target("the next observation", ids[steps.after], known, is_move))
        previous = {"The previous observation": joint(ids[past.before], past.action)}
        return self._tested(previous, targets) + self.cues(targets)

    def observations_show_history(self) -> bool:
        """Whether the observations of a state differ by where the episode came from."""
        steps, past = self.steps, self.steps.past
        if self.cell is None or past is None:
            return False
        cell, came_from = (
            self.cell[steps.now],
            (steps.state, steps.items.state[past.before], past.action),
        )
        return gain(cell, chance(cell, steps.state), came_from, steps.state).size > 0

    def actions_move_the_rest(self) -> bool:
        """Whether actions affect the next observation in a way that its state does not show."""
        moves, context = self.steps.moves, self.steps.items.context
        assert context is not None
        given = joint(context[moves.now], moves.next_state)
        coarse = chance(context[moves.after], given)
        moved = gain(context[moves.after], coarse, (given, moves.action), moves.state)
        return moved.size > TOLERANCE * -np.log(coarse).mean()

    @cached_property
    def effects(self) -> list[Target]:
        """The next state and the outcome, as far as they vary."""
        targets = [self._target("the reward or the ending", self.steps.outcome, self.steps.action)]
        if len(self.steps.moves):
            targets.insert(0, self._next_state)
        return [target for target in targets if np.ptp(target.values)]

    @cached_property
    def choices(self) -> list[Target]:
        """The action. A logger may well repeat its last one, which misleads nobody."""
        steps = self.steps
        last = np.zeros_like(steps.action) if steps.past is None else steps.past.action
        return [self._target("the action", steps.action, last)]

    def next_observation(self, counts: Counts, labels: np.ndarray) -> Target:
        """The next context, whose repeats betray states that are too faint to be found.

        `labels` are the states of the contexts of the counts, taken one at a time.
        """
        target, moves = self._next_state, self.steps.moves
        assert moves.items.context is not None
        context = moves.items.context[moves.after]
        arrivals = counts.arrivals
        emission = arrivals[context] / np.bincount(labels, arrivals)[labels[context]]
        limit = 2 * target.limit - TOLERANCE * np.log(emission).mean()  # two labels can be wrong
        return target._replace(
            name="the next observation",
            values=context,
            coarse=target.coarse * emission,
            limit=float(limit),
        )

    @cached_property
    def _next_state(self) -> Target:
        steps = self.steps
        reached = steps.items.symbol[steps.after]
        return self._target("the next state", reached, steps.action, steps.after != UNKNOWN)

    def _target(
        self, name: str, values: np.ndarray, known: np.ndarray, steps: np.ndarray | None = None
    ) -> Target:
        steps = np.ones(len(values), bool) if steps is None else steps
        state, values, known = self.steps.state[steps], values[steps], known[steps]
        given = joint(state, known)
        coarse, uncertainty = chance(values, given), entropy(values, known)
        # Wrong labels hide part of the state, by Fano's inequality at most this much, and each
        # nat of it is worth about as much as those that the labels do hold.
        error, shares = max(self.steps.doubt, 0), np.bincount(state) / len(state)
        hidden = entr(error) + entr(1 - error) + error * np.log(max(len(shares) - 1, 1))
        worth = (uncertainty + np.log(coarse).mean()) / max(entr(shares).sum(), 1e-9)
        limit = TOLERANCE * uncertainty + 2 * hidden * worth
        return Target(name, steps, values, given, coarse, max(float(limit), 1e-4))

    def _tested(self, predictors: Mapping[str, np.ndarray], targets: list[Target]) -> list[Result]:
        state, results = self.steps.state, []
        for (name, column), t in product(predictors.items(), targets):
            found = gain(t.values, t.coarse, (t.given, column[t.steps]), state[t.steps])
            # The size is an extrapolation, and nothing can add more than is left to predict.
            share = min(-np.log(t.coarse).mean() / max(found.size, 1e-12), 1)
            results.append(Result(name, t, Gain(share * found.by_state)))
        return results
