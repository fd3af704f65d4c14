"""What a user may say about a source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from decoders.support.checks import whole_number

Column = str | Literal[False] | None

ROLES = (
    *("observation", "next_observation", "action", "reward", "episode", "time"),
    *("terminated", "truncated", "done", "propensity"),
)
TABLE_OPTIONS = (*ROLES, "header", "sequences", "gap", "time_format", "decimal", "missing")
SECONDS_IN = {
    **dict.fromkeys(["ms", "millisecond"], 1e-3),
    **dict.fromkeys(["s", "sec", "second"], 1),
    **dict.fromkeys(["m", "min", "minute"], 60),
    **dict.fromkeys(["h", "hr", "hour"], 3600),
    **dict.fromkeys(["d", "day"], 86_400),
    **dict.fromkeys(["w", "week"], 604_800),
}


@dataclass(frozen=True)
class Options:
    """The options of `decoders.read`."""

    observation: Column | Sequence[str] = None
    next_observation: Column | Sequence[str] = None
    action: Column | Sequence[str] = None
    reward: Column = None
    episode: Column = None
    time: Column = None
    terminated: Column = None
    truncated: Column = None
    done: Column = None
    propensity: Column = None
    keys: str | Sequence[str] | None = None
    joined: bool | None = None
    interleaved: bool | None = None
    missing: str | float | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    decimal: str | None = None
    sequences: str | Literal[True] | None = None
    time_format: str | None = None
    gap: timedelta | float | None = None
    autoreset: bool | None = None
    lag: int = 1
    min_visits: int = 1

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise TypeError(f"unknown option {name!r}; a source takes {', '.join(known)}")
        given = {name: value for name, value in given.items() if value is not None}
        for role in given.keys() & ROLES:
            if isinstance(given[role], Integral) and not isinstance(given[role], bool):
                given[role] = str(given[role])  # a position, so 0 must not pass for False
        for name in given.keys() & {"lag", "min_visits"}:
            given[name] = whole_number(name, given[name])
        if given.get("terminated") is False:  # a lone flag for any end would count as one
            given.setdefault("done", False)
        if not isinstance(given.get("missing", ""), str | Real):
            raise ValueError(f"missing takes one number or text, not {given['missing']!r}")
        if "gap" in given:
            given["gap"] = _as_gap(given["gap"])
        if given.get("decimal", ".") not in (".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {given['decimal']!r}")
        if not (isinstance(between := given.get("sequences", ""), str) or between is True):
            raise ValueError(f"sequences takes the text between two observations, not {between!r}")
        return cls(**given)

    def columns(self, role: str) -> list[str]:
        """The names, patterns or positions that the user gave for a role."""
        wanted = getattr(self, role)
        if wanted is None or wanted is False:
            return []
        return [str(name) for name in wanted] if isinstance(wanted, list | tuple) else [str(wanted)]

    def choose_keys(self, available: Sequence[str] | None) -> list[str]:
        """The keys that count, of observations that have these, or None if they are no dicts."""
        if self.keys is None:
            return list(available or ())
        if available is None:
            raise ValueError("keys were given, but the observations are not dicts")
        wanted = [self.keys] if isinstance(self.keys, str) else list(self.keys)
        if not wanted or set(wanted) - set(available):
            raise ValueError(f"cannot use the keys {wanted}: observations have {listed(available)}")
        return [key for key in available if key in wanted]


def _as_gap(given: Any) -> timedelta | float:
    """A length of time, or a bare number in the units of the time column."""
    gap = given.astype("m8[us]").item() if isinstance(given, np.timedelta64) else given
    if isinstance(gap, str):
        term = r"(\d{1,9}(?:\.\d+)?) *(" + "|".join(SECONDS_IN) + r")s?(?![a-z]) *"
        text = gap.strip().lower() if not gap.strip().endswith("M") else ""  # months, in pandas
        if re.fullmatch(r"\d+(\.\d+)?", text):
            gap = float(text)
        elif re.fullmatch(f"(?:{term})+", text):
            seconds = sum(float(n) * SECONDS_IN[unit] for n, unit in re.findall(term, text))
            gap = timedelta(seconds=min(seconds, 1e12))
    if isinstance(gap, timedelta) and gap > timedelta(0):
        return gap
    if isinstance(gap, Real) and not isinstance(gap, bool) and 0 < float(gap) < np.inf:
        return float(gap)
    raise ValueError(f"the gap must be a length of time such as '30min' or '2h', not {given!r}")


def spelled(option: str) -> str:
    """An option as Python and as the command line spell it, for messages."""
    return f"{option}= (--{option.replace('_', '-')})"


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:12])
    return f"{shown} and {len(names) - 12:,} more" if len(names) > 12 else shown or "none"
