"""A first guess at the states: project, cut into cells, and merge those that behave alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decoders.abstraction.radial import Bumps
from decoders.methods.rich.cells import Cells, hidden_gaps
from decoders.methods.rich.chains import Chains
from decoders.methods.rich.merging import MergePath
from decoders.methods.rich.profiles import Profiles
from decoders.methods.rich.projection import Moments, controlled_directions, predictable_directions
from decoders.support.kmeans import k_means, nearest
from decoders.support.whitening import Whitening

FEWEST_CELLS, CELLS_PER_DIRECTION, MOST_CELLS = 40, 8, 600
SMALLEST_CELL = 12  # on average
# Cells can cover a space this small, whichever of its directions matter.
FEW_DIMENSIONS = 3
LIFTED_WIDTH = 96
MOST_ROUNDS = 5
FIRM = 0.4


class Guess(NamedTuple):
    """Probabilities of the states as (N, S), and the log-evidence of each number of states."""

    beliefs: np.ndarray
    evidence: dict[int, float]


def first_guess(
    white: np.ndarray,
    spread: np.ndarray,
    chains: Chains,
    n_states: int | None,
    rng: np.random.Generator,
) -> Guess:
    """Use the first view in which the dynamics tell any states apart."""

    def merge_cells(points: np.ndarray, labels: np.ndarray) -> tuple[Cells, MergePath]:
        count = np.clip(CELLS_PER_DIRECTION * (points.shape[1] + 1), FEWEST_CELLS, MOST_CELLS)
        count = max(min(count, len(points) // SMALLEST_CELL), 2 * (n_states or 1))
        cells = Cells.of(points, count, rng)
        return cells, _merge(cells, labels, chains)

    for view in _views(white, spread, chains, rng):
        if not view.shape[1]:
            continue
        points = white if view.shape[1] < white.shape[1] <= FEW_DIMENSIONS else view
        # Dynamics of rank r have at least r + 1 states. Rough directions may hold distractors.
        firm = view[:, view.var(axis=0) > FIRM]
        cells, path = merge_cells(points, nearest(firm, k_means(firm, firm.shape[1] + 1, rng)))
        for _ in range(MOST_ROUNDS if path.best > 1 and points is view else 0):
            labels = path.membership(path.best).argmax(axis=1)[cells.labels]
            if not (hidden := hidden_gaps(white, labels, rng)).size:
                break
            points = np.hstack([points, white @ hidden])
            wider = merge_cells(points, labels)
            if wider[1].best <= path.best:
                break
            cells, path = wider
        if path.best > 1 and len(cells.centres) >= (n_states or 1):
            break
    else:
        # States that were asked for can still follow the largest differences in appearance.
        view = (white * (spread / spread[0]).astype(np.float32))[:, : max(n_states or 1, 8)]
        cells, path = merge_cells(view, nearest(view, k_means(view, 2, rng)))
    if len(cells.centres) < (n_states or 1):
        raise ValueError(
            f"more states ({n_states:,}) than the {len(cells.centres):,} different observations "
            "that there are to learn from"
        )
    beliefs = path.membership(n_states or path.best).astype(np.float32)[cells.labels]
    return Guess(beliefs, path.evidence)


def _views(
    white: np.ndarray, spread: np.ndarray, chains: Chains, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Projections that may show the states. The earlier ones are proof against more distractors."""
    yield from _linear_views(white, chains)
    count = min(LIFTED_WIDTH, len(white) // 50 + 2)
    lifted = Bumps.covering(white, np.diag(spread), count, rng)(white)
    whitening = Whitening.fit(lifted.__getitem__, len(lifted), count)
    if len(whitening.spread):
        yield from _linear_views(whitening.apply(lifted.__getitem__, len(lifted)), chains)


def _linear_views(white: np.ndarray, chains: Chains) -> Iterator[np.ndarray]:
    moments = Moments.of(white, chains)
    for find in controlled_directions, predictable_directions:
        basis = find(moments).astype(np.float32)
        yield white[:, : len(basis)] @ (basis / np.linalg.norm(basis, axis=0).max(initial=1e-9))


def _merge(cells: Cells, labels: np.ndarray, chains: Chains) -> MergePath:
    """Merge cells by how they lead to coarse labels, and again with the result as the labels.

    The cells themselves would not do as labels. Two cells that differ only in a slow distractor
    each lead to their own kind, and would stay apart.
    """
    found = 0
    for _ in range(MOST_ROUNDS):
        path = MergePath.of(cells, Profiles.of(chains, cells.labels, len(cells.centres), labels))
        if path.best in (1, found):
            break
        found = path.best
        labels = path.membership(found).argmax(axis=1)[cells.labels]
    return path
