"""Turn the arranged rows of a table into steps, starts and ends."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from decoders.data.counts import Counts, tally
from decoders.data.episodes import UNKNOWN, Episodes
from decoders.data.vocabulary import Vocabulary
from decoders.sources.tables import cells, ends, times
from decoders.sources.tables.arranging import column_of, end_to_end, naming_rows
from decoders.sources.tables.habits import Habits
from decoders.sources.tables.remarks import Remark, Remarks
from decoders.sources.tables.succession import Succession

UNPAID = "the reward {} is not a finite number; write 0, or pass reward=False (--reward '')"


class Rows:
    """Arranged rows, and the steps that they record. The attributes flag rows.

    Attributes:
        seen, acts: The observation is logged, and the action (or, in a chain, the reward).
        begins, ends: The first and the last row of an episode.
        steps: The row records a step.
        arrives: The observation after that step is logged.
        terminates: That step terminated its episode.
        strays: A reward without an action, which no step led to or the episode goes on from.
    """

    def __init__(self, table: pa.Table, succession: Succession, habits: Habits) -> None:
        self.table, self.succession, self.habits = table, succession, habits
        self.are_transitions = "next_observation" in table.column_names
        self.remarkable: dict[Remark, np.ndarray] = {}
        with naming_rows(table["row"]):
            self.observations = read_observations(table)
            self.seen = self.observations.present[: len(table)]
            self.actions = self.rewards = None
            self.acts = self.is_paid = np.ones(len(table), bool)
            if "reward" in table.column_names:
                self.rewards, self.is_paid = _read_rewards(column_of(table, "reward"))
                self.acts = self.is_paid
            if "action" in table.column_names:
                self.actions = cells.ids(column_of(table, "action"), "action")
                self.acts = self.actions.present
            self.terminated, self.stops = ends.read_flags(table)
            self._find_episodes()
            self._find_steps()

    def _find_episodes(self) -> None:
        before, after = self.succession.before, self.succession.after
        names = self.table.column_names
        opens, closes = self.succession.opens, self.succession.closes
        restarts, self.skips = np.zeros((2, len(opens)), bool)
        if "block" in names:
            blocks = cells.distinct_text(column_of(self.table, "block"), trim=True)[1]
            restarts |= blocks != before(blocks)
        for name in {"time", "clock"} & set(names):
            self.time = time = times.sortable(column_of(self.table, name))
            earlier = before(time)
            restarts |= time < earlier
            if "expiry" in names:
                restarts |= time > before(times.sortable(column_of(self.table, "expiry")))
            if self.habits.counts_steps:
                self.skips = (time > earlier + 1) & ~opens
            if self.habits.restarts:
                restarts |= time == self.habits.origin
            self._compare_tied((time == earlier) & ~opens & ~restarts)

        is_named = "episode" in names or "block" in names
        if self.habits.is_shuffled:
            self.skips, stops = ~opens, np.full(len(opens), not is_named)
        elif self.are_transitions:
            stops = self.stops | (after(self.breaks) & (not is_named and "truncated" not in names))
        elif self.acts.all():  # the usual case, which spares passes over the rows
            stops = self.stops
        else:
            # After a flag, a row without an action holds the episode's final observation.
            stops = self.stops & ~(self.acts & after(~self.acts))
            is_last = before(self.stops) & ~opens & ~restarts
            if self.actions is not None and not is_named:
                is_last[:] = True
            elif self.habits.in_blocks:
                row = self.table["row"].to_numpy()
                is_last |= after(row) > row + 1  # its id returns only after other episodes
            stops |= ~self.acts & is_last
        stops = (stops | after(restarts & ~opens) if restarts.any() else stops) & ~closes
        self.begins, self.ends = opens | before(stops), closes | stops

    def _find_steps(self) -> None:
        before, after = self.succession.before, self.succession.after
        self.leads_on = ~self.ends & ~after(self.skips)
        self.arrives = self.observations.present[len(self.table) :]
        if not self.are_transitions:
            self.arrives = self.leads_on & after(self.seen)
        if self.actions is None and self.rewards is None:
            self.steps = self.seen & self.arrives
            if self.are_transitions:
                self.steps |= self.seen & self.terminated
        else:
            self.steps = self.acts & self.is_paid
        self.strays = np.zeros_like(self.steps)
        if self.rewards is not None:
            is_due = self.seen & self.arrives
            is_due &= self.acts if self.actions is not None else ~self.begins | ~self.ends
            self.unpaid = ~np.isfinite(self.rewards) & (self.is_paid | is_due)
            if (idle := self.is_paid & ~self.acts).any():
                is_final = idle & self.ends & ~self.arrives
                on_arrival = is_final & before(self.steps & self.leads_on) & ~self.begins
                self.strays = idle & ~on_arrival & ~(is_final & (self.rewards == 0))
                self.rewards = self.rewards + after(np.where(on_arrival, self.rewards, 0))
        # A flag belongs to the row's step if it records one, and otherwise to its observation.
        self.terminates = self.terminated
        if self.terminated.any():
            ends_there = self.terminated & ~self.steps & ~self.strays
            self.terminates = self.terminated | (self.leads_on & after(ends_there))

    @cached_property
    def breaks(self) -> np.ndarray:
        """The transitions that begin elsewhere than the row before them ended."""
        previous = self.succession.before(np.arange(len(self.table))) + len(self.table)
        are_logged = self.seen & self.observations.present[previous]
        return are_logged & ~self.observations.same(slice(len(previous)), previous)

    @cached_property
    def leads(self) -> np.ndarray:
        """The rows at which a run begins."""
        follows = self.succession.before(self.steps & self.arrives & self.leads_on) & ~self.begins
        if self.are_transitions:
            return self.steps & ~(follows & self.seen & ~self.breaks)
        return (self.seen | self.steps) & ~follows

    def _compare_tied(self, is_tied: np.ndarray) -> None:
        if not is_tied.any():
            return
        previous, is_same = self.succession.before(np.arange(len(is_tied))), is_tied.copy()
        for ids in filter(None, [self.observations, self.actions]):
            is_same[is_same] = ids.same(np.flatnonzero(is_same), previous[is_same])
        self.remarkable |= {Remark.TIE: is_tied, Remark.DUPLICATE: is_same}

    def check(self, remarks: Remarks, entering: Any = True, leaving: Any = True) -> None:
        """Refuse bad rewards, and note what the user should hear. The masks are as in `counts`."""
        if self.rewards is not None:
            with naming_rows(self.table["row"]):
                cells.refuse(self.unpaid & leaving, self.table["reward"], UNPAID)
        is_whole = not (self.are_transitions or self.skips.any()) and (self.seen & self.acts).all()
        if not (is_whole or self.habits.is_shuffled):
            remarks.note(Remark.CUT, self.table, self.leads & ~self.begins & entering)
        for remark, flags in self.remarkable.items():
            remarks.note(remark, self.table, flags & entering)

    @property
    def shown(self) -> np.ndarray:
        """Which of `observations` belong to a run."""
        if self.are_transitions:
            return self.observations.present & np.tile(self.steps, 2)
        return self.seen

    def _around(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From a value for each of `observations`, those before and after each row's step."""
        source, target = values[: len(self.table)], values[len(self.table) :]
        if not self.are_transitions:
            target = self.succession.after(source)
        target[~self.arrives | self.strays] = UNKNOWN
        return source, target

    def episodes(self, remarks: Remarks) -> Episodes:
        """The runs, of rows that lie end to end."""
        self.check(remarks)
        row, is_stray = np.divmod(np.flatnonzero(np.column_stack([self.leads, self.strays])), 2)
        steps = np.flatnonzero(self.steps | self.strays)
        firsts = np.searchsorted(steps, row)
        lengths = np.diff(firsts, append=len(steps))
        source, target = self._around(np.where(self.shown, np.arange(len(self.shown)), UNKNOWN))
        positions = np.insert(target[steps], firsts, np.where(is_stray, UNKNOWN, source[row]))

        last = steps[(firsts + lengths - 1)[lengths > 0]]
        terminated, stopped = np.zeros((2, len(row)), bool)
        terminated[lengths > 0], stopped[lengths > 0] = self.terminates[last], self.stops[last]
        begins = np.flatnonzero(self.begins)
        begin = begins[np.searchsorted(begins, row, "right") - 1]
        resumed = np.diff(begin, prepend=UNKNOWN) == 0
        interrupted = ~stopped if self.habits.is_shuffled else np.roll(resumed, -1)
        if not (has_flags := "terminated" in self.table.column_names):
            interrupted[lengths > 0] |= self._is_cut_short()[last]
        # A stray step has no action of its own, and any will do between unlogged positions.
        acting = np.where(self.strays[steps], self.steps.argmax() if len(steps) else 0, steps)

        names = chances = None
        for name in {"episode", "block"} & set(self.table.column_names):
            names = cells.ids(self.table[name].take(row).combine_chunks(), name).take(slice(None))
        if "propensity" in self.table.column_names:
            with naming_rows(self.table["row"]):
                chances = cells.numbers(column_of(self.table, "propensity"), "propensity")
            is_bad = self.steps & ~((chances > 0) & (chances <= 1))
            remarks.note(Remark.BAD_PROPENSITY, self.table, is_bad)
            chances = None if is_bad.any() else np.where(self.steps, chances, 1)[steps]
        return Episodes(
            self.observations.take(positions[positions != UNKNOWN]),
            lengths,
            None if self.actions is None else self.actions.take(acting),
            None if self.rewards is None else self.rewards[steps],
            terminated if has_flags else None,
            propensities=chances,
            names=names,
            unlogged=positions == UNKNOWN,
            first_steps=self._step_numbers(row, begin),
            resumed=resumed,
            interrupted=interrupted,
        )

    def _is_cut_short(self) -> np.ndarray:
        """Without terminations: rows that are flagged, or whose successor fell due too late.

        If all episodes begin together, the end of the recording shows in their lengths instead.
        """
        after, is_cut = self.succession.after, self.stops
        if hasattr(self, "time") and self.leads_on.any() and np.ptp(self.time[self.begins]):
            pause = np.median((after(self.time) - self.time)[self.leads_on])
            is_cut = is_cut | (self.ends & (self.time.max() - self.time < pause))
        return is_cut | (self.leads_on & after(is_cut))

    def _step_numbers(self, row: np.ndarray, begin: np.ndarray) -> np.ndarray:
        """The numbers of some rows' steps, given the rows at which their episodes begin."""
        if self.habits.is_shuffled or not len(row):
            return np.full(len(row), UNKNOWN)
        if self.habits.counts_steps:
            origin = self.time[begin] if self.habits.origin is None else self.habits.origin
            return (np.maximum(self.time[row], origin) - origin).astype(np.int64)
        if not self.are_transitions:
            return row - begin
        n_breaks = np.cumsum(self.breaks)  # each hides an unknown number of steps
        return np.where(n_breaks[row] == n_breaks[begin], row - begin, UNKNOWN)

    def counts(self, entering: np.ndarray, leaving: np.ndarray) -> Counts:
        """The counts, with ids as they are written and only the actions that occur.

        Args:
            entering: The rows whose observation is to be counted.
            leaving: The rows whose step is.
        """
        contexts, codes = self.observations.spread(self.shown)
        source, target = self._around(codes)
        is_start = self.begins & entering
        if self.habits.counts_steps and self.habits.origin is not None:
            is_start &= self.time <= self.habits.origin
        starts = tally(source[:0] if self.habits.is_shuffled else source[is_start], contexts)
        if self.are_transitions:
            visited = np.concatenate([source[self.leads & entering], target[self.steps & leaving]])
            visits = tally(visited, contexts)
        else:
            visits = tally(source, contexts) - tally(source[~entering], contexts)
        actions, action = Vocabulary(np.arange(1)), np.zeros(len(source), np.int8)
        if self.actions is not None:
            actions, action = self.actions.spread(self.steps)
        source[self.strays] = UNKNOWN
        steps, counted = [source, action, target], (self.steps | self.strays) & leaving
        del codes, source, action, target
        outcomes = self.rewards, self.terminates, counted
        return Counts.from_steps(contexts, actions, steps, starts, visits, *outcomes)


def _read_rewards(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The rewards, and which cells are not blank."""
    rewards = cells.numbers(column, "reward")
    is_paid = ~np.isnan(rewards)
    unread = np.flatnonzero(~is_paid)
    is_paid[unread] = ~cells.is_blank(column.take(unread))
    return rewards, is_paid


def read_observations(table: pa.Table) -> cells.Ids:
    """The observations, followed by the next observations if there are any."""
    roles = [role for role in ("observation", "next_observation") if role in table.column_names]
    return cells.ids(end_to_end([table[role] for role in roles]), "observation")
