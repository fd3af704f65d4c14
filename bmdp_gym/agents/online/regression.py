"""The ridge regression of one step of LSVI-UCB, kept as sufficient statistics.

This module loads Numba, so it is imported only when an agent learns.
"""

import numpy as np

from bmdp_gym.agents.online.features import Context
from bmdp_gym.agents.online.interaction import with_room
from decoders.support.compiled import kernel
from decoders.support.limits import require_at_most


class StepRegression:
    """Regresses reward + V(next context) on φ, for any V, in a time that ignores the history.

    Contexts with equal features share a row. Only coordinates that were nonzero at this step are
    kept, so one-hot features cost as much as the states that the step can reach.

    Attributes:
        columns: The position here of each such coordinate.
        inverse: Σ⁻¹, where Σ = ridge·I + Σ φφᵀ.
    """

    def __init__(self, n_actions: int, ridge: float, max_columns: int) -> None:
        self.n_actions, self.ridge, self.max_columns = n_actions, ridge, max_columns
        self.columns: dict[int, int] = {}
        self.inverse = np.zeros((0, 0))
        self.n_samples = 0
        self._rows: dict[bytes, int] = {}
        self._n_pairs = 0
        self._features = np.zeros((0, 0))  # a row for each context and action
        self._widths = np.zeros(0)
        self._reward_features, self._reward_squares = np.zeros(0), 0.0
        # For each context of the next step: Σ φ, and the count and total reward of the arrivals.
        self._inflow, self._arrivals = np.zeros((0, 0)), np.zeros((0, 2))

    @property
    def features(self) -> np.ndarray:
        """φ as `(contexts · A, columns)`."""
        return self._features[: self._n_pairs]

    @property
    def widths(self) -> np.ndarray:
        """φᵀ Σ⁻¹ φ for each row of `features`. For one-hot features it is about 1 / visits."""
        return self._widths[: self._n_pairs]

    def row_of(self, context: Context) -> int:
        key = context.columns.tobytes() + context.matrix.tobytes()
        if (row := self._rows.get(key)) is None:
            row = self._rows[key] = len(self._rows)
            self._append(context)
        return row

    def _append(self, context: Context) -> None:
        columns = [self.columns.setdefault(c, len(self.columns)) for c in context.columns.tolist()]
        if extra := len(self.columns) - len(self.inverse):
            require_at_most(len(self.columns), self.max_columns, "features in use at one step")
            self.inverse = np.pad(self.inverse, (0, extra))
            np.fill_diagonal(self.inverse[-extra:, -extra:], 1 / self.ridge)
            self._reward_features = np.pad(self._reward_features, (0, extra))
            self._features = np.pad(self._features, [(0, 0), (0, extra)])
            self._inflow = np.pad(self._inflow, [(0, 0), (0, extra)])
        new = slice(self._n_pairs, self._n_pairs + self.n_actions)
        self._n_pairs = new.stop
        self._features = with_room(self._features, new.stop)
        self._widths = with_room(self._widths, new.stop)
        self._features[new, columns] = context.matrix
        self._widths[new] = (self._features[new] @ self.inverse * self._features[new]).sum(axis=1)

    def add(self, row: int, action: int, reward: float, next_row: int | None) -> None:
        phi = self._features[row * self.n_actions + action]
        rank_one_update(self.inverse, self.widths, self.features, phi)
        self.n_samples += 1
        if reward:
            self._reward_features += reward * phi
            self._reward_squares += reward**2
        if next_row is not None:
            self._inflow = with_room(self._inflow, next_row + 1)
            self._arrivals = with_room(self._arrivals, next_row + 1)
            note_arrival(self._inflow, self._arrivals, next_row, phi, reward)

    def fit(self, next_values: np.ndarray) -> tuple[np.ndarray, float]:
        """θ, and the standard deviation of the residuals, given V of the next step's contexts."""
        rewards = self._reward_features, self._reward_squares
        theta, squares = solve(self.inverse, *rewards, self._inflow, self._arrivals, next_values)
        return theta, (max(squares, 0) / max(self.n_samples, 1)) ** 0.5

    def greedy(
        self, estimate: tuple[np.ndarray, float, float], floor: float, ceiling: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best action of each context under an `Estimate`, and its value within bounds."""
        return best_actions(self.features, self.widths, self.n_actions, *estimate, floor, ceiling)


@kernel
def rank_one_update(
    inverse: np.ndarray, widths: np.ndarray, features: np.ndarray, phi: np.ndarray
) -> None:
    """Add φφᵀ to Σ, by the formula of Sherman and Morrison."""
    direction = inverse @ phi
    scale = 1 / (1 + phi @ direction)
    for i in range(len(phi)):
        for j in range(len(phi)):
            inverse[i, j] -= scale * (direction[i] * direction[j])
    along = features @ direction
    for pair in range(len(widths)):
        widths[pair] -= scale * along[pair] * along[pair]


@kernel
def note_arrival(
    inflow: np.ndarray, arrivals: np.ndarray, row: int, phi: np.ndarray, reward: float
) -> None:
    for i in range(len(phi)):
        inflow[row, i] += phi[i]
    arrivals[row, 0] += 1
    arrivals[row, 1] += reward


@kernel
def solve(
    inverse: np.ndarray,
    reward_features: np.ndarray,
    reward_squares: float,
    inflow: np.ndarray,
    arrivals: np.ndarray,
    next_values: np.ndarray,
) -> tuple[np.ndarray, float]:
    """θ and the sum of squared residuals."""
    moment, squares = reward_features.copy(), reward_squares
    for row in range(min(len(next_values), len(inflow))):
        value = next_values[row]
        squares += value * (2 * arrivals[row, 1] + arrivals[row, 0] * value)
        for i in range(len(moment)):
            moment[i] += value * inflow[row, i]
    theta = inverse @ moment
    return theta, squares - theta @ moment


@kernel
def best_actions(
    features: np.ndarray,
    widths: np.ndarray,
    n_actions: int,
    theta: np.ndarray,
    of_root: float,
    of_width: float,
    floor: float,
    ceiling: float,
) -> tuple[np.ndarray, np.ndarray]:
    fitted, n_contexts = features @ theta, len(widths) // n_actions
    choices, values = np.empty(n_contexts, np.int64), np.empty(n_contexts)
    for row in range(n_contexts):
        best = -np.inf
        for action in range(n_actions):
            width = abs(widths[row * n_actions + action])
            q = fitted[row * n_actions + action] + of_root * np.sqrt(width) + of_width * width
            if q > best:
                best, choices[row] = q, action
        values[row] = max(min(best, ceiling), floor)
    return choices, values
