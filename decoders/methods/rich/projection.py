"""Find the few directions of the observations that take part in the dynamics.

Each kind of evidence is a matrix of cross-moments with whitened observations, scaled so that
noise alone would make its entries standard normal. A direction counts if it stands well clear of
the largest singular value of such noise.
"""

from dataclasses import dataclass

import numpy as np

from decoders.methods.rich.chains import Chains
from decoders.support.chunking import chunks

# A direction counts when it exceeds the mean of the noise by this many times what noise can.
CLEAR = 1.5
# A direction that predicts itself is a distractor, unless this share of it involves the others.
INVOLVEMENT = 0.03
MOST_EXTENSIONS = 6
# A signal of this size for each component fixes its direction to within a few per cent.
PRECISE = 100
LEAST_ERROR = 0.2


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over the steps of each action, where x is (1, z) before a step and y is z after it.

    Attributes:
        square, cross: Σ xxᵀ and Σ xyᵀ, as (A, 1 + d, 1 + d) and (A, 1 + d, d).
        outcomes: One row Σ z·o / √n for each standardised reward or ending o.
    """

    square: np.ndarray
    cross: np.ndarray
    outcomes: np.ndarray

    @classmethod
    def of(cls, white: np.ndarray, chains: Chains) -> "Moments":
        width, action = white.shape[1], chains.action[chains.steps]
        taken = np.unique(action)
        square = np.zeros((len(taken), width + 1, width + 1))
        cross = np.zeros((len(taken), width + 1, width))
        outcomes = [_correlation(white, chains.steps + 1, chains.final[chains.steps + 1])]
        for k, value in enumerate(taken):
            steps = chains.steps[action == value]
            for part in chunks(len(steps), width):
                before = np.ones((len(steps[part]), width + 1), np.float32)
                before[:, 1:] = white[steps[part]]
                square[k] += before.T @ before
                cross[k] += before.T @ white[steps[part] + 1]
            outcomes.append(_correlation(white, steps, chains.reward[steps]))
        return cls(square, cross, np.concatenate(outcomes))

    @property
    def width(self) -> int:
        return self.cross.shape[2]

    def leading(self, width: int) -> "Moments":
        rows = slice(width + 1)
        square, cross = self.square[:, rows, rows], self.cross[:, rows, :width]
        return Moments(square, cross, self.outcomes[:, :width])

    def per_action(self, sums: np.ndarray) -> np.ndarray:
        """Scale to unit noise. Rare actions count for less, since their noise is not normal."""
        return sums / np.sqrt(self.square[:, :1, :1] + 2 * self.width)

    def action_effects(self) -> np.ndarray:
        """What the action adds to a linear prediction of y from x, as (A, 1 + d, d).

        Working with the prediction's errors keeps this at zero for anything that actions do not
        move, even when the behaviour policy depends on the state.
        """
        square = self.square.sum(axis=0)
        ridge = 1e-5 * square[0, 0] * np.eye(len(square))
        pooled = np.linalg.solve(square + ridge, self.cross.sum(axis=0))
        # Where little is left to predict, as in slow dynamics, a small effect already stands out.
        explained, axes = np.linalg.eigh(pooled.T @ square @ pooled / square[0, 0])
        to_unit_errors = axes / np.sqrt(np.maximum(1 - explained, LEAST_ERROR)) @ axes.T
        return self.per_action(self.cross - self.square @ pooled) @ to_unit_errors

    def lag_covariances(self) -> np.ndarray:
        """The covariance of z before and after each action, as (A, d, d)."""
        means = self.square[:, 1:, :1] / self.square[:, :1, :1]
        return self.per_action(self.cross[:, 1:] - means * self.cross[:, :1])

    def pooled(self) -> "Moments":
        return Moments(self.square.sum(axis=0)[None], self.cross.sum(axis=0)[None], self.outcomes)


def controlled_directions(moments: Moments) -> np.ndarray:
    """An orthogonal basis of what actions move, and of whatever pays or interacts with it."""
    if len(moments.cross) < 2:
        return np.zeros((moments.width, 0))
    found = [_by_control(moments.leading(width)) for width in _widths(moments.width)]
    best = max(found, key=lambda signal: np.sum(signal**2))
    if not best.size:
        return np.zeros((moments.width, 0))

    moments = moments.leading(len(best))
    seeds = [best, _by_outcomes(moments)]
    basis = _span(seeds)
    lagged = moments.lag_covariances()
    predictable = _both_ways(moments.pooled().lag_covariances())
    for _ in range(MOST_EXTENSIONS):
        partners = np.hstack([*(lagged @ basis), *(lagged.mT @ basis)])
        involved = partners @ partners.T - INVOLVEMENT * predictable
        basis, rank = _span([*seeds, _signal(involved, partners.shape[1])]), basis.shape[1]
        if basis.shape[1] <= rank:
            break
    return basis


def predictable_directions(moments: Moments) -> np.ndarray:
    """An orthogonal basis of what predicts, or is predicted by, its neighbours in time."""

    def signals(part: Moments) -> list[np.ndarray]:
        return [
            _signal(_both_ways(part.pooled().lag_covariances()), 2 * part.width),
            _by_outcomes(part),
        ]

    found = [signals(moments.leading(width)) for width in _widths(moments.width)]
    return _span(max(found, key=lambda parts: sum(np.sum(part**2) for part in parts)))


def paying_directions(moments: Moments) -> np.ndarray:
    """An orthogonal basis of what predicts rewards and endings."""
    return _span([_by_outcomes(moments)])


def _by_outcomes(moments: Moments) -> np.ndarray:
    return _signal(moments.outcomes.T @ moments.outcomes, len(moments.outcomes))


def _by_control(moments: Moments) -> np.ndarray:
    effects = moments.action_effects()
    contrasts, shifts = len(effects) - 1, effects[:, 0]
    interplay = _signal(_both_ways(effects[:, 1:]), 2 * contrasts * moments.width)
    return np.hstack([interplay, _signal(shifts.T @ shifts, contrasts)])


def _widths(width: int) -> list[int]:
    """How many leading components to try. Fewer hold less noise, and may hold all the signal."""
    return sorted({-(-width // 2**halvings) for halvings in range(width.bit_length())})


def _both_ways(matrices: np.ndarray) -> np.ndarray:
    return sum((matrix @ matrix.T + matrix.T @ matrix for matrix in matrices), np.zeros(1))


def _noise_range(width: int, n_columns: int) -> float:
    """How far the top eigenvalue of GGᵀ may exceed the mean, for a standard normal G."""
    return (np.sqrt(width) + np.sqrt(n_columns) + 1) ** 2 - n_columns


def _signal(scatter: np.ndarray, n_columns: int) -> np.ndarray:
    """The directions of GGᵀ that stand clear of noise, each as long as the root of its excess."""
    values, vectors = np.linalg.eigh(scatter)
    excess = values - n_columns - CLEAR * _noise_range(len(scatter), n_columns)
    return vectors[:, excess > 0] * np.sqrt(values[excess > 0] - n_columns)


def _span(signals: list[np.ndarray]) -> np.ndarray:
    """Orthogonal directions for all the signals, shortened where their estimates are rough.

    Two estimates of one direction differ by their errors, which must not count as another.
    """
    joined = np.hstack(signals)
    units = joined / np.linalg.norm(joined, axis=0)
    rank = np.count_nonzero(np.linalg.svd(units, compute_uv=False) ** 2 > 0.5)
    vectors, strength, _ = np.linalg.svd(joined, full_matrices=False)
    return vectors[:, :rank] * np.minimum(strength[:rank] / np.sqrt(PRECISE * len(joined)), 1)


def _correlation(white: np.ndarray, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """One row, or none if the values never differ."""
    if values.min() == values.max():
        return np.empty((0, white.shape[1]))
    centred = values - values.mean()
    centred /= np.abs(centred).max()
    weights = np.zeros((1, len(white)), np.float32)
    weights[0, positions] = centred / np.linalg.norm(centred)
    return weights @ white
