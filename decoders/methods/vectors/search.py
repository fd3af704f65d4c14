"""From a view to a partition: cut it into cells, merge them, and go on splitting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoders.methods.vectors.cells import Cells
from decoders.methods.vectors.merging import MergePath
from decoders.methods.vectors.objective import Score, best_of
from decoders.methods.vectors.profiles import Profiles
from decoders.methods.vectors.projection import telling_directions
from decoders.methods.vectors.proposals import FEW_DIMENSIONS, View
from decoders.support.kmeans import nearest
from decoders.support.limits import MAX_STATES

FEWEST_CELLS, CELLS_A_DIRECTION, SMALLEST_CELL = 40, 8, 12
MOST_WORK = 6_000  # cells merged in the rounds of one cut
FIRM = 0.4  # a direction with less variance is rough, and may hold distractors


@dataclass(frozen=True, eq=False)
class Guess:
    """The cells of a view, how they merge, and the number of states that was asked for."""

    view: View
    cells: Cells
    path: MergePath
    asked: int | None

    @classmethod
    def of(cls, view: View, cells: Cells, labels: np.ndarray, asked: int | None) -> "Guess":
        """Merge cells by how they lead to coarse labels, and again with the result as the labels.

        The cells themselves would not do as labels. Two cells that differ only in a slow
        distractor each lead to their own kind, and would stay apart.
        """
        features, size, seen = view.features, len(cells.centres), [1, labels.max() + 1]
        # A policy that looks at a distractor marks the past with it, but not the future.
        past = features.behaviour.is_blind
        while True:
            profiles = Profiles.of(features.training, cells.labels, size, labels, past)
            path = MergePath.of(cells, profiles, down_to=asked or MAX_STATES)
            if path.best in seen or size * len(seen) > MOST_WORK:
                return cls(view, cells, path, asked)
            seen, labels = [*seen, path.best], path.labels()[cells.labels]

    @property
    def n_states(self) -> int:
        return self.asked or min(self.path.best, MAX_STATES)

    @property
    def beliefs(self) -> np.ndarray:
        """Probabilities of the states for the training rows, as (N, S)."""
        return self.path.membership(self.n_states).astype(np.float32)[self.cells.labels]

    @cached_property
    def score(self) -> Score:
        features = self.view.features
        tested = nearest(self.view.points[len(features.training) :], self.cells.centres.astype("f"))
        labels = self.path.labels(self.n_states)[np.append(self.cells.labels, tested)]
        return Score.of(labels, features.training, features.held_out, features.behaviour)

    def finer(self, rng: np.random.Generator) -> "Guess | None":
        """A guess with more states, from more directions or more cells, if there is one."""
        features, points, size = self.view.features, self.view.points, len(self.cells.centres)
        labels, n_rows = self.path.labels()[self.cells.labels], len(features.training)
        if not features.is_trained:  # a network has learned the accidents of the training runs
            directions = telling_directions(features.white[:n_rows], labels, features.training)
            points = _widened(points, features.white @ directions)
        is_crowded = 3 * self.path.best > size < min(n_rows // SMALLEST_CELL, 2 * MAX_STATES)
        if self.path.best == 1 or (points is self.view.points and not is_crowded):
            return None
        cells = _cut(
            points[:n_rows], max(size, 3 * self.path.best * (1 + is_crowded)), self.asked, rng
        )
        if len(cells.centres) < (self.asked or 1):
            return None
        if is_crowded and (clouds := cells.clouds()).max() > labels.max():
            labels = clouds[cells.labels]
        found = Guess.of(self.view._replace(points=points), cells, labels, self.asked)
        return found if found.path.best > self.path.best else None


def best_guess(view: View, n_states: int | None, rng: np.random.Generator) -> Guess | None:
    """The best partition of a view, or None if it has too few different points."""
    features, n_rows = view.features, len(view.features.training)
    # Dynamics of rank r have at least r + 1 states.
    firm = view.points[:n_rows, view.points.var(axis=0) > FIRM]
    if view.points.shape[1] < features.white.shape[1] <= FEW_DIMENSIONS:
        view = view._replace(points=features.white)
    if len((cells := _cut(view.points[:n_rows], 0, n_states, rng)).centres) < (n_states or 1):
        return None
    coarse, clouds = cells.grouped(firm, firm.shape[1] + 1), cells.clouds()
    starts = [coarse, clouds] if clouds.max() > coarse.max() else [coarse]
    guesses = [Guess.of(view, cells, start[cells.labels], n_states) for start in starts]
    guess = guesses[best_of([guess.score for guess in guesses])]
    while finer := guess.finer(rng):
        if not best_of([guess.score, finer.score]):
            break  # the new states have only followed a distractor
        guess = finer
    return guess


def _widened(points: np.ndarray, more: np.ndarray) -> np.ndarray:
    """The points, with those of some further coordinates that are mostly new."""
    for column in more.T:
        rest = column - points @ np.linalg.lstsq(points.T @ points, points.T @ column)[0]
        if rest.var() > column.var() / 2:
            points = np.column_stack([points, rest])
    return points


def _cut(points: np.ndarray, fewest: int, n_states: int | None, rng: np.random.Generator) -> Cells:
    count = max(CELLS_A_DIRECTION * min(points.shape[1] + 1, FEWEST_CELLS), FEWEST_CELLS, fewest)
    return Cells.of(
        points,
        max(min(count, len(points) // SMALLEST_CELL, 2 * MAX_STATES), 2 * (n_states or 1)),
        rng,
    )
