"""Link the arranged rows of a table into steps."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from decoders.data import batches
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.placeholders import END
from decoders.data.vocabulary import Vocabulary
from decoders.sources.tables import cells, times
from decoders.sources.tables.arranging import column_of, naming_rows, stack
from decoders.sources.tables.remarks import Remark, Remarks
from decoders.sources.tables.succession import Succession


class Rows:
    """Arranged rows, and the steps that they record.

    Attributes:
        usable: The rows that hold an observation, or a whole transition if rows are transitions.
        follows: The rows that carry on from the row before them.
        steps: The rows whose action led to a known observation, or terminated the episode.
        closes: The steps that terminated it in an observation that is not logged.
        ended: Whether each step terminated its episode.
        remarks: The rows that the user should hear of.
    """

    def __init__(
        self,
        table: pa.Table,
        succession: Succession,
        remarks: Remarks | None = None,
        pending: np.ndarray | None = None,
    ) -> None:
        """`pending` lists the rows whose next row, if there is one, is not in this table."""
        self.table, self.succession, self.remarks = table, succession, remarks or Remarks()
        self.opens = succession.opens
        self.are_transitions = are_transitions(table)
        self.settled = np.ones(len(table), bool)
        if pending is not None:
            self.settled[pending] = False
        with naming_rows(table["row"]):
            self.observations = read_observations(table)
            self.actions = None
            if "action" in table.column_names:
                self.actions = cells.ids(column_of(table, "action"), "action")
            rewards = self._read_numbers("reward")
            terminated = read_flags(table, "terminated")
            stops = terminated | read_flags(table, "truncated")
            if "time" in table.column_names and len(table):
                self._compare_times()
            if self.are_transitions:
                self._link_transitions(terminated, stops)
            else:
                self._link_steps(terminated, stops, rewards)
            self.rewards = None if rewards is None else self._of_steps(rewards)

    def _remark(self, remark: Remark, rows: np.ndarray) -> None:
        self.remarks += Remarks.of(remark, self.table["row"], rows)

    def _compare_times(self) -> None:
        """Open an episode after each pause, and remark on rows that have the same time."""
        time, before = times.sortable(column_of(self.table, "time")), self.succession.before
        if "expiry" in self.table.column_names:
            self.opens |= time > before(times.sortable(column_of(self.table, "expiry")))
        is_same = (time == before(time)) & ~self.opens
        if not is_same.any():
            return
        self._remark(Remark.TIE, is_same)
        previous = before(np.arange(len(time)))
        for ids in filter(None, [self.observations, self.actions]):
            is_same &= ids.present[: len(time)] & ids.present[previous]
            rows = np.flatnonzero(is_same)
            for part in batches.leaves(ids.values) if len(rows) else ():
                is_same[rows] &= _same_rows(part[rows], part[previous[rows]])
        self._remark(Remark.DUPLICATE, is_same)

    def _read_numbers(self, role: str) -> np.ndarray | None:
        if role not in self.table.column_names:
            return None
        return cells.numbers(column_of(self.table, role), role)

    def _of_steps(self, rewards: np.ndarray) -> np.ndarray:
        advice = "write 0 for no reward, or ignore rewards with reward=False (--reward '')"
        complaint = f"the reward {{}} is not a finite number; {advice}"
        cells.refuse(self.steps & ~np.isfinite(rewards), self.table["reward"], complaint)
        return rewards[self.steps]

    def _link_steps(
        self, terminated: np.ndarray, stops: np.ndarray, rewards: np.ndarray | None
    ) -> None:
        self.usable = self.observations.present
        acts = self.usable if self.actions is None else self.usable & self.actions.present
        # A row without an action can only be an episode's final observation. After a flag,
        # any other row begins a new episode.
        before, after = self.succession.before, self.succession.after
        carries_on = ~self.opens & self.usable
        self.follows = carries_on & before(acts) & ~(before(stops) & acts)
        leads_on = after(self.follows)

        # A flag belongs to the row's step if it records one, and otherwise to its observation.
        has_step = np.zeros_like(acts) if self.actions is None else acts
        if rewards is not None:
            is_paid = ~np.isnan(rewards)
            unread = np.flatnonzero(~is_paid & ~leads_on)
            is_paid[unread] = ~cells.is_blank(column_of(self.table, "reward").take(unread))
            has_step = acts & is_paid
        self.closes = terminated & has_step & ~leads_on & self.settled
        self.steps = leads_on | self.closes
        ended = terminated | (leads_on & after(terminated & ~has_step))
        self.ended = ended[self.steps] if ended.any() else ended[: np.count_nonzero(self.steps)]

        is_cut = carries_on & ~self.follows
        if "episode" not in self.table.column_names:  # then flags and empty actions end episodes
            is_cut &= ~before(self.usable)
        self._remark(Remark.CUT, after(is_cut))
        if rewards is not None:
            is_last = self.usable & ~self.steps & self.settled
            self._remark(Remark.UNUSED_REWARD, is_last & is_paid & (rewards != 0))

    def _link_transitions(self, terminated: np.ndarray, stops: np.ndarray) -> None:
        n_rows, present = len(self.table), self.observations.present
        self.usable = present[:n_rows] & (present[n_rows:] | terminated)
        if self.actions is not None:
            self.usable &= self.actions.present
        before = self.succession.before
        self.follows = ~self.opens & self.usable & before(self.usable & ~stops)
        for part in batches.leaves(self.observations.values) if self.follows.any() else ():
            self.follows &= _same_rows(part[:n_rows], before(part[n_rows:]))
        self.steps, self.ended = self.usable, terminated[self.usable]
        self.closes = self.usable & ~present[n_rows:]
        self._remark(Remark.CUT, ~self.usable & self.settled)

    @property
    def shown(self) -> np.ndarray | slice:
        """Which of `observations` belong to an episode."""
        shown = self.usable
        if self.are_transitions:
            shown = np.concatenate([shown, shown & ~self.closes])
        if shown.all() or not shown.any():
            return slice(None if shown.all() else 0)  # which copies nothing
        return shown

    def episodes(self) -> Episodes:
        """One episode for each unbroken run of rows, which must lie end to end."""
        used = np.flatnonzero(self.usable)
        firsts = np.flatnonzero(~self.follows[used])
        sizes = np.diff(firsts, append=len(used))
        unlogged = self.closes[used[firsts + sizes - 1]]
        # An end that is not logged repeats the observation before it, until it is replaced.
        if self.are_transitions:
            lengths = sizes
            order = np.insert(used + len(self.table) * ~self.closes[used], firsts, used[firsts])
        else:
            lengths, order = sizes - 1 + unlogged, np.repeat(used, 1 + self.closes[used])
        terminated = np.zeros(len(lengths), bool)
        terminated[lengths > 0] = self.ended[np.cumsum(lengths)[lengths > 0] - 1]
        names = None
        if "episode" in self.table.column_names:
            column = self.table["episode"].take(used[firsts]).combine_chunks()
            names = cells.ids(column, "episode").take(slice(None))
        return Episodes(
            self.observations.take(order),
            lengths,
            None if self.actions is None else self.actions.take(self.steps),
            self.rewards,
            terminated if "terminated" in self.table.column_names else None,
            propensities=self._propensities(),
            names=names,
        ).with_unlogged_ends(unlogged)

    def _propensities(self) -> np.ndarray | None:
        with naming_rows(self.table["row"]):
            if (chances := self._read_numbers("propensity")) is None:
                return None
        is_bad = self.steps & ~((chances > 0) & (chances <= 1))
        self._remark(Remark.BAD_PROPENSITY, is_bad)
        return None if is_bad.any() else chances[self.steps]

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
            source, target = np.split(codes, [np.count_nonzero(self.usable)])
            first = source[starts[self.usable]]
        else:
            if len(codes) < len(self.table):
                codes, of_shown = np.zeros(len(self.table), codes.dtype), codes
                codes[rows] = of_shown
            source, first = codes[self.steps], codes[starts]
            target = self.succession.after(codes)[self.steps & ~self.closes]
        if "terminated" in self.table.column_names:
            END.require_absent(contexts.values)
        if with_steps and self.closes.any():
            marker = Vocabulary(END.marker(contexts.values))
            contexts, (new, (end,)) = Vocabulary.union([contexts, marker])
            logged, target = new[target], np.full(len(source), end)
            target[~self.closes[self.steps]] = logged
            source, first = new[source], new[first]
        if self.actions is None:
            actions, action = Vocabulary(np.arange(1)), np.zeros(len(source), np.int8)
        else:
            actions, action = self.actions.encode(self.steps if len(source) else slice(0))
        if not with_steps:
            return Counts.from_steps(contexts, actions, source[:0], action[:0], target[:0], first)
        steps = source, action, target
        return Counts.from_steps(contexts, actions, *steps, first, self.rewards, self.ended)


def _same_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first == second).reshape(len(first), -1).all(axis=1)


def are_transitions(table: pa.Table) -> bool:
    """Whether each row is a whole transition, which counts whatever follows it."""
    return "next_observation" in table.column_names


def read_observations(table: pa.Table) -> cells.Ids:
    """The observations, followed by the next observations if there are any."""
    roles = ["observation", "next_observation"][: 1 + are_transitions(table)]
    both = stack([pa.table({"all": table[role]}) for role in roles])
    observations = cells.ids(column_of(both, "all"), "observation")
    if observations.names is None and pa.types.is_nested(both["all"].type):
        for part in batches.leaves(observations.values):
            if part.dtype.kind == "f" and len(part):
                bad = ~np.isfinite(part).reshape(len(part), -1).all(axis=1)
                complaint = "the observation holds NaN or an infinite value"
                cells.refuse(bad & observations.present, both["all"], complaint)
    return observations


def read_flags(table: pa.Table, role: str) -> np.ndarray:
    if role not in table.column_names:
        return np.zeros(len(table), bool)
    return cells.flags(column_of(table, role), role)
