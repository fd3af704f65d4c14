"""The forms that a user's policy may take."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

Policy = Callable[[Any, int], Any]


def with_step(policy: Callable[..., Any]) -> Policy:
    """Accept `policy(observation)` as well as `policy(observation, step)`.

    A second parameter with a default, such as `deterministic=False`, receives the step only if
    it is named `step`.
    """
    if not callable(policy):
        raise ValueError(
            f"a policy must be a function of (observation, step), not {type(policy).__name__}"
        )
    try:
        signature = inspect.signature(policy)
    except ValueError:  # some built-in functions, such as a dict's __getitem__, have none
        return lambda observation, step: policy(observation)

    if "step" in signature.parameters and takes(policy, 1, step=0):
        return lambda observation, step: policy(observation, step=step)
    if takes(policy, 1):
        return lambda observation, step: policy(observation)
    if takes(policy, 2):
        return policy
    raise ValueError(f"a policy must take (observation, step) or (observation), not {signature}")


def takes(function: Callable[..., Any], n_arguments: int, **keywords: Any) -> bool:
    """Whether a function can be called with so many arguments, and these keywords."""
    try:
        inspect.signature(function).bind(*range(n_arguments), **keywords)
    except TypeError:
        return False
    return True


def uses_step(policy: Callable[..., Any]) -> bool:
    """Whether `with_step` passes the step on to this policy."""
    try:
        return not takes(policy, 1) or "step" in inspect.signature(policy).parameters
    except ValueError:
        return False


def check_step(step: int, horizon: int) -> None:
    """Refuse a step that a policy for so many steps does not cover."""
    if not 0 <= step < horizon:
        raise ValueError(f"the policy covers the steps 0 to {horizon - 1}, not {step}")


def checked_actions(actions: Any, n_actions: int, count: int) -> np.ndarray:
    """One valid action for each of `count` observations."""
    try:
        array = np.asarray(actions)
    except ValueError:
        array = np.asarray(actions, dtype=object)
    if array.shape != (count,):
        raise ValueError(f"expected {count} actions, each one number, but got shape {array.shape}")
    if array.dtype.kind not in "iub":
        raise ValueError(f"actions must be whole numbers, not {array.tolist()[0]!r}")
    array = array.astype(np.int64, copy=False)
    if count and (array.min() < 0 or array.max() >= n_actions):
        wrong = array[(array < 0) | (array >= n_actions)][0]
        raise ValueError(f"an action must be from 0 to {n_actions - 1}, not {wrong}")
    return array
