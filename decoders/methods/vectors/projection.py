"""Find the few directions of the observations that take part in the dynamics.

Each kind of evidence is a matrix of cross-moments with whitened observations, scaled so that
noise alone would make its entries standard normal. A direction counts if it stands well clear of
the largest singular value of such noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh, solve
from scipy.sparse import csr_array

from decoders.methods.vectors.chains import Chains
from decoders.support.chunking import chunks

# A direction counts when it exceeds the mean of the noise by this many times what noise can.
CLEAR = 1.5
# A direction that predicts itself is a distractor, unless this share of it involves the others.
INVOLVEMENT = 0.03
MOST_EXTENSIONS = 6
# A signal of this size for each component fixes its direction to within a few per cent.
PRECISE = 100
LEAST_ERROR, LEAST_VARIANCE = 0.2, 0.01
MOST_WORK = 50_000_000_000  # steps × moments


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over the steps of each action, where x is (1, z) before a step and y is z after it.

    Attributes:
        sums: Σ x(x, y)ᵀ, as (A, 1 + d, 1 + 2d).
        surprises: The same over all steps, each weighted by u = 1[a] − π(a), and scaled so that
            noise makes their sum of squares that of A − 1 standard normal matrices.
        outcomes: One row Σ z·o / √n for each standardised reward or ending o.
    """

    sums: np.ndarray
    surprises: np.ndarray
    outcomes: np.ndarray

    @classmethod
    def of(cls, white: np.ndarray, chains: Chains, policy: np.ndarray | None = None) -> "Moments":
        """`policy` is the behaviour's, as (steps, A), or else the actions' frequencies."""
        width, steps = white.shape[1], chains.steps
        actions, taken, counts = np.unique(chains.taken, return_inverse=True, return_counts=True)

        def summed(steps: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            total = np.zeros((width + 1, 2 * width + 1))
            for part in chunks(len(steps), 2 * width):
                at = steps[part]
                both = np.hstack([np.ones((len(at), 1), np.float32), white[at], white[at + 1]])
                before = both[:, : width + 1]
                total += (before if weights is None else before * weights[part, None]).T @ both
            return total

        sums = np.array([summed(steps[taken == k]) for k in range(len(actions))])
        share = counts / len(steps)
        if policy is None or len(policy) == 1 or len(actions) < 2:
            surprises, variance = sums - share[:, None, None] * sums.sum(axis=0), counts
        else:
            used = steps[: MOST_WORK // sums.size]
            weights = (chains.action[used, None] == actions) - policy[: len(used), actions]
            surprises = np.array([summed(used, column) for column in weights.T])
            variance = (weights**2).sum(axis=0) / (1 - share)
        outcomes = [_correlation(white, steps + 1, chains.final[steps + 1])]
        for paid in (np.flatnonzero(chains.acted == action) for action in actions):
            outcomes.append(_correlation(white, paid, chains.reward[paid]))
        return cls(sums, surprises / _unit(variance, width), np.concatenate(outcomes))

    @property
    def width(self) -> int:
        return self.sums.shape[1] - 1

    @cached_property
    def narrower(self) -> list["Moments"]:
        """Those of ever more leading components. Fewer hold less noise, and may hold all signal."""
        widths = {-(-self.width // 2**halvings) for halvings in range(self.width.bit_length())}
        return [self._leading(width) for width in sorted(widths)]

    def _leading(self, width: int) -> "Moments":
        columns = np.r_[: width + 1, self.width + 1 : self.width + 1 + width]
        sums, surprises = (part[:, : width + 1, columns] for part in (self.sums, self.surprises))
        return Moments(sums, surprises, self.outcomes[:, :width])

    @cached_property
    def action_effects(self) -> np.ndarray:
        """What the action adds to a linear prediction of y from x, as (A, 1 + d, d).

        It multiplies the surprise of the action by the error of the prediction. So it is zero for
        anything that actions do not move, if either the policy or the prediction is right.
        """
        total, unit = self.sums.sum(axis=0), np.eye(self.width + 1, dtype=np.float32)
        square, cross = np.split((total / total[0, 0]).astype(np.float32), [len(unit)], axis=1)
        pooled = solve(square + 1e-5 * unit, cross, assume_a="gen")
        # Where little is left to predict, as in slow dynamics, a small effect already stands out.
        explained, axes = eigh(pooled.T @ square @ pooled, driver="evd")
        to_unit_errors = axes / np.sqrt(np.maximum(1 - explained, LEAST_ERROR)) @ axes.T
        errors = np.vstack([-pooled @ to_unit_errors, to_unit_errors])
        return self.surprises.astype(np.float32) @ errors

    def lag_covariances(self, pooled: bool = False) -> np.ndarray:
        """The covariance of z before and after each action as (A, d, d), or any as (1, d, d)."""
        sums = self.sums.sum(axis=0)[None] if pooled else self.sums
        means, cross = sums[:, 1:, :1] / sums[:, :1, :1], sums[:, :, self.width + 1 :]
        return (cross[:, 1:] - means * cross[:, :1]) / _unit(sums[:, 0, 0], self.width)


def _unit(variance: np.ndarray, width: int) -> np.ndarray:
    """The size of the noise. Rare actions count for less, since their noise is not normal."""
    return np.sqrt(variance + 2 * width)[:, None, None]


def moved_directions(moments: Moments) -> np.ndarray:
    """An orthogonal basis of what actions move."""

    def signal(part: Moments) -> np.ndarray:
        effects = part.action_effects
        scatter = (effects.mT @ effects).sum(axis=0)
        return _signal(scatter, (len(effects) - 1) * (part.width + 1))

    found = [signal(part) for part in moments.narrower]
    return _span([max(found, key=lambda signal: np.sum(signal**2))])


def controlled_directions(moments: Moments) -> np.ndarray:
    """An orthogonal basis of what actions move, and of whatever pays or interacts with it."""
    if len(moments.sums) < 2:
        return np.zeros((moments.width, 0))
    found = [_by_control(part) for part in moments.narrower]
    best = max(found, key=lambda signal: np.sum(signal**2))
    if not best.size:
        best = found[-1]
    moments = next(part for part in moments.narrower if part.width == len(best))
    seeds = [best, _by_outcomes(moments)]
    if not (basis := _span(seeds)).size:
        return basis
    lagged = moments.lag_covariances()
    predictable = _both_ways(moments.lag_covariances(pooled=True))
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
            _signal(_both_ways(part.lag_covariances(pooled=True)), 2 * part.width),
            _by_outcomes(part),
        ]

    found = [signals(part) for part in moments.narrower]
    return _span(max(found, key=lambda parts: sum(np.sum(part**2) for part in parts)))


def ranked_directions(moments: Moments) -> np.ndarray:
    """Every direction, as long as the root of what it tells of control, the longest first."""
    has_actions = len(moments.sums) > 1
    effects = moments.action_effects if has_actions else moments.lag_covariances()
    scatter = _both_ways(effects[:, -moments.width :]) + moments.outcomes.T @ moments.outcomes
    if has_actions:
        scatter += effects[:, 0].T @ effects[:, 0]
    values, vectors = np.linalg.eigh(scatter)
    return (vectors * np.sqrt(np.maximum(values, 1)))[:, ::-1]


def telling_directions(white: np.ndarray, labels: np.ndarray, chains: Chains) -> np.ndarray:
    """Directions along which the observations of some state still tell what its steps lead to."""
    steps, found = chains.steps, [np.empty((white.shape[1], 0))]
    pair = np.unique(labels[steps] * chains.n_actions + chains.taken, return_inverse=True)[1]
    errors = white[steps] - _means(pair, white[steps])[pair]
    variance, axes = np.linalg.eigh(errors.T @ errors / len(errors))
    to_unit = axes / np.sqrt(np.maximum(variance, 0) + LEAST_VARIANCE)
    for effect in labels[steps + 1], chains.level[steps]:
        _, first, kind = np.unique(pair * (effect.max() + 1) + effect, True, True)
        shifts = _means(kind, errors) * np.sqrt(np.bincount(kind))[:, None] @ to_unit
        for is_own in labels[steps[first]] == np.unique(labels[steps])[:, None]:
            freedom = is_own.sum() - len(np.unique(pair[first[is_own]]))
            least = freedom + 2 * CLEAR * _noise_range(white.shape[1], freedom)  # states are many
            if np.sum(shifts[is_own] ** 2) > least:
                _, sizes, axes = np.linalg.svd(shifts[is_own], full_matrices=False)
                found.append(to_unit @ axes[sizes**2 > least].T)
    joined = np.hstack(found)
    vectors, sizes, _ = np.linalg.svd(joined / np.linalg.norm(joined, axis=0), full_matrices=False)
    return vectors[:, sizes**2 > 0.5].astype(np.float32)


def _means(group: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return csr_array((1 / np.bincount(group)[group], (group, np.arange(len(group))))) @ vectors


def _by_outcomes(moments: Moments) -> np.ndarray:
    return _signal(moments.outcomes.T @ moments.outcomes, len(moments.outcomes))


def _by_control(moments: Moments) -> np.ndarray:
    effects = moments.action_effects
    contrasts, shifts = len(effects) - 1, effects[:, 0]
    interplay = _signal(_both_ways(effects[:, 1:]), 2 * contrasts * moments.width)
    return np.hstack([interplay, _signal(shifts.T @ shifts, contrasts)])


def _both_ways(matrices: np.ndarray) -> np.ndarray:
    return sum(
        (matrix @ matrix.T + matrix.T @ matrix for matrix in matrices), np.zeros(1, matrices.dtype)
    )


def _noise_range(width: int, n_columns: int) -> float:
    """How far the top eigenvalue of GGᵀ may exceed the mean, for a standard normal G."""
    return (np.sqrt(width) + np.sqrt(n_columns) + 1) ** 2 - n_columns


def _signal(scatter: np.ndarray, n_columns: int) -> np.ndarray:
    """The directions of GGᵀ that stand clear of noise, each as long as the root of its excess."""
    least = n_columns + CLEAR * _noise_range(len(scatter), n_columns)
    values, vectors = eigh(scatter, subset_by_value=(least, np.inf))
    return vectors * np.sqrt(values - n_columns, dtype=float)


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
