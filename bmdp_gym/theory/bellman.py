"""Bellman rank, from Jiang, Krishnamurthy, Agarwal, Langford and Schapire, "Contextual Decision
Processes with Low Bellman Rank are PAC-Learnable"."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bmdp_gym.envs.lqr import LinearQuadratic
from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks
from bmdp_gym.support.policies import checked_actions, with_step
from bmdp_gym.support.q_classes import as_q_class

# Singular values below this share of the size of the terms of the residuals are rounding error.
TOLERANCE = 1e-10


def bellman_rank(
    model: BlockMDP | LinearQuadratic,
    policies: Iterable[Any],
    q_functions: Any,
    *,
    horizon: int,
    kind: str = "Q",
) -> int:
    """The largest rank, over the steps, of `bellman_residuals`."""
    residuals, size = residuals_and_size(model, policies, q_functions, horizon, kind)
    noise = TOLERANCE * size * max(residuals.shape[1:])
    return int(np.linalg.matrix_rank(residuals, tol=noise).max())


def bellman_residuals(
    model: BlockMDP | LinearQuadratic,
    policies: Iterable[Any],
    q_functions: Any,
    *,
    horizon: int,
    kind: str = "Q",
) -> np.ndarray:
    """E[Q_h(x, a) − r − max Q_h+1(x′, ·)] exactly, as `(horizon, policies, Q functions)`.

    The policy leads to x. It also picks a if `kind` is "Q"; if it is "V", the Q function does.

    For a `BlockMDP`, a policy is a function or a table over contexts, as for `policy_value`, and
    the Q functions are what `BiLinUCB` takes. For LQR, a policy is its gains, and a Q function is
    a pair of matrices and constants, as `optimal_q` gives it.
    """
    return residuals_and_size(model, policies, q_functions, horizon, kind)[0]


def residuals_and_size(
    model: Any, policies: Iterable[Any], q_functions: Any, horizon: int, kind: str
) -> tuple[np.ndarray, float]:
    horizon = checks.whole_number("horizon", horizon)
    kind = checks.one_of("kind", kind, ("Q", "V"))
    if not (policies := list(policies)):
        raise ValueError("there are no policies")
    if isinstance(model, LinearQuadratic):
        return of_regulator(model, policies, list(q_functions), horizon, kind)
    if not isinstance(model, BlockMDP) or not model.has_contexts:
        raise ValueError("exact residuals need the model of LQR, or one whose observations are ids")
    return of_block_model(model, policies, q_functions, horizon, kind)


def of_block_model(
    model: BlockMDP, policies: list[Any], q_functions: Any, horizon: int, kind: str
) -> tuple[np.ndarray, float]:
    q_class = as_q_class(q_functions)
    q_class.check_horizon(horizon)
    members, contexts = np.arange(len(q_class)), list(range(model.n_contexts))
    choices = np.stack([as_probabilities(model, policy, horizon) for policy in policies])
    states = np.stack([model.occupancy(c, horizon, over="contexts").sum(axis=2) for c in choices])
    visits = states[..., model.decoding] * model.emission_probability

    residuals = np.empty((horizon, len(policies), len(members)))
    later, size = np.zeros((len(members), model.n_states)), np.abs(model.reward).max()
    for step in reversed(range(horizon)):
        q = q_class.values(members, contexts, step, model.n_actions)
        backup = model.reward + np.tensordot(later, model.transition, (1, 2))
        errors = q - backup[:, model.decoding]
        if kind == "Q":
            pairs = visits[:, step, :, None] * choices[:, step]
            residuals[step] = np.tensordot(pairs, errors, ((1, 2), (1, 2)))
        else:
            at_own_action = np.take_along_axis(errors, q.argmax(axis=2, keepdims=True), axis=2)
            residuals[step] = visits[:, step] @ at_own_action[..., 0].T
        weighted = q.max(axis=2) * model.emission_probability
        later = np.stack([np.bincount(model.decoding, row) for row in weighted]) * ~model.terminal
        size = max(size, np.abs(q).max())
    return residuals, float(size)


def as_probabilities(model: BlockMDP, policy: Any, horizon: int) -> np.ndarray:
    """The chance of each action in each context, `(horizon, n, A)`."""
    shape = n_steps, n_contexts, n_actions = horizon, model.n_contexts, model.n_actions
    if policy is None:
        return np.full(shape, 1 / n_actions)
    if callable(policy):
        policy = with_step(policy)
        policy = [[policy(x, step) for x in range(n_contexts)] for step in range(n_steps)]
    table = np.asarray(policy)
    if table.dtype.kind in "iu":
        actions = checked_actions(table.ravel(), n_actions, table.size)
        table = np.eye(n_actions)[actions.reshape(table.shape)]
    return np.broadcast_to(checks.distributions("a policy", table, shape[1:], shape), shape)


def of_regulator(
    model: LinearQuadratic, policies: list[Any], q_functions: list[Any], horizon: int, kind: str
) -> tuple[np.ndarray, float]:
    if not q_functions:
        raise ValueError("there are no Q functions")
    d, joint = model.dimension, model.dimension + model.action_dimension
    moments = np.stack([model.second_moments(gains, horizon) for gains in policies], axis=1)
    residuals, size = np.empty((horizon, len(policies), len(q_functions))), 0.0
    for index, (matrices, constants) in enumerate(q_functions):
        matrices = checks.finite_array("a Q function's matrices", matrices, (horizon, joint, joint))
        matrices = (matrices + matrices.mT) / 2
        constants = checks.finite_array("a Q function's constants", constants, (horizon,))
        if np.linalg.eigvalsh(matrices[:, d:, d:]).max() > TOLERANCE:
            raise ValueError(f"Q function {index} has no maximum: it is not concave in the action")
        value, constant = np.zeros((d, d)), 0.0
        for step in reversed(range(horizon)):
            backup, backup_constant = model.backup(value, constant)
            error, greedy = matrices[step] - backup, model.greedy(matrices[step])
            if kind == "V":
                error = model.under(greedy, error)
            quadratic = np.tensordot(moments[step, :, : len(error), : len(error)], error)
            residuals[step, :, index] = quadratic + constants[step] - backup_constant
            value, constant = model.under(greedy, matrices[step]), constants[step]
        size = max(size, np.abs(matrices).max() * np.abs(moments).max(), np.abs(constants).max())
    return residuals, size
