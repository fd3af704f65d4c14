"""Mark out where the data lies, so that an abstraction knows an observation unlike it."""

import numpy as np

from decoders.encoders.novelty import Region
from decoders.methods.vectors.discriminants import canonical_axes
from decoders.support.kmeans import k_means, nearest
from decoders.support.whitening import Reader, Whitening

MOST_ROWS, MOST_NUMBERS = 4_000, 4_000_000
PROTOTYPES_PER_STATE, MOST_PROTOTYPES, PROTOTYPE_DIMENSIONS = 8, 128, 32
# A region reaches past this share of the data, by a part of that quantile's lead over the median.
COVERED, MARGIN = 0.997, 0.25
ROUNDING = 1e-3  # of the centres' squared length, so that noiseless points are inside


def regions_of(
    read: Reader,
    whitening: Whitening,
    white: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Region, ...]:
    """Three regions, each of which holds nearly all the data.

    `labels` are those of the first rows, and the others are held out.

    A new state may lie between the known ones, where distractors would hide it from all but the
    discriminant axes. It may differ along a direction that was quiet. Or it may light a
    coordinate that never varied, which only the observations as they are can show.
    """
    n_rows, white = len(white), white[: len(labels)]
    most = max(min(MOST_ROWS, MOST_NUMBERS // len(whitening.mean)), 300)

    def sample(start: int, stop: int) -> tuple[slice, np.ndarray]:
        rows = slice(start, stop, -(-(stop - start) // most) or 1)
        return rows, read(rows) - whitening.mean

    rows, centred = sample(0, len(labels))
    regions, prototypes = [], np.zeros(len(centred), int)
    if white.shape[1]:
        states = np.unique(labels, return_inverse=True)[1]
        _, means, axes, within = canonical_axes(white, np.eye(states.max() + 1, dtype="f")[states])
        axes /= np.sqrt(within)
        regions = [Region(whitening.basis @ axes, means @ axes), Region(whitening.basis, means)]
        looks = (white[rows] * whitening.spread)[:, :PROTOTYPE_DIMENSIONS]
        count = min(PROTOTYPES_PER_STATE * len(means), MOST_PROTOTYPES, len(looks) // 10 + 1)
        prototypes = nearest(looks, k_means(looks, count, rng))
    deviation = centred.std(axis=0)
    varies = deviation > 1e-9 * np.abs(whitening.mean)
    scale = 1 / np.where(varies, deviation, np.median(deviation[varies]) if varies.any() else 1)
    centres = [centred[prototypes == k].mean(axis=0) for k in np.unique(prototypes)]
    regions.append(Region(scale, scale * centres))

    samples = [centred]
    if n_rows > len(labels):
        samples.append(sample(len(labels), n_rows)[1])
    return tuple(_reaching(region, samples) for region in regions)


def _reaching(region: Region, samples: list[np.ndarray]) -> Region:
    quantiles = [np.quantile(region.distances(sample), [0.5, COVERED]) for sample in samples]
    reach = max(far + MARGIN * (far - usual) for usual, far in quantiles)
    slack = ROUNDING * np.median((region.centres**2).sum(axis=1)) + 1e-9
    return region._replace(reach=float(reach + slack))
