"""Any form of policy as the chance of each action in each latent state."""

from typing import Any, Protocol

import numpy as np

from bmdp_gym.support import checks
from bmdp_gym.support.policies import checked_actions


class Model(Protocol):
    """What these functions need of a `BlockMDP`."""

    n_states: int
    n_actions: int
    reward: np.ndarray

    @property
    def has_contexts(self) -> bool: ...
    @property
    def decoding(self) -> np.ndarray: ...
    @property
    def emission_probability(self) -> np.ndarray: ...


def latent_choices(model: Model, policy: Any, step: int, reachable: np.ndarray) -> np.ndarray:
    """The chance of each action in each state, from the contexts that can occur."""
    contexts = np.flatnonzero(reachable[model.decoding] & (model.emission_probability > 0))
    if not len(contexts):
        return np.zeros(model.reward.shape)
    actions = [policy(context, step) for context in contexts.tolist()]
    return _pool(model, checked_actions(actions, model.n_actions, len(contexts)), contexts)


def _pool(model: Model, choices: np.ndarray, contexts: Any = slice(None)) -> np.ndarray:
    """Average the actions, or action probabilities, of contexts within each state."""
    rows, weights = (
        model.decoding[contexts] * model.n_actions,
        model.emission_probability[contexts],
    )
    if choices.ndim == 2:
        rows, weights = rows[:, None], weights[:, None] * choices
        choices = np.arange(model.n_actions)
    pooled = np.bincount((rows + choices).ravel(), weights.ravel(), model.reward.size)
    return pooled.reshape(model.reward.shape)


def latent_table(model: Model, policy: Any, horizon: int, over: str | None) -> np.ndarray:
    """Any table as probabilities over latent states, `(horizon, S, A)`."""
    shape = (horizon, model.n_states, model.n_actions)
    if policy is None:
        return np.broadcast_to(1 / model.n_actions, shape)
    table = np.asarray(policy)
    of_actions = table.dtype.kind in "iu"
    axes = 1 if of_actions else 2
    fits = table.ndim == axes or (table.ndim == axes + 1 and len(table) == horizon)
    if not fits or (not of_actions and table.shape[-1] != model.n_actions):
        raise ValueError(
            f"a policy table holds integer actions, (N,) or ({horizon}, N), or float "
            f"probabilities, (N, {model.n_actions}) or ({horizon}, N, {model.n_actions}); "
            f"got {table.dtype} of shape {table.shape}"
        )
    if of_actions:
        table = checked_actions(table.ravel(), model.n_actions, table.size).reshape(table.shape)
    else:
        table = checks.distributions("policy", table)
    steps = table.reshape(-1, *table.shape[-axes:])
    if _is_over_contexts(model, steps.shape[1], over):
        steps = np.stack([_pool(model, choices) for choices in steps])
    elif of_actions:
        steps = steps[..., None] == np.arange(model.n_actions)
    return np.broadcast_to(steps, shape)


def _is_over_contexts(model: Model, rows: int, over: str | None) -> bool:
    sizes = {"states": model.n_states} | (
        {"contexts": len(model.decoding)} if model.has_contexts else {}
    )
    if over is not None:
        sizes = {checks.one_of("over", over, sizes): sizes[over]}
    matches = [name for name, size in sizes.items() if size == rows]
    if not matches:
        wanted = " or ".join(f"{size} {name}" for name, size in sizes.items())
        raise ValueError(f"the policy table covers {rows} rows, but the model has {wanted}")
    if len(matches) == 2 and (model.decoding != np.arange(rows)).any():
        raise ValueError(
            f"the model has {rows} states and {rows} contexts: say which the table covers "
            'with over="states" or over="contexts"'
        )
    return matches == ["contexts"]
