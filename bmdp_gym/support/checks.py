"""Checks of what users pass in. Each returns the value in its plain form, or names the fault."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from decoders.support.checks import whole_number as whole_number

TOLERANCE = 1e-6  # admits probabilities that were held as 32-bit floats


def number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    overflows = isinstance(value, int) and value.bit_length() > 1023
    if not is_number or overflows or not math.isfinite(value) or not least <= value <= most:
        span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be a number {span}, not {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def finite_array(name: str, values: Any, *shapes: tuple[int, ...]) -> np.ndarray:
    """A new array of floats, of one of the shapes if any are given."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a rectangular array of numbers") from None
    if shapes and array.shape not in shapes:
        raise ValueError(
            f"{name} must have shape {' or '.join(map(str, shapes))}, not {array.shape}"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")
    return array


def distributions(name: str, values: Any, *shapes: tuple[int, ...]) -> np.ndarray:
    """An array that sums to 1 along its last axis."""
    array = finite_array(name, values, *shapes)
    if (array < 0).any():
        raise ValueError(f"{name} holds a negative probability, {array.min():g}")
    totals = array.sum(axis=-1, keepdims=True)
    if len(wrong := np.argwhere(abs(totals - 1) > TOLERANCE)):
        row = "".join(f"[{index}]" for index in wrong[0][:-1])
        raise ValueError(f"{name}{row} must sum to 1, not {totals[tuple(wrong[0])]:.7g}")
    return array / totals


def read_only(array: np.ndarray) -> np.ndarray:
    """Lock a table, because samplers that were built from it would not follow a change."""
    array.flags.writeable = False
    return array
