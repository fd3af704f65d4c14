"""Backward induction on tables, for exact, estimated, cautious and sampled models alike."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

# From a step and V of the step after it, to Q of the step as (S, A). S may change with the step.
Backup = Callable[[int, np.ndarray], np.ndarray]
# From a step and its Q to its V.
ValueOf = Callable[[int, np.ndarray], np.ndarray]


class Solution(NamedTuple):
    """Q of each step from the first, and V of the first step."""

    q: list[np.ndarray]
    value: np.ndarray


def of_best_action(_step: int, q: np.ndarray) -> np.ndarray:
    return q.max(axis=1)


def sweeps(
    backup: Backup, horizon: int, final: np.ndarray, value_of: ValueOf = of_best_action
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Q and V of each step from the last to the first, given the V that follows the last.

    Only one step is held at a time, and a discounted problem can stop once V has settled.
    """
    value = final
    for step in reversed(range(horizon)):
        q = backup(step, value)
        value = value_of(step, q)
        yield q, value


def backward_induction(
    backup: Backup, horizon: int, final: np.ndarray, value_of: ValueOf = of_best_action
) -> Solution:
    """All the `sweeps`. Another `value_of` evaluates a policy instead of finding the best one."""
    steps = list(sweeps(backup, horizon, final, value_of))[::-1]
    return Solution([q for q, _ in steps], steps[0][1])
