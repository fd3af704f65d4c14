"""A first guess at the states: cut each view into cells, merge them, and keep the best."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decoders.methods.vectors.cells import Cells, hidden_gaps
from decoders.methods.vectors.features import Features
from decoders.methods.vectors.merging import MergePath
from decoders.methods.vectors.objective import Score, choose, is_clear
from decoders.methods.vectors.profiles import Profiles
from decoders.methods.vectors.proposals import View, loudest_view, predictable_views
from decoders.support.kmeans import nearest

FEWEST_CELLS, CELLS_PER_DIRECTION, MOST_CELLS = 40, 8, 400
SMALLEST_CELL = 12  # on average
# Cells can cover a space this small, whichever of its directions matter.
FEW_DIMENSIONS = 3
MOST_ROUNDS, MOST_WIDENINGS = 5, 8
MOST_WORK = 2_000  # cells merged in one view, after which each start gets a single round
FIRM = 0.4


class Guess(NamedTuple):
    """The cells of a view, how they merge, and the held-out score of `n_states` groups of them."""

    view: View
    cells: Cells
    path: MergePath
    n_states: int
    score: Score

    @property
    def beliefs(self) -> np.ndarray:
        """Probabilities of the states for the training rows, as (N, S)."""
        return self.path.membership(self.n_states).astype(np.float32)[self.cells.labels]


def best_guess(
    features: Features, views: Iterable[View], n_states: int | None, rng: np.random.Generator
) -> Guess | None:
    """The best partition of any view. Only where control shows nothing does prediction decide."""
    guesses: list[Guess] = []

    def has_control() -> bool:
        is_shown = (g.view.is_controlled or is_clear(g.score.control) for g in guesses)
        return features.training.n_actions > 1 and any(is_shown)

    def best() -> Guess | None:
        return guesses[choose([g.score for g in guesses], has_control())] if guesses else None

    def consider(views: Iterable[View]) -> None:
        for view in views:
            found = _Search(view, n_states, rng).guesses(best(), has_control())
            guesses.extend(guess for guess in found if guess.path.best > 1)

    consider(views)
    if not any(is_clear(guess.score.control) for guess in guesses):
        if features.training.n_actions > 1:
            guesses[:] = [guess for guess in guesses if guess.view.is_controlled]
        consider(predictable_views(features, rng))
    if not guesses and n_states:
        guesses += _Search(loudest_view(features, max(n_states, 8)), n_states, rng).guesses()
        if not guesses:
            raise ValueError(
                f"more states ({n_states:,}) than there are different observations to learn from"
            )
    return best()


@dataclass(eq=False)
class _Search:
    """The partitions of one view."""

    view: View
    n_states: int | None
    rng: np.random.Generator
    work: int = 0

    def guesses(self, rival: Guess | None = None, by_control: bool = True) -> Iterator[Guess]:
        """Nothing, if neither the cells nor their first groupings come near the rival."""
        points, features = self.view.points, self.view.features
        # Dynamics of rank r have at least r + 1 states. Rough directions may hold distractors.
        training = points[: len(features.training)]
        firm = training[:, training.var(axis=0) > FIRM]
        if points.shape[1] < features.white.shape[1] <= FEW_DIMENSIONS:
            points = features.white
        if (cut := self._cut(points)) is None:
            return
        coarse, clouds = cut.cells.grouped(firm, firm.shape[1] + 1), cut.cells.clouds()
        starts = [coarse, clouds] if clouds.max() > coarse.max() else [coarse]
        if rival is not None and not (self.view.is_controlled and len(coarse) < 2 * FEWEST_CELLS):
            scores = (self._score(g[cut.labels]) for g in [*starts, np.arange(len(coarse))])
            gains, bar = (
                (score.gains(by_control) for score in scores),
                rival.score.gains(by_control),
            )
            is_vouched = self.view.is_controlled
            if not any((is_vouched or is_clear(g)) and not is_clear(bar - g) for g in gains):
                return
        # A policy that looks at a distractor marks the past with it, but not the future.
        tries = [(start, features.behaviour.is_blind) for start in starts]
        if not features.behaviour.is_blind:
            tries.append((coarse, True))
        if (moved := self.view.moved) is not None and moved.shape[1] < points.shape[
            1
        ] < FEWEST_CELLS:
            tries.append((cut.cells.grouped(moved[: len(training)], moved.shape[1] + 1), False))
        for start, past in tries:
            yield from self._grown(cut, start[cut.cells.labels], past)

    def _grown(self, cut: "_Cut", labels: np.ndarray, past: bool) -> Iterator[Guess]:
        """Widen the view while that shows more states. Gives the last stage, and the first."""
        white = self.view.features.white
        path = self._merge(cut.cells, labels, past)
        stages = [(cut, path)]
        may_widen = cut.points.shape[1] < min(white.shape[1], MOST_CELLS / CELLS_PER_DIRECTION)
        for _ in range(MOST_WIDENINGS if path.best > 1 and may_widen else 0):
            if self.work > MOST_WORK:
                break
            labels = path.labels()[cut.cells.labels]
            hidden, labels = hidden_gaps(white[: len(labels)], labels, self.rng)
            if not hidden.size or not (wider := self._cut(np.hstack([cut.points, white @ hidden]))):
                break
            if (longer := self._merge(wider.cells, labels, past)).best <= path.best:
                break
            cut, path = wider, longer
            stages = [(cut, path), stages[-1]]
        for cut, path in stages:
            count = self.n_states or path.best
            score = self._score(path.labels(count)[cut.labels])
            if self.view.features.network is not None and not self.n_states:
                count, score = self._fewest(cut, path, score)
            yield Guess(self.view._replace(points=cut.points), cut.cells, path, count, score)

    def _fewest(self, cut: "_Cut", path: MergePath, score: Score) -> tuple[int, Score]:
        """The fewest groups that held-out runs find as good.

        A network has learned the accidents of the training runs, so these speak for too many.
        """
        count, bar = path.best, score.prediction
        while count > 2:
            fewer = self._score(path.labels(count - 1)[cut.labels])
            if is_clear(bar - fewer.prediction):
                break
            count, score = count - 1, fewer
        return count, score

    def _cut(self, points: np.ndarray) -> "_Cut | None":
        """None, if the points are too few to show the states that were asked for."""
        training, held_out = np.split(points, [len(self.view.features.training)])
        count = np.clip(CELLS_PER_DIRECTION * (points.shape[1] + 1), FEWEST_CELLS, MOST_CELLS)
        count = max(min(count, len(training) // SMALLEST_CELL), 2 * (self.n_states or 1))
        cells = Cells.of(training, count, self.rng)
        if len(cells.centres) < (self.n_states or 1):
            return None
        tested = nearest(held_out, cells.centres.astype(np.float32))
        return _Cut(points, cells, np.concatenate([cells.labels, tested]))

    def _merge(self, cells: Cells, labels: np.ndarray, past: bool) -> MergePath:
        """Merge cells by how they lead to coarse labels, and again with the result as the labels.

        The cells themselves would not do as labels. Two cells that differ only in a slow
        distractor each lead to their own kind, and would stay apart.
        """
        chains, found = self.view.features.training, labels.max() + 1
        for _ in range(MOST_ROUNDS):
            profiles = Profiles.of(chains, cells.labels, len(cells.centres), labels, past)
            path = MergePath.of(cells, profiles)
            self.work += len(cells.centres)
            if path.best in (1, found) or self.work > MOST_WORK:
                break
            found, labels = path.best, path.labels()[cells.labels]
        return path

    def _score(self, labels: np.ndarray) -> Score:
        features = self.view.features
        return Score.of(labels, features.training, features.held_out, features.behaviour)


class _Cut(NamedTuple):
    """Points, the cells of the training ones, and the cell of every one."""

    points: np.ndarray
    cells: Cells
    labels: np.ndarray
