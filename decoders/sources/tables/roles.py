"""Which column of a table plays which role."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from decoders.sources.options import ROLES, Options, listed, spelled
from decoders.sources.tables.ends import FLAG_NAMES

STEP_NAMES = ("step", "timestep")
# The names under which each role is found unasked, best first, as `plain_name` spells them.
USUAL_NAMES = {
    "observation": ("observation", "observations", "obs"),
    "next_observation": ("nextobservation", "nextobservations", "nextobs", "newobs"),
    "action": ("action", "actions"),
    "reward": ("reward", "rewards"),
    "episode": ("episode", "episodeid", "episodes"),
    "time": (*STEP_NAMES, "time", "timestamp"),
    **FLAG_NAMES,
    "propensity": ("propensity", "propensities"),
}
# Names that suggest a role too weakly to be given it, as lower-case words with spaces between.
LOOK_ALIKES = {
    "propensity": r"\b(propensity|pscore|act(ion)? prob(ability)?s?)\b",
    "next_observation": r"\b(next|new) (obs|observation|state|s)\b|\b(obs|state|s) (next|prime)\b",
    "action": r"^a$|\bact(ion)?s?\b",
    "reward": r"^r$|\b(rew|reward|rwd|payoff)s?\b",
    "episode": r"\b(ep|episode|session|traj|trajectory|rollout|env)( (id|idx|index|num|no))?$",
    "time": r"^(t|ts)$|\b(date|datetime|timestamp|time|at|step|timestep)( (utc|ms|id|idx|index))?$",
    "terminated": r"\b(done|term|terminal|terminate|terminated|termination)\b",
    "truncated": r"\b(trunc|truncate|truncated|truncation|timeout)\b",
}
OBSERVATIONS = ("observation", "next_observation")
VECTORS = (*OBSERVATIONS, "action")  # the roles that may take several columns
IN_SEQUENCES = (*VECTORS, "reward", "propensity", *FLAG_NAMES)

# For each role, the position of its column, or a list of positions that form a vector.
Layout = dict[str, int | list[int]]


def positions(layout: Layout) -> list[int]:
    """Every column that a layout uses."""
    return [at for some in layout.values() for at in (some if isinstance(some, list) else [some])]


def roles_among(names: Sequence[str], options: Options) -> int:
    """How many roles these column names could fill, which tells a header from a title."""
    return sum(bool(_matches(role, names, options)) for role in ROLES)


def layout_of(names: Sequence[str], options: Options) -> Layout:
    layout: Layout = {}
    several = VECTORS if options.sequences is None else IN_SEQUENCES
    for role in ROLES:
        wanted, found = getattr(options, role), _matches(role, names, options)
        if not found and (wanted or role == "observation"):
            absent = [name for name in options.columns(role) if not _named(name, names)] or [role]
            raise ValueError(
                f"there is no column {absent[0]!r} among {listed(names)}; "
                f"name the {role} column with {spelled(role)}"
            )
        if not found:
            continue
        chosen = [names[position] for position in found]
        is_list = isinstance(wanted, list | tuple)
        alike = len(found) > len({plain_name(name) for name in chosen})
        if role in FLAG_NAMES and not wanted:
            layout |= {f"{role} {n}": at for n, at in enumerate(found[1:], 2)}
            found = found[:1]
        if len(found) > 1 and (role not in several or alike):
            raise ValueError(f"several columns could be the {role}: {listed(chosen)}")
        layout[role] = found if len(found) > 1 or (is_list and role in several) else found[0]
    layout = _without_taken(layout, names, options)
    if options.sequences is not None and "time" in layout:
        raise ValueError("sequences are in order and whole, so they take no time column")
    flags = {plain_name(names[at]) for at in positions(layout)} & {*FLAG_NAMES["done"], "terminal"}
    if flags == {"done", "terminal"} and "truncated" not in layout and not options.terminated:
        # SCOPE-RL calls its time limit so.
        role = next(r for r in layout if plain_name(name_of(r, layout, names)) == "terminal")
        layout["truncated"] = layout.pop(role)
    if (options.gap or options.time_format) and "time" not in layout:
        raise ValueError(
            f"{'a gap' if options.gap else 'a time format'} needs times; "
            f"name their column, among {listed(names)}, with {spelled('time')}"
        )
    return layout


def name_of(role: str, layout: Layout, names: Sequence[str]) -> str:
    """The name of a role's column, or of its first."""
    return names[positions({role: layout[role]})[0]]


def describe(layout: Layout, names: Sequence[str]) -> str:
    taken = (
        f"{role.replace('_', ' ')} = {listed([names[at] for at in positions({role: columns})])}"
        for role, columns in layout.items()
    )
    return f"{'; '.join(taken)}; unused: {listed(_unused(layout, names))}"


def overlooked(layout: Layout, names: Sequence[str], options: Options) -> Iterator[str]:
    """Warnings about unused columns that may have been meant for a role."""
    unused = _unused(layout, names)
    is_cut = options.sequences is not None or layout.keys() & {*FLAG_NAMES, "next_observation"}
    open_roles = [r for r in LOOK_ALIKES if r not in layout and getattr(options, r) is None]
    if unused and not is_cut and "episode" in open_roles:
        open_roles.remove("episode")
        yield (
            f"it is read as one {'stream of events' if options.gap else 'episode'}; if one of "
            f"{listed(unused)} tells episodes apart, name it with {spelled('episode')}"
        )
    for role in open_roles if options.sequences is None else set(open_roles) & {*IN_SEQUENCES}:
        alike = [name for name in unused if _suggested_role(name) == role]
        if alike:
            yield (
                f"the column {alike[0]!r} is not used; if it holds the {role.replace('_', ' ')}, "
                f"name it with {spelled(role)}"
            )


def _unused(layout: Layout, names: Sequence[str]) -> list[str]:
    used = set(positions(layout))
    return [name for at, name in enumerate(names) if at not in used and name.strip()]


@lru_cache(maxsize=1 << 16)
def _suggested_role(name: str) -> str | None:
    if any(plain_name(name) in usual for usual in USUAL_NAMES.values()):
        return None  # it would have been used, had it not been empty
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()
    return next((role for role, look in LOOK_ALIKES.items() if re.search(look, words)), None)


def _without_taken(layout: Layout, names: Sequence[str], options: Options) -> Layout:
    """A column that the user gave one role does not also play the role of its name."""
    taken: dict[int, str] = {}
    for role in sorted(layout, key=lambda role: not getattr(options, role, None)):
        columns = positions({role: layout[role]})
        shared = [column for column in columns if column in taken]
        if shared and (getattr(options, role, None) or role == "observation"):
            both = f"{taken[shared[0]]} and the {role}"
            raise ValueError(f"the column {names[shared[0]]!r} cannot be both the {both}")
        if shared:
            del layout[role]
        else:
            taken |= dict.fromkeys(columns, role)
    return layout


def _matches(role: str, names: Sequence[str], options: Options) -> list[int]:
    if getattr(options, role) is not None:
        found = [_named(name, names) for name in options.columns(role)]
        return [position for some in found for position in some] if all(found) else []
    if options.sequences is not None and role not in IN_SEQUENCES:
        return []
    plain, usual_names = [plain_name(name) for name in names], USUAL_NAMES[role]
    if role == "time" and (options.gap or options.time_format):  # steps say nothing of pauses
        usual_names = usual_names[::-1]
    if role in FLAG_NAMES:
        return [at for usual in usual_names for at, name in enumerate(plain) if name == usual]
    for usual in usual_names:
        if usual in plain:
            return [position for position, name in enumerate(plain) if name == usual]
    if role not in OBSERVATIONS:
        return []
    numbered = re.compile(rf"(?:{'|'.join(usual_names)})(\d{{1,9}})")
    matches = {at: match for at, name in enumerate(plain) if (match := numbered.fullmatch(name))}
    return sorted(matches, key=lambda at: int(matches[at][1]))


def _named(wanted: str, names: Sequence[str]) -> list[int]:
    """The columns that have this name, match this pattern, or else are at this position."""
    if wanted in names:
        return [at for at, name in enumerate(names) if name == wanted]
    if "*" in wanted:
        return [at for at, name in enumerate(names) if fnmatchcase(name.strip(), wanted)]
    found = [at for at, name in enumerate(names) if plain_name(name) == plain_name(wanted) != ""]
    is_position = wanted.isdecimal() and int(wanted) < len(names)
    return [int(wanted)] if is_position and not found else found


@lru_cache(maxsize=1 << 16)
def plain_name(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
