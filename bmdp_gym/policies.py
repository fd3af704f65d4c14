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
        parameters = list(inspect.signature(policy).parameters.values())
    except ValueError:  # some built-in functions, such as a dict's __getitem__, have no signature
        parameters = []
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = [p for p in positional if p.default is p.empty]
    if len(required) > 2 or (parameters and parameters[0].kind is parameters[0].KEYWORD_ONLY):
        raise ValueError("a policy must take (observation, step) or (observation)")
    if len(required) == 2:
        return policy
    if any(parameter.name == "step" for parameter in parameters[1:]):
        return lambda observation, step: policy(observation, step=step)
    return lambda observation, step: policy(observation)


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
