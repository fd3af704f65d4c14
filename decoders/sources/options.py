"""What a user may say about a source, and which column of a table plays which role."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal

Column = str | Literal[False] | None

# The names under which each role is found unasked, best first, as `_plain` spells them.
USUAL_NAMES = {
    "observation": ("observation", "observations", "obs"),
    "next_observation": ("nextobservation", "nextobservations", "nextobs"),
    "action": ("action", "actions"),
    "reward": ("reward", "rewards"),
    "episode": ("episode", "episodeid", "episodes"),
    "time": ("step", "timestep", "time", "timestamp"),
    "terminated": ("terminated", "terminations", "terminal", "terminals", "done", "dones"),
    "truncated": ("truncated", "truncations", "timeouts"),
    "propensity": ("propensity", "propensities"),
}
OBSERVATIONS = ("observation", "next_observation")

# For each role, the position of its column, or a list of positions that form a vector.
Layout = dict[str, int | list[int]]


@dataclass(frozen=True)
class Options:
    """The options of `decoders.read`."""

    observation: Column | Sequence[str] = None
    next_observation: Column | Sequence[str] = None
    action: Column = None
    reward: Column = None
    episode: Column = None
    time: Column = None
    terminated: Column = None
    truncated: Column = None
    propensity: Column = None
    keys: str | Sequence[str] | None = None
    joined: bool | None = None
    encoding: str = "utf-8"

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise TypeError(f"unknown option {name!r}; a source takes {', '.join(known)}")
        return cls(**given)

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

    def roles_among(self, names: Sequence[str]) -> int:
        """How many roles these column names could fill, which tells a header from a title."""
        return sum(bool(self._matches(role, names)) for role in USUAL_NAMES)

    def layout(self, names: Sequence[str]) -> Layout:
        layout: Layout = {}
        for role in USUAL_NAMES:
            wanted, found = getattr(self, role), self._matches(role, names)
            if not found and (wanted or role == "observation"):
                absent = [name for name in _as_list(wanted) if not _named(name, names)] or [role]
                raise ValueError(
                    f"there is no column {absent[0]!r} among {listed(names)}; "
                    f"name the {role} column with {spelled(role)}"
                )
            if not found:
                continue
            chosen = [names[position] for position in found]
            is_list = isinstance(wanted, list | tuple)
            alike = len(found) > len({_plain(name) for name in chosen})
            if len(found) > 1 and (role not in OBSERVATIONS or alike):
                raise ValueError(f"several columns could be the {role}: {listed(chosen)}")
            layout[role] = (
                found if len(found) > 1 or (is_list and role in OBSERVATIONS) else found[0]
            )
        return self._without_taken(layout, names)

    def _without_taken(self, layout: Layout, names: Sequence[str]) -> Layout:
        """A column that the user gave one role does not also play the role of its name."""
        taken: dict[int, str] = {}
        for role in sorted(layout, key=lambda role: not getattr(self, role)):
            columns = positions({role: layout[role]})
            shared = [column for column in columns if column in taken]
            if shared and (getattr(self, role) or role == "observation"):
                both = f"{taken[shared[0]]} and the {role}"
                raise ValueError(f"the column {names[shared[0]]!r} cannot be both the {both}")
            if shared:
                del layout[role]
            else:
                taken |= dict.fromkeys(columns, role)
        return layout

    def _matches(self, role: str, names: Sequence[str]) -> list[int]:
        wanted = getattr(self, role)
        if wanted is not None:
            found = [_named(name, names) for name in _as_list(wanted)]
            return [position for some in found for position in some] if all(found) else []
        plain = [_plain(name) for name in names]
        for usual in USUAL_NAMES[role]:
            if usual in plain:
                return [position for position, name in enumerate(plain) if name == usual]
        if role not in OBSERVATIONS:
            return []
        numbered = re.compile(rf"(?:{'|'.join(USUAL_NAMES[role])})(\d{{1,9}})")
        matches = {
            at: match for at, name in enumerate(plain) if (match := numbered.fullmatch(name))
        }
        return sorted(matches, key=lambda at: int(matches[at][1]))


def positions(layout: Layout) -> list[int]:
    """Every column that a layout uses."""
    return [at for some in layout.values() for at in (some if isinstance(some, list) else [some])]


def spelled(option: str) -> str:
    """An option as Python and as the command line spell it, for messages."""
    return f"{option}= (--{option.replace('_', '-')})"


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:12])
    return f"{shown} and {len(names) - 12:,} more" if len(names) > 12 else shown or "none"


def _as_list(wanted: Any) -> list[str]:
    if wanted is None or wanted is False:
        return []
    return [str(name) for name in wanted] if isinstance(wanted, list | tuple) else [str(wanted)]


def _named(wanted: str, names: Sequence[str]) -> list[int]:
    if wanted in names:
        return [at for at, name in enumerate(names) if name == wanted]
    if "*" in wanted:
        return [at for at, name in enumerate(names) if fnmatchcase(name.strip(), wanted)]
    return [at for at, name in enumerate(names) if _plain(name) == _plain(wanted) != ""]


@lru_cache(maxsize=1 << 16)
def _plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
