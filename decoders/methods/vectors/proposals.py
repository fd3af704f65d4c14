"""Views of the observations in which the states may form clouds. The objective picks among them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decoders.encoders.radial import RadialBasis
from decoders.methods.vectors.features import Features
from decoders.methods.vectors.projection import (
    Moments,
    controlled_directions,
    moved_directions,
    predictable_directions,
    ranked_directions,
)
from decoders.methods.vectors.screening import relevant_coordinates
from decoders.support.whitening import WIDEST_EXACT, Whitening

RADIAL_WIDTH = 96
NARROWEST_SCREENED = 32
FIRM_CODES = 4  # the variance of the largest, so that those a third as long still count
FEW_DIRECTIONS, JUMP_WIDTH, MOST_JUMP_STEPS = 12, 64, 20_000
QUIET = 0.25  # the median step's squared length, over the mean's
LEAST_DRIFT = 2e-4  # of the largest


class View(NamedTuple):
    """Points to cluster, one for each row of the features that a classifier would then use.

    `is_controlled` says that the training runs showed actions or rewards to bear on the view.
    `moved` is the part that actions move. A policy that looks at a distractor ties it to the
    state, so that it can enter the points, but it never enters this.
    """

    name: str
    features: Features
    points: np.ndarray
    is_controlled: bool
    moved: np.ndarray | None = None


def controlled_views(features: Features, rng: np.random.Generator) -> Iterator[View]:
    """Views of what actions move and rewards follow, the simplest first."""
    if features.training.n_actions < 2:
        return
    if (sparse := _screened(features)) is not None:
        yield View("sparse", sparse, sparse.white, True)
    moments = Moments.of(features.white, features.training, features.behaviour.training)
    moved, controlled = moved_directions(moments), controlled_directions(moments)
    # With few directions, cells cover the products as well.
    if moved.shape[1] > FEW_DIRECTIONS and (jumps := _jumps(features, moved)) is not None:
        yield View("jumps", features, jumps, True)
    if controlled.size:
        guide = _projected(features.white, moved) if moved.size else None
        yield View("linear", features, _projected(features.white, controlled), True, guide)
    if (radial := _radial(features, rng)).size:
        moments = Moments.of(radial, features.training, features.behaviour.training)
        # Their tails are too heavy for the training runs alone to vouch for a direction.
        if (moved := moved_directions(moments)).size:
            yield View("radial", features, _projected(radial, moved), False)


def learned_views(features: Features, inverse: np.ndarray, codes: np.ndarray) -> Iterator[View]:
    """A network's codes for an inverse model as they are, and its action-centred ones by rank.

    The latter are cut off at two widths, since spare ones fill with products of the state and a
    slow distractor, which tell a little less.
    """
    n_rows = len(features.training)
    if features.training.n_actions > 1:
        centred = inverse - inverse.mean(axis=0)
        variance, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        if variance[-1] > 0:
            points = _projected(centred, axes) * np.float32(FIRM_CODES / variance[-1]) ** 0.5
            yield View("inverse codes", features, points, False)
    white = Whitening.fit(codes.__getitem__, n_rows, codes.shape[1]).apply(
        codes.__getitem__, len(codes)
    )
    if not white.size:
        return
    basis = ranked_directions(Moments.of(white, features.training, features.behaviour.training))
    for width in sorted({-(-len(basis) // parts) for parts in (2, 1)}):
        yield View("centred codes", features, _projected(white, basis[:, :width]), False)


def predictable_views(features: Features, rng: np.random.Generator) -> Iterator[View]:
    """Views of all that is predictable in time, slow distractors included."""
    for name, white in ("linear", features.white), ("radial", _radial(features, rng)):
        if white.shape[1]:
            basis = predictable_directions(Moments.of(white, features.training))
            if basis.size:
                yield View(f"{name}, predictable", features, _projected(white, basis), False)


def loudest_view(features: Features, width: int) -> View:
    """The largest differences in appearance, which states that were asked for can still follow."""
    spread = features.whitening.spread[:width]
    points = features.white[:, :width] * (spread / spread[0]).astype(np.float32)
    return View("loudest", features, points, False)


def _jumps(features: Features, moved: np.ndarray) -> np.ndarray | None:
    """The observations as they look, in units of their drift over steps that change no state.

    Whitening inflates faint products of the state and a distractor, as of a shape and a tint. Where
    most steps leave alone what actions can move, those steps show the products too.
    """
    white, steps = features.white, features.training.steps[:MOST_JUMP_STEPS]
    spread = features.whitening.spread.astype(np.float32)
    units = (moved / np.linalg.norm(moved, axis=0)).astype(np.float32)
    changes = white[steps + 1] - white[steps]
    sizes = ((changes[:, : len(units)] @ units @ (units.T * spread[: len(units)])) ** 2).sum(axis=1)
    if np.median(sizes) >= QUIET * sizes.mean():
        return None
    drift = (changes[sizes <= np.median(sizes)] * spread).astype(float)
    variance, axes = np.linalg.eigh(drift.T @ drift / len(drift))
    floor = LEAST_DRIFT * (variance[-1] + LEAST_DRIFT * spread[0] ** 2)
    basis, sizes, _ = np.linalg.svd(spread[:, None] * axes / np.sqrt(variance + floor))
    return _projected(white, (basis * sizes)[:, :JUMP_WIDTH])


def _projected(white: np.ndarray, basis: np.ndarray) -> np.ndarray:
    longest = np.linalg.norm(basis, axis=0).max()
    return white[:, : len(basis)] @ (basis / longest).astype(np.float32)


def _screened(features: Features) -> Features | None:
    """The features of the relevant coordinates, if that leaves out many."""
    whitening, chains = features.whitening, features.training
    varying = np.flatnonzero(whitening.basis.any(axis=1))
    if not NARROWEST_SCREENED <= len(varying) <= WIDEST_EXACT:
        return None
    vectors = features.read(slice(0, min(len(chains), 20_000_000 // len(varying))))
    is_relevant = relevant_coordinates(vectors[:, varying], chains, features.behaviour.training)
    if not 0 < is_relevant.sum() <= 0.75 * len(varying):
        return None
    return features.restricted(varying[is_relevant])


def _radial(features: Features, rng: np.random.Generator) -> np.ndarray:
    """Whitened radial basis functions of the observations."""
    n_rows, scales = len(features.training), np.diag(features.whitening.spread)
    count = min(RADIAL_WIDTH, n_rows // 50 + 2)
    lifted = RadialBasis.covering(features.white[:n_rows], scales, count, rng)(features.white)
    return Whitening.fit(lifted.__getitem__, n_rows, count).apply(lifted.__getitem__, len(lifted))
