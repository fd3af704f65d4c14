"""The linear-quadratic regulator: no table at all, and yet a low Bellman rank."""

from typing import Any

import gymnasium as gym
import numpy as np

from bmdp_gym.envs.observing import instance_rng
from bmdp_gym.support import checks

MAX_DIMENSION = 1_000


class LinearQuadratic:
    """s′ = dynamics·s + control·a + noise·ζ and r = −sᵀ·state_cost·s − aᵀ·action_cost·a.

    ζ and the first state are standard normal. A linear policy is its gains K, with a = K·s:
    `(m, d)`, or `(horizon, m, d)`.
    """

    def __init__(
        self, dynamics: Any, control: Any, state_cost: Any, action_cost: Any, noise: float
    ) -> None:
        self.control = checks.finite_array("control", control)
        if self.control.ndim != 2 or not self.control.size:
            raise ValueError(f"control must be a matrix, not of shape {self.control.shape}")
        self.dimension: int = self.control.shape[0]
        self.action_dimension: int = self.control.shape[1]
        self.dynamics = checks.finite_array("dynamics", dynamics, (self.dimension,) * 2)
        self.state_cost = cost_matrix("state_cost", state_cost, self.dimension)
        self.action_cost = cost_matrix("action_cost", action_cost, self.action_dimension)
        self.noise = checks.number("noise", noise)

    def backup(self, value: np.ndarray, constant: float) -> tuple[np.ndarray, float]:
        """From V(s) = sᵀ·value·s + constant, r + E[V(s′)] in the same form over z = (s, a)."""
        joint = np.hstack([self.dynamics, self.control])
        q = joint.T @ value @ joint
        q[: self.dimension, : self.dimension] -= self.state_cost
        q[self.dimension :, self.dimension :] -= self.action_cost
        return q, constant + self.noise**2 * float(np.trace(value))

    def greedy(self, q: np.ndarray) -> np.ndarray:
        """The gains that maximise zᵀ·q·z."""
        d = self.dimension
        return -np.linalg.pinv(q[d:, d:], hermitian=True) @ q[d:, :d]

    def under(self, gains: np.ndarray, q: np.ndarray) -> np.ndarray:
        """zᵀ·q·z as a form in s alone, when a = gains·s."""
        lift = np.vstack([np.eye(self.dimension), gains])
        return lift.T @ q @ lift

    def optimal_q(self, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """Q*_h(z) = zᵀ·matrices[h]·z + constants[h], by the Riccati recursion."""
        value, constant = np.zeros(self.dynamics.shape), 0.0
        matrices, constants = [], []
        for _ in range(checks.whole_number("horizon", horizon)):
            q, constant = self.backup(value, constant)
            value = self.under(self.greedy(q), q)
            matrices.append(q)
            constants.append(constant)
        return np.array(matrices[::-1]), np.array(constants[::-1])

    def optimal_gains(self, horizon: int) -> np.ndarray:
        return np.array([self.greedy(q) for q in self.optimal_q(horizon)[0]])

    def optimal_value(self, horizon: int) -> float:
        return self.policy_value(self.optimal_gains(horizon), horizon)

    def policy_value(self, gains: Any, horizon: int) -> float:
        """The expected return of a linear policy."""
        reward, _ = self.backup(np.zeros(self.dynamics.shape), 0.0)
        return float(np.sum(self.second_moments(gains, horizon) * reward))

    def second_moments(self, gains: Any, horizon: int) -> np.ndarray:
        """E[z·zᵀ] at each step of a linear policy, `(horizon, d + m, d + m)`."""
        shape = checks.whole_number("horizon", horizon), self.action_dimension, self.dimension
        gains = checks.finite_array("the gains", gains, shape[1:], shape)
        joint, identity = np.hstack([self.dynamics, self.control]), np.eye(self.dimension)
        covariance, moments = identity, []
        for gain in np.broadcast_to(gains, shape):
            lift = np.vstack([identity, gain])
            moments.append(lift @ covariance @ lift.T)
            covariance = joint @ moments[-1] @ joint.T + self.noise**2 * identity
        return np.array(moments)


def cost_matrix(name: str, cost: Any, size: int) -> np.ndarray:
    cost = checks.finite_array(name, cost, (), (size, size))
    cost = (cost + cost.T) / 2 if cost.ndim else cost * np.eye(size)
    if np.linalg.eigvalsh(cost)[0] < -1e-9 * np.abs(cost).max():
        raise ValueError(f"{name} must be positive semidefinite")
    return cost


class LQREnv(gym.Env):
    """Linear dynamics with Gaussian noise and a quadratic cost.

    s′ = dynamics·s + control·a + noise·ζ, where ζ and the first state are standard normal.
    Actions: any vector. `dynamics` (d, d) and `control` (d, m) are by default drawn at random,
    with d = m = `dimension` and dynamics of spectral radius 0.95.
    Rewards: −sᵀ·state_cost·s − aᵀ·action_cost·a. A cost is a matrix, or a multiple of I.
    """

    def __init__(
        self,
        *,
        horizon: int,
        dimension: int = 2,
        dynamics: Any = None,
        control: Any = None,
        state_cost: Any = 1.0,
        action_cost: Any = 1.0,
        noise: float = 1.0,
        instance_seed: int = 0,
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:
            raise ValueError("LQR has no pictures, so leave out render_mode")
        self.horizon = checks.whole_number("horizon", horizon)
        if (dynamics is None) != (control is None):
            raise ValueError("give both dynamics and control, or neither")
        if dynamics is None:
            dimension = checks.whole_number("dimension", dimension, most=MAX_DIMENSION)
            dynamics, control = instance_rng(instance_seed).normal(size=(2, dimension, dimension))
            dynamics *= 0.95 / np.abs(np.linalg.eigvals(dynamics)).max()
            control /= np.sqrt(dimension)
        self.model = LinearQuadratic(dynamics, control, state_cost, action_cost, noise)
        self.observation_space = unbounded(self.model.dimension)
        self.action_space = unbounded(self.model.action_dimension)
        self._state: np.ndarray | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = self.np_random.normal(size=self.model.dimension), 0
        return self._state.copy(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        model, state = self.model, self._state
        if state is None:
            raise gym.error.ResetNeeded("call reset before step")
        action = checks.finite_array("an action", action, (model.action_dimension,))
        cost = state @ model.state_cost @ state + action @ model.action_cost @ action
        noise = model.noise * self.np_random.normal(size=model.dimension)
        following = model.dynamics @ state + model.control @ action + noise
        self._state = following
        self._steps += 1
        return following.copy(), -float(cost), False, self._steps >= self.horizon, {}


def unbounded(dimension: int) -> gym.spaces.Box:
    return gym.spaces.Box(-np.inf, np.inf, (dimension,), np.float64)
