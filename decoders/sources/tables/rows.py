"""The rows of a table, put in order and linked into steps.

The tables here have one column a role, named after it, and a column "row" that says where each
row came from.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from decoders.data import batches
from decoders.data.counts import Counts
from decoders.data.edges import MANY
from decoders.data.episodes import Episodes
from decoders.data.vocabulary import Vocabulary
from decoders.sources.logs import NamedEpisodes
from decoders.sources.tables import cells


class BadRow(Exception):
    """Its arguments are a value of the column "row", and what is wrong with that row."""


@contextmanager
def naming_rows(origins: Any) -> Iterator[None]:
    """Say which row a bad cell is in, given the column "row"."""
    try:
        yield
    except cells.BadCell as error:
        position, complaint = error.args
        raise BadRow(origins[int(position) % len(origins)].as_py(), complaint) from None


def stack(tables: Sequence[pa.Table]) -> pa.Table:
    """One table. A column that holds numbers in some tables and text in others becomes text."""
    for name in tables[0].column_names:
        if len({table[name].type for table in tables}) > 1 and any(
            cells.is_text(table[name]) for table in tables
        ):
            at = tables[0].column_names.index(name)
            tables = [t.set_column(at, name, t[name].cast(pa.large_string())) for t in tables]
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise ValueError(f"its columns hold different kinds of value ({error})") from None


def column_of(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def group_by_episode(table: pa.Table) -> tuple[np.ndarray | None, np.ndarray]:
    """The order that brings each episode's rows together, and which rows then open an episode.

    The order is None if they are together already. Episodes stay in order of first appearance.
    """
    opens = np.zeros(len(table), bool)
    opens[:1] = True
    if "episode" not in table.column_names:
        return None, opens
    column, order = column_of(table, "episode"), None
    if pa.types.is_nested(column.type):
        raise ValueError(f"the episode column holds {column.type}, not ids")
    if pa.types.is_integer(column.type):
        keys = column.to_numpy()
    elif pa.types.is_floating(column.type):
        keys = cells.ids(column, "episode").values
    else:
        keys = cells.distinct_text(column, trim=True)[1]
    if np.any(keys[1:] < keys[:-1]):
        keys = pa.array(keys).dictionary_encode().indices.to_numpy()
    if np.any(keys[1:] < keys[:-1]):
        order = _stable_order(keys)
        keys = keys[order]
    np.not_equal(keys[1:], keys[:-1], out=opens[1:])
    return order, opens


def _stable_order(keys: np.ndarray) -> np.ndarray:
    if len(keys) < MANY:
        return np.argsort(keys, kind="stable")
    from decoders.support.sorting import stable_order

    return stable_order(keys)


def arrange(table: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """The rows by episode and time, less the empty ones, and which of them open an episode."""
    table = without_empty_rows(table)
    with naming_rows(table["row"]):
        order, opens = group_by_episode(table)
    table = table if order is None else table.take(order)
    if "time" not in table.column_names:
        return table, opens
    with naming_rows(table["row"]):
        time = cells.times(column_of(table, "time"))
    goes_back = (time[1:] < time[:-1]) & ~opens[1:]
    if not goes_back.any():
        return table, opens
    episode = np.cumsum(opens)
    order = np.lexsort((time, episode))
    table, time = table.take(order), time[order]
    # Equal times keep the order of the rows, which means nothing once that order is wrong.
    is_tied = (time[1:] == time[:-1]) & ~opens[1:] & np.isin(episode[1:], episode[1:][goes_back])
    with naming_rows(table["row"][1:]):
        complaint = (
            "the time {} occurs twice in an episode whose rows are out of order; name the episode "
            "column, or pass joined=False (--separate) if each file numbers its own episodes"
        )
        cells.refuse(is_tied, table["time"][1:], complaint)
    return table, opens


def without_empty_rows(table: pa.Table) -> pa.Table:
    """Drop empty rows, except where nothing but their position says which rows are adjacent."""
    names = table.column_names
    key = next((name for name in ("episode", "time", "next_observation") if name in names), None)
    if key is None or (has_key := cells.is_filled(column_of(table, key))).all():
        return table
    lacking = table.filter(~has_key)
    others = [cells.is_filled(column_of(lacking, name)) for name in names if name != "row"]
    is_used = np.any(others, axis=0)
    if key != "next_observation":
        with naming_rows(lacking["row"]):
            cells.refuse(is_used, lacking[key], f"the {key} is missing")
    has_key[~has_key] = is_used
    return table.filter(has_key)


class Rows:
    """Arranged rows, and the steps that they record.

    Attributes:
        usable: The rows that hold an observation, or a whole transition if rows are transitions.
        follows: The rows that carry on from the row before them.
        steps: The rows whose action led to a known observation.
        ended: Whether each step terminated its episode.
        gaps: The rows at which an episode is cut or a transition is lost.
    """

    def __init__(self, table: pa.Table, opens: np.ndarray) -> None:
        self.table, self.opens = table, opens
        self.are_transitions = "next_observation" in table.column_names
        with naming_rows(table["row"]):
            self.observations = self._read_observations()
            self.actions = None
            if "action" in table.column_names:
                self.actions = cells.ids(column_of(table, "action"), "action")
            terminated = self._read_flags("terminated")
            stops = terminated | self._read_flags("truncated")
            self.follows = np.zeros(len(table), bool)
            link = self._link_transitions if self.are_transitions else self._link_steps
            link(terminated, stops)
            self.rewards = self._read_rewards()

    def _read_observations(self) -> cells.Ids:
        """The observations, followed by the next observations if there are any."""
        roles = ["observation", "next_observation"][: 1 + self.are_transitions]
        both = stack([pa.table({"all": self.table[role]}) for role in roles])
        observations = cells.ids(column_of(both, "all"), "observation")
        if observations.names is None and pa.types.is_nested(both["all"].type):
            for part in batches.leaves(observations.values):
                if part.dtype.kind == "f" and len(part):
                    bad = ~np.isfinite(part).reshape(len(part), -1).all(axis=1)
                    complaint = "the observation holds NaN or an infinite value"
                    cells.refuse(bad & observations.present, both["all"], complaint)
        return observations

    def _read_flags(self, role: str) -> np.ndarray:
        if role not in self.table.column_names:
            return np.zeros(len(self.table), bool)
        return cells.flags(column_of(self.table, role), role)

    def _read_rewards(self) -> np.ndarray | None:
        if "reward" not in self.table.column_names:
            return None
        column = column_of(self.table, "reward")
        rewards = cells.numbers(column, "reward")
        advice = "write 0 for no reward, or ignore rewards with reward=False (--reward '')"
        bad = self.steps & ~np.isfinite(rewards)
        cells.refuse(bad, column, f"the reward {{}} is not a finite number; {advice}")
        return rewards[self.steps]

    def _link_steps(self, terminated: np.ndarray, stops: np.ndarray) -> None:
        self.usable = self.observations.present
        acts = self.usable if self.actions is None else self.usable & self.actions.present
        # A row without an action can only be an episode's final observation. After a flag,
        # any other row begins a new episode.
        is_final = ~acts
        carries_on = ~self.opens[1:] & self.usable[1:]
        self.follows[1:] = carries_on & acts[:-1] & (~stops[:-1] | is_final[1:])
        self.steps = np.append(self.follows[1:], False)[: len(acts)]
        ends_here = terminated if self.actions is None else terminated & is_final
        self.ended = (terminated[:-1] | ends_here[1:])[self.follows[1:]]
        is_cut = carries_on & ~self.follows[1:]
        if "episode" not in self.table.column_names:  # then flags and empty actions end episodes
            is_cut &= ~self.usable[:-1]
        self.gaps = np.flatnonzero(is_cut)

    def _link_transitions(self, terminated: np.ndarray, stops: np.ndarray) -> None:
        n_rows, present = len(self.table), self.observations.present
        self.usable = present[:n_rows] & present[n_rows:]
        if self.actions is not None:
            self.usable &= self.actions.present
        follows = ~self.opens[1:] & self.usable[1:] & self.usable[:-1] & ~stops[:-1]
        for part in batches.leaves(self.observations.values) if follows.any() else ():
            follows &= (part[1:n_rows] == part[n_rows:-1]).reshape(n_rows - 1, -1).all(axis=1)
        self.follows[1:] = follows
        self.steps, self.ended = self.usable, terminated[self.usable]
        self.gaps = np.flatnonzero(~self.usable)

    @property
    def shown(self) -> np.ndarray | slice:
        """Which of `observations` belong to an episode."""
        if self.usable.all() or not self.usable.any():
            return slice(None if self.usable.all() else 0)  # which copies nothing
        return np.tile(self.usable, 2) if self.are_transitions else self.usable

    def episodes(self) -> Episodes:
        """One episode for each unbroken run of rows."""
        used = np.flatnonzero(self.usable)
        firsts = np.flatnonzero(~self.follows[used])
        sizes = np.diff(firsts, append=len(used))
        lengths = sizes if self.are_transitions else sizes - 1
        order = used
        if self.are_transitions:
            order = np.insert(used + len(self.table), firsts, used[firsts])
        terminated = np.zeros(len(lengths), bool)
        terminated[lengths > 0] = self.ended[np.cumsum(lengths)[lengths > 0] - 1]
        episodes = Episodes(
            self.observations.take(order),
            lengths,
            None if self.actions is None else self.actions.take(self.steps),
            self.rewards,
            terminated if "terminated" in self.table.column_names else None,
        )
        if "episode" not in self.table.column_names:
            return episodes
        names = cells.ids(self.table["episode"].take(used[firsts]).combine_chunks(), "episode")
        return NamedEpisodes.of(episodes, names.take(slice(None)))

    def counts(self) -> Counts:
        """The counts, with ids as they are written and only the actions that occur."""
        return self._count(self.usable & ~self.follows, with_steps=True)

    def corrections(self) -> Counts:
        """What to add to counts that took each of these rows apart from its neighbours."""
        counts = self._count(self.follows, with_steps=not self.are_transitions)
        return replace(counts, starts=-counts.starts)

    def _count(self, starts: np.ndarray, *, with_steps: bool) -> Counts:
        rows = self.shown
        contexts, codes = self.observations.encode(rows)
        if self.are_transitions:
            source, target = np.split(codes, 2)
            first = source[starts[self.usable]]
        else:
            source, target = codes[self.steps[rows]], codes[self.follows[rows]]
            first = codes[starts[rows]]
        if self.actions is None:
            actions, action = Vocabulary(np.arange(1)), np.zeros(len(source), np.int8)
        else:
            actions, action = self.actions.encode(self.steps if len(source) else slice(0))
        if not with_steps:
            return Counts.from_steps(contexts, actions, source[:0], action[:0], target[:0], first)
        steps = source, action, target
        return Counts.from_steps(contexts, actions, *steps, first, self.rewards, self.ended)
