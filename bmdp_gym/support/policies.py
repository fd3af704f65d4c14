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

    def accepts(*arguments: Any, **keywords: Any) -> bool:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError:
            return False
        return True

    if "step" in signature.parameters and accepts(0, step=0):
        return lambda observation, step: policy(observation, step=step)
    if accepts(0):
        return lambda observation, step: policy(observation)
    if accepts(0, 0):
        return policy
    raise ValueError(f"a policy must take (observation, step) or (observation), not {signature}")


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
