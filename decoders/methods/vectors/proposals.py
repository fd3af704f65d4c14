"""Views of the observations in which the states may form clouds. The objective picks among them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from decoders.data.vectors import Layout
from decoders.encoders.networks import Layers
from decoders.methods.vectors.features import Features
from decoders.methods.vectors.network import MOST_INPUTS, NOISE, trained
from decoders.methods.vectors.projection import (
    Moments,
    controlled_directions,
    moved_directions,
    predictable_directions,
    ranked_directions,
)
from decoders.methods.vectors.screening import relevant_coordinates
from decoders.support.whitening import WIDEST_EXACT, Whitening

# Cells can cover a space this small, whichever of its directions matter.
FEW_DIMENSIONS = 3
NARROWEST_SCREENED, FEWEST_TO_TRAIN = 32, 2_000
FIRM_CODES = 4  # the variance of the largest, so that those a third as long still count
FEW_DIRECTIONS, JUMP_WIDTH, MOST_JUMP_STEPS = 12, 64, 20_000
QUIET = 0.25  # the median step's squared length, over the mean's
LEAST_DRIFT = 2e-4  # of the largest


class View(NamedTuple):
    """Points to cluster, one for each row of the features that a classifier would then use.

    One that `has_siblings` is followed by others of the same network, which cost little more.
    """

    name: str
    features: Features
    points: np.ndarray
    has_siblings: bool = False


Proposer = Callable[[Features, Layout, np.random.Generator], Iterable[View]]


def views(
    features: Features, layout: Layout, rng: np.random.Generator, learn: Proposer | None
) -> Iterator[View]:
    """All the proposals, the cheapest first, each made only when it is asked for."""
    yield from learn(features, layout, rng) if learn else ()
    yield from controlled_views(features) if features.training.n_actions > 1 else ()
    # All that is predictable in time includes slow distractors.
    if (basis := predictable_directions(Moments.of(features.white, features.training))).size:
        yield View("predictable", features, _projected(features.white, basis))
    is_covered = basis.size and features.white.shape[1] <= FEW_DIMENSIONS
    if len(features.training) >= FEWEST_TO_TRAIN and not is_covered:
        yield from _network_view(features, rng)


def controlled_views(features: Features) -> Iterator[View]:
    """Views of what actions move and rewards follow, the simplest first."""
    if (sparse := _screened(features)) is not None:
        yield View("sparse", sparse, sparse.white)
    moments = Moments.of(features.white, features.training, features.behaviour.training)
    moved = moved_directions(moments)
    # With few directions, cells cover the products as well.
    if moved.shape[1] > FEW_DIRECTIONS and (jumps := _jumps(features, moved)) is not None:
        yield View("jumps", features, jumps)
    if (controlled := controlled_directions(moments)).size:
        yield View("linear", features, _projected(features.white, controlled))
    if features.repair is not None and features.white.shape[1] <= MOST_INPUTS:
        sizes = _sizes(features)
        moments = Moments.of(sizes.white, features.training, features.behaviour.training)
        if (moved := moved_directions(moments)).size:
            yield View("sizes", sizes, _projected(sizes.white, moved))


def _network_view(features: Features, rng: np.random.Generator) -> Iterator[View]:
    """The codes of a small network, with some of the noise that they were trained to bear."""
    learned, codes = trained(features, rng)
    codes = rng.normal(codes - codes.mean(axis=0), NOISE / 2).astype(np.float32)
    variance, axes = np.linalg.eigh(codes.T @ codes / len(codes))
    used = variance > (NOISE / 2) ** 2 * 1.2
    if used.any():
        yield View("network", learned, codes @ axes[:, used] / NOISE)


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
            yield View("inverse codes", features, points, has_siblings=True)
    white = Whitening.fit(codes.__getitem__, n_rows, codes.shape[1]).apply(
        codes.__getitem__, len(codes)
    )
    if not white.size:
        return
    basis = ranked_directions(Moments.of(white, features.training, features.behaviour.training))
    for width in sorted({-(-len(basis) // parts) for parts in (2, 1)}):
        yield View(
            "centred codes",
            features,
            _projected(white, basis[:, :width]),
            has_siblings=width < len(basis),
        )


def loudest_view(features: Features, width: int) -> View:
    """The largest differences in appearance, which states that were asked for can still follow."""
    spread = features.whitening.spread[: (width := max(width, FEW_DIRECTIONS))]
    points = features.white[:, :width] * (spread / spread[0]).astype(np.float32)
    return View("loudest", features, points)


def _sizes(features: Features) -> Features:
    """The features of how far each reading lies from its usual value."""
    vectors = features.read(slice(None))
    front = Layers.damped(vectors[: len(features.training)], "size")
    return features.through(front, front.inputs(vectors))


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
