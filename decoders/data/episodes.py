"""Episodes: all that a decoder may know about its data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.vocabulary import UNSEEN, Vocabulary
from decoders.support.integers import ranges, renumbered
from decoders.support.limits import MAX_ACTIONS, require_at_most

# Integer actions below this are their own index in `transition`, even if some never occur.
SMALL_ACTION = 32
# In place of a step's number, or of the context or state of an observation that was not logged.
UNKNOWN = -1
FEWEST_ENDS = 10  # fewer without flags are taken for recordings that were stopped


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Runs of consecutive steps, laid end to end. `from_arrays` builds them.

    A run is a whole episode, unless the log has gaps. A run of L steps has L + 1 positions, and
    step t leads from position t to position t + 1. Each position holds an observation, unless it
    is `unlogged`. A run ends by termination, in a gap, or else by a time limit.

    Attributes:
        observations: A batch with a row for each logged position. NaN marks a missing cell.
            From `stream` or `gather`, the vectors or images of a large log are `Stored` on disk.
        lengths: The number of steps of each run.
        actions: A batch with one row a step, or None for a Markov chain. Continuous ones must
            be cut into bins before they are counted.
        rewards: One number a step, or None.
        terminated: For each run, whether its episode ended by itself. None if unknown.
        action_values: Every possible action, if the source says so.
        propensities: For each step, the chance that the logging policy gave its action, or None.
        names: What the source calls each run's episode, or None. See `episode_names`.
        unlogged: For each position, whether its observation is missing. None if none is.
        first_steps: For each run, the number of its first step within its episode: 0 at a true
            start, and UNKNOWN if the log does not say. None if all begin at true starts.
        resumed: For each run, whether it continues the run before it after a gap, or None.
        interrupted: For each run, whether it ends in a gap or where recording stopped, or None.
        overlap: How many times each step of the source is counted, which is the `lag`.
    """

    observations: Batch
    lengths: np.ndarray
    actions: Batch | None = None
    rewards: np.ndarray | None = None
    terminated: np.ndarray | None = None
    action_values: Batch | None = None
    propensities: np.ndarray | None = None
    names: np.ndarray | None = None
    unlogged: np.ndarray | None = None
    first_steps: np.ndarray | None = None
    resumed: np.ndarray | None = None
    interrupted: np.ndarray | None = None
    overlap: int = 1

    def __post_init__(self) -> None:
        for name in ("unlogged", "first_steps", "resumed", "interrupted"):
            if not np.any(getattr(self, name)):
                object.__setattr__(self, name, None)
        if np.any(self.lengths < 0):
            raise ValueError("every episode needs at least one observation")
        n_missing = 0 if self.unlogged is None else int(np.count_nonzero(self.unlogged))
        _expect(batches.length(self.observations), self.n_positions - n_missing, "observations")
        if self.actions is not None:
            _expect(batches.length(self.actions), self.n_steps, "actions")
            for part in batches.leaves(self.actions):
                if part.dtype.kind == "f" and not np.isfinite(part).all():
                    raise ValueError("the actions hold NaN or infinite values")
        if self.rewards is not None:
            if self.rewards.ndim != 1 or self.rewards.dtype.kind not in "biuf":
                raise ValueError("each reward must be one number")
            _expect(len(self.rewards), self.n_steps, "rewards")
            if not np.isfinite(self.rewards).all():
                raise ValueError("the rewards hold NaN or infinite values")
        if (chances := self.propensities) is not None:
            _expect(batches.length(chances), self.n_steps, "propensities")
            is_number = chances.ndim == 1 and chances.dtype.kind in "iuf"
            if not (is_number and np.all((chances > 0) & (chances <= 1))):
                raise ValueError("each propensity must be one number above 0 and at most 1")
        if self.terminated is not None and self.terminated.shape != self.lengths.shape:
            raise ValueError(
                f"terminated takes one flag for each of the {self.n_episodes:,} episodes, "
                f"got shape {self.terminated.shape}"
            )

    @classmethod
    def from_arrays(
        cls,
        observations: Any,
        actions: Any = None,
        rewards: Any = None,
        terminated: Any = None,
        propensities: Any = None,
    ) -> "Episodes":
        """Build episodes from stacked arrays, or from lists of arrays of any lengths.

        An episode of H steps has H + 1 observations, H actions and H rewards. `terminated` is
        one flag an episode. Without actions the data is a Markov chain. `propensities` are the
        H chances that the logging policy gave to the actions that it took. An observation that
        is all NaN is missing, and at the end of an episode it is padding.
        """
        flat, sizes = _flatten(observations, "observations")
        lengths = sizes - 1

        def flatten_steps(entries: Any, name: str) -> Batch | None:
            if entries is None:
                return None
            values, found = _flatten(entries, name)
            _expect(len(found), len(lengths), f"episodes of {name}")
            for episode in np.flatnonzero(found != lengths)[:1]:
                raise ValueError(
                    f"episode {episode} has {sizes[episode]} observations and {found[episode]} "
                    f"{name}; it needs one more observation than {name}"
                )
            return values

        flags = None if terminated is None else _as_flags(terminated)
        steps = flatten_steps(actions, "actions"), flatten_steps(rewards, "rewards")
        chances = flatten_steps(propensities, "propensities")
        if not (unlogged := batches.cells_where(np.isnan, flat, np.all)).any():
            return cls(flat, lengths, *steps, flags, propensities=chances)
        keep, lengths = _unpadded(unlogged, lengths, *steps)
        actions, rewards, chances = (_taken(values, keep) for values in (*steps, chances))
        flat = batches.take(flat, ~unlogged)
        unlogged = unlogged[ranges(sizes)[1] <= np.repeat(lengths, sizes)]
        whole = cls(flat, lengths, actions, rewards, flags, None, chances, unlogged=unlogged)
        if actions is None and rewards is None:
            return whole.unbroken()
        gaps = np.setdiff1d(np.flatnonzero(unlogged), outer := [whole.first_rows, whole.last_rows])
        return whole.stretches(*(np.union1d(rows, gaps) for rows in outer))

    @classmethod
    def concatenate(cls, parts: Sequence["Episodes"]) -> "Episodes":
        """The episodes of all the parts, in order."""

        def join(name: str) -> Batch | None:
            values = [getattr(part, name) for part in parts]
            if all(value is None for value in values):
                return None
            if any(value is None for value in values):
                raise ValueError(f"some of the sources have {name} and others have none")
            return batches.concatenate(values)

        def in_all(name: str) -> bool:
            return all(getattr(part, name) is not None for part in parts)

        def filled(name: str, sizes: list[int], default: Any) -> np.ndarray | None:
            values = [getattr(part, name) for part in parts]
            if all(value is None for value in values):
                return None
            pairs = zip(values, sizes, strict=True)
            return np.concatenate([np.full(n, default) if v is None else v for v, n in pairs])

        n_runs = [part.n_episodes for part in parts]
        return cls(
            join("observations"),
            np.concatenate([part.lengths for part in parts]),
            join("actions"),
            join("rewards"),
            filled("terminated", n_runs, False),
            Vocabulary.encode(join("action_values"))[0].values if in_all("action_values") else None,
            join("propensities") if in_all("propensities") else None,
            unlogged=filled("unlogged", [part.n_positions for part in parts], False),
            first_steps=filled("first_steps", n_runs, 0),
            resumed=filled("resumed", n_runs, False),
            interrupted=filled("interrupted", n_runs, False),
            overlap=max(part.overlap for part in parts),
        )

    @property
    def n_episodes(self) -> int:
        """The number of runs."""
        return len(self.lengths)

    @property
    def n_steps(self) -> int:
        return int(self.lengths.sum())

    @property
    def has_terminated(self) -> np.ndarray:
        """`terminated`, with False where it is unknown."""
        return np.zeros(self.n_episodes, bool) if self.terminated is None else self.terminated

    @property
    def n_positions(self) -> int:
        return self.n_steps + self.n_episodes

    @property
    def is_logged(self) -> np.ndarray:
        """For each position, whether it holds an observation."""
        return np.ones(self.n_positions, bool) if self.unlogged is None else ~self.unlogged

    @property
    def is_unlogged(self) -> np.ndarray:
        """For each row of `observations`, whether some of its cells are missing."""
        return batches.cells_where(np.isnan, self.observations, np.any)

    @property
    def is_start(self) -> np.ndarray:
        """For each run, whether it begins where its episode did."""
        return np.ones(self.n_episodes, bool) if self.first_steps is None else self.first_steps == 0

    @property
    def episode_of_run(self) -> np.ndarray:
        """For each run, the number of its episode. Runs on both sides of a gap share one."""
        if self.resumed is None:
            return np.arange(self.n_episodes)
        return np.cumsum(~self.resumed) - 1

    @property
    def step_numbers(self) -> np.ndarray:
        """For each step, its number within its episode, or UNKNOWN."""
        run, step = ranges(self.lengths)
        if self.first_steps is None:
            return step
        return np.where(self.first_steps[run] == UNKNOWN, UNKNOWN, self.first_steps[run] + step)

    @property
    def episode_names(self) -> np.ndarray:
        """A table's id or Minari's number for each episode, or else its position."""
        return np.arange(self.n_episodes) if self.names is None else self.names

    @property
    def last_rows(self) -> np.ndarray:
        """Each run's last position. If none is `unlogged`, positions are rows of observations."""
        return np.cumsum(self.lengths + 1) - 1

    @property
    def first_rows(self) -> np.ndarray:
        """Each run's first position."""
        return self.last_rows - self.lengths

    @property
    def step_ends_episode(self) -> np.ndarray:
        """For each step, whether its episode terminated there."""
        ended = np.zeros(self.n_steps, bool)
        ended[np.cumsum(self.lengths)[self.has_terminated & (self.lengths > 0)] - 1] = True
        return ended

    def by_position(self, per_observation: np.ndarray) -> np.ndarray:
        """A value for each position: UNKNOWN where it is unlogged, or NaN among floats."""
        if self.unlogged is None:
            return per_observation
        blank = np.nan if per_observation.dtype.kind == "f" else UNKNOWN
        shape = self.n_positions, *per_observation.shape[1:]
        values = np.full(shape, blank, np.result_type(per_observation, np.int8))
        values[~self.unlogged] = per_observation
        return values

    def before_and_after(self, per_observation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From a value for each observation, those before and after each step, as `by_position`."""
        values = self.by_position(per_observation)
        return np.delete(values, self.last_rows, axis=0), np.delete(values, self.first_rows, axis=0)

    def select(self, keep: np.ndarray) -> "Episodes":
        """The runs whose flag in `keep` is set."""
        return self.stretches(self.first_rows[keep], self.last_rows[keep])

    def in_parts(self, n_positions: int) -> Iterator["Episodes"]:
        """The runs in order, about so many positions at a time. No run is cut."""
        if self.n_positions <= n_positions:
            yield self
            return
        part = self.first_rows // n_positions
        yield from (self.select(part == number) for number in np.unique(part))

    def cut(self, n_steps: int) -> "Episodes":
        """The same steps, in runs of at most so many."""
        if self.lengths.max(initial=0) <= n_steps:
            return self
        run, part = ranges(np.maximum(-(-self.lengths // n_steps), 1))
        begin = self.first_rows[run] + part * n_steps
        return self.stretches(begin, np.minimum(begin + n_steps, self.last_rows[run]))

    def unbroken(self) -> "Episodes":
        """The same observations, with only the steps that lead from one of them to another."""
        if self.unlogged is None:
            return self
        begins = ~self.unlogged & np.roll(self.unlogged, 1)
        ends = ~self.unlogged & np.roll(self.unlogged, -1)
        for flags, rows in (begins, self.first_rows), (ends, self.last_rows):
            flags[rows] = ~self.unlogged[rows]
        return self.stretches(np.flatnonzero(begins), np.flatnonzero(ends))

    def stretches(self, begin: np.ndarray, end: np.ndarray) -> "Episodes":
        """A run for each pair of positions in one run, from `begin` up to and with `end`."""
        run, lengths = np.searchsorted(self.last_rows, begin), end - begin
        skipped, is_whole = begin - self.first_rows[run], end == self.last_rows[run]
        rows = np.repeat(begin, lengths + 1) + ranges(lengths + 1)[1]
        steps = np.repeat(begin - run, lengths) + ranges(lengths)[1]
        unlogged = None
        if self.unlogged is not None:
            unlogged = self.unlogged[rows]
            rows = (np.cumsum(~self.unlogged) - 1)[rows[~unlogged]]
        first_steps = skipped
        if self.first_steps is not None:
            before = self.first_steps[run]
            first_steps = np.where(before == UNKNOWN, UNKNOWN, before + skipped)
        resumed = np.diff(self.episode_of_run[run], prepend=UNKNOWN) == 0
        interrupted = ~is_whole if self.interrupted is None else ~is_whole | self.interrupted[run]
        return Episodes(
            streaming.held(streaming.view(self.observations, rows)),
            lengths,
            _taken(self.actions, steps),
            _taken(self.rewards, steps),
            None if self.terminated is None else self.terminated[run] & is_whole,
            self.action_values,
            _taken(self.propensities, steps),
            _taken(self.names, run),
            unlogged,
            first_steps,
            resumed,
            interrupted,
            self.overlap,
        )

    def encode_actions(self) -> tuple[Vocabulary, np.ndarray]:
        """The actions that index a transition array, and the int16 index of each step's."""
        if self.actions is None:
            return Vocabulary(np.arange(1)), np.zeros(self.n_steps, np.int16)
        return encode_actions(self.actions, self.action_values)

    def __repr__(self) -> str:
        return f"Episodes({self.n_episodes:,} episodes, {self.n_steps:,} steps)"


def encode_actions(actions: Batch, possible: Batch | None = None) -> tuple[Vocabulary, np.ndarray]:
    """Number actions among the `possible` ones, or else among those that occur."""
    if possible is None:
        require_discrete(actions)
    seen, codes = Vocabulary.encode(actions)
    values = seen.values
    is_integer = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind == "i"
    if possible is None and is_integer and len(values) and values[0] >= 0:
        possible = np.arange(values[-1] + 1) if values[-1] < SMALL_ACTION else None
    vocabulary = seen if possible is None else Vocabulary.encode(possible)[0]
    require_at_most(len(vocabulary), MAX_ACTIONS, "distinct actions")
    index = vocabulary.lookup(values)
    if np.any(index == UNSEEN):
        stray = batches.rows(batches.take(values, index == UNSEEN))[0]
        raise ValueError(f"the action {stray!r} is outside the action space")
    return vocabulary, renumbered(codes, index, np.int16)


def fractions_in(actions: Batch) -> np.ndarray:
    """Some of the numbers in the actions that are not whole, if there are any."""
    floats = (part for part in batches.leaves(actions) if part.dtype.kind == "f")
    return next(filter(len, (part[part != np.round(part)] for part in floats)), np.empty(0))


def require_discrete(actions: Batch) -> None:
    for fraction in fractions_in(actions)[:1]:
        raise ValueError(
            f"the actions are continuous, such as {fraction:g}: "
            "give action_bins= (--action-bins) to cut them into bins"
        )


def _unpadded(
    unlogged: np.ndarray, lengths: np.ndarray, actions: Batch | None, rewards: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Which steps precede their episode's padding, and how many each episode then has."""
    episode, step = ranges(lengths)
    is_real = ~unlogged[np.arange(len(step)) + episode + 1]
    for values in (actions, rewards):
        if values is not None and (is_nan := batches.cells_where(np.isnan, values, np.all)).any():
            is_real |= ~is_nan & ~unlogged[np.arange(len(step)) + episode]
    if rewards is not None:
        is_real |= np.abs(rewards) > 0
    lengths = np.zeros_like(lengths)
    np.maximum.at(lengths, episode[is_real], step[is_real] + 1)
    return step < lengths[episode], lengths


def _taken(values: Batch | None, rows: np.ndarray) -> Any:
    return None if values is None else batches.take(values, rows)


def _expect(found: int, expected: int, what: str) -> None:
    if found != expected:
        raise ValueError(f"expected {expected:,} {what}, got {found:,}")


def _as_flags(terminated: Any) -> np.ndarray:
    flags = np.asarray(terminated)
    if flags.dtype.kind not in "biuf" or not np.isin(flags, (0, 1)).all():
        raise ValueError("terminated takes True or False for each episode")
    return flags.astype(bool)


def _flatten(entries: Any, name: str) -> tuple[Batch, np.ndarray]:
    """One batch of all the episodes' values, and how many each episode gave."""
    if isinstance(entries, np.ndarray) and entries.ndim >= 2:
        flat = entries.reshape(entries.shape[0] * entries.shape[1], *entries.shape[2:])
        return batches.as_batch(flat), np.full(len(entries), entries.shape[1])
    entries = list(entries)
    if not entries:
        raise ValueError(f"no transitions: the {name} hold no episodes")
    if any(isinstance(entry, str) or not np.iterable(entry) for entry in entries):
        raise ValueError(f"{name} takes one sequence an episode; put a single episode in a list")
    parts = [batches.as_batch(entry) for entry in entries]
    sizes = np.array([batches.length(part) for part in parts])
    filled = [part for part, size in zip(parts, sizes, strict=True) if size]
    return batches.concatenate(filled or parts), sizes
