"""Checks of the settings that the optimistic agents share."""

from typing import Any

from bmdp_gym.support import checks

ReturnRange = tuple[float, float]


def checked_range(return_range: Any, theory: bool) -> ReturnRange | None:
    """The theory's constants need a range, and theirs is [0, 1]."""
    if return_range is None:
        return (0.0, 1.0) if theory else None
    low, high = checks.finite_array("return_range", return_range, (2,)).tolist()
    if low >= high:
        raise ValueError(f"return_range must be (lowest, highest), not {return_range!r}")
    return low, high


def checked_delta(delta: float) -> float:
    return checks.number("delta", delta, least=1e-100, most=1)
