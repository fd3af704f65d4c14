"""How logs mark the end of an episode: the names of their flags, and what they mean together."""

import numpy as np
import pyarrow as pa

from decoders.sources.options import spelled
from decoders.sources.tables import cells

# Any end, a termination and a time limit, by their names without case and punctuation.
FLAG_NAMES = {
    "done": ("done", "dones", "isdone", "episodeterminals", "episodeend", "islast"),
    "terminated": (
        *("terminated", "terminateds", "isterminated", "termination", "terminations"),
        *("terminal", "terminals", "isterminal"),
    ),
    "truncated": (
        *("truncated", "truncateds", "istruncated", "truncation", "truncations"),
        *("timeout", "timeouts", "istimeout", "timelimittruncated"),
    ),
}
CONTRADICTION = (
    "{!r} and {!r} contradict each other; say which column means what with "
    f"{spelled('done')}, {spelled('terminated')} and {spelled('truncated')}"
)


def is_flag(role: str) -> bool:
    """Further columns of one meaning have roles such as "done 2"."""
    return role.split()[0] in FLAG_NAMES


def combined(table: dict[str, pa.Array], names: dict[str, str]) -> dict[str, pa.Array]:
    """The table with its flags as the booleans "terminated" and "truncated", as far as known.

    `names` has the column's own name for each role. A flag for any end, alone, is a termination.
    """
    roles = sorted(filter(is_flag, table))
    flags = {role: cells.flags(table[role], names[role]) for role in roles}

    def refuse(rows: np.ndarray, first: str, second: str) -> None:
        cells.refuse(rows, table[first], CONTRADICTION.format(names[first], names[second]))

    for role in set(roles) - set(FLAG_NAMES):
        refuse(flags.pop(role) != flags[role.split()[0]], role.split()[0], role)
    if (done := flags.pop("done", None)) is not None:
        is_limit = flags.get("truncated", False)
        if "terminated" in flags:
            refuse(flags["terminated"] & ~done, "done", "terminated")
            if "truncated" in flags:
                refuse(done & ~flags["terminated"] & ~is_limit, "done", "truncated")
            flags["truncated"] = is_limit | (done & ~flags["terminated"])
        flags.setdefault("terminated", done > is_limit)
    others = {role: column for role, column in table.items() if role not in roles}
    return others | {role: pa.array(values) for role, values in flags.items()}


def read_flags(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """For each row of a `combined` table, whether it is a termination, and an end of any kind."""
    found = {"terminated": (unset := np.zeros(len(table), bool)), "truncated": unset}
    found |= {role: table[role].to_numpy() for role in found if role in table.column_names}
    return found["terminated"], found["terminated"] | found["truncated"]
