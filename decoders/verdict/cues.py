"""Cues: what was seen earlier in an episode, however long ago, and how much it still predicts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decoders.verdict.gains import Gain, chance, gain, sharing

# Cues are compared on about so many pairs of a cue and a step, with enough steps of each kind.
MOST_WORK, FEWEST_OF_A_KIND = 10_000_000, 100
# So few ids, of those with enough visits, can each be a state.
FEW_IDS, FEWEST_VISITS = 32, 3


class Cue(NamedTuple):
    """The value at the latest of some positions of a run. It is 0 until the first of them.

    Attributes:
        positions: In increasing order.
        values: One number from 1 for each.
    """

    name: str
    positions: np.ndarray
    values: np.ndarray

    def latest(self, now: np.ndarray, first: np.ndarray) -> np.ndarray:
        """For the positions `now`, whose runs begin at `first`, the number of its latest from 1."""
        latest = np.searchsorted(self.positions, now, "right")
        return np.where(self.positions[latest - 1] >= first, latest, 0)

    def at(self, now: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Its value at those positions."""
        return np.append(0, self.values)[self.latest(now, first)]


class Predicted(NamedTuple):
    """Steps that cues may help to predict, with one entry a step.

    Attributes:
        now, first: As for `Cue.at`.
        state, given, target: The step's state, all that already predicts it, and what it did.
    """

    now: np.ndarray
    first: np.ndarray
    state: np.ndarray
    given: np.ndarray
    target: np.ndarray

    def select(self, rows: np.ndarray) -> "Predicted":
        return Predicted(*(column[rows] for column in self))


def visits(state: np.ndarray, look: np.ndarray) -> Iterator[Cue]:
    """For each state, whether it has been visited and, if its looks vary, how it last looked."""
    order = np.argsort(state, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(state[order])) + 1):
        own = state[positions[0]]
        yield Cue(f"An earlier visit to state {own}", positions, np.ones_like(positions))
        if np.ptp(look[positions]):
            yield Cue(f"The last observation in state {own}", positions, look[positions] + 1)


def gains(cues: list[Cue], steps: Predicted, work: float = MOST_WORK) -> list[Gain]:
    """What each cue adds in predicting a sample of the steps. The sizes only compare the cues."""
    if not cues or not len(given := steps.given):
        return [Gain(np.zeros(1))] * len(cues)
    rng, most = np.random.default_rng(0), work / len(cues)
    sizes, is_open = sharing(given), chance(steps.target, given) < 1
    quota = max(most / max((is_open / sizes).sum(), 1), FEWEST_OF_A_KIND)
    kept = np.flatnonzero(is_open & (rng.random(len(given)) * sizes < quota))
    kept = kept[rng.random(given.max() + 1)[given[kept]] * len(kept) < 2 * most]
    if not len(kept):
        return [Gain(np.zeros(1))] * len(cues)
    now, first, state, given, target = steps.select(kept)
    coarse = chance(target, given)
    return [gain(target, coarse, (given, cue.at(now, first)), state, len(cues)) for cue in cues]
