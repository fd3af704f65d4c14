"""Checks that both packages make. `bmdp_gym.checks` has those of models and settings."""

import os
from numbers import Integral
from typing import Any


class Unsuitable(ValueError):
    """A method cannot take this kind of data, which is not the same as failing on it."""


def whole_number(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} can be at most {most:,}, not {value:,}")
    return int(value)


def require_room(n_bytes: int) -> None:
    """Refuse data that would fill this machine's memory, before allocating it."""
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if n_bytes > memory // 2:
            raise ValueError(
                f"the data takes {n_bytes / 1e9:,.1f} GB, more than half of this machine's memory"
            )
