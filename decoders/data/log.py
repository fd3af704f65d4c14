"""One log, in the forms that methods and the verdict need, and the one test of repetition."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoders.data import batches, sampling, streaming
from decoders.data.batches import Batch
from decoders.data.copies import originals
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.hashing import numbered
from decoders.data.holding_out import N_FOLDS, Folds
from decoders.data.vectors import as_numbers
from decoders.data.vocabulary import Vocabulary
from decoders.support.checks import Unsuitable
from decoders.support.limits import check_model_size

# A few whole numbers or words are an id, however rare. This many are a vector.
FEWEST_WHOLE_PARTS = 8
SAMPLE_ROWS, SAMPLE_NUMBERS = 5_000, 5_000_000
# With fewer visits a context, and enough contexts to generalise over, a classifier may do better.
RARE_VISITS, MANY_CONTEXTS = 20, 200
MOST_DISTINCT = 0.8  # of the observations, if they are to be counted


@dataclass(frozen=True, eq=False)
class Log:
    """Episodes or counts, with what is derived from them, each computed once."""

    data: Episodes | Counts

    @property
    def episodes(self) -> Episodes | None:
        return self.data if isinstance(self.data, Episodes) else None

    @property
    def n_steps(self) -> int:
        return self.data.n_steps if isinstance(self.data, Episodes) else self.data.n_transitions

    @property
    def observations(self) -> Batch:
        """Every observation, or the distinct ones of counts."""
        return (
            self.data.contexts.values if isinstance(self.data, Counts) else self.data.observations
        )

    @cached_property
    def has_measurements(self) -> bool:
        return self.episodes is not None and are_measurements(self.observations)

    @cached_property
    def counts(self) -> Counts:
        return Counts.from_episodes(self.data) if isinstance(self.data, Episodes) else self.data

    @cached_property
    def codes(self) -> np.ndarray:
        """The number of each observation among the contexts of `counts`."""
        return Vocabulary.encode(self.observations)[1]

    @cached_property
    def _actions(self) -> tuple[Vocabulary, np.ndarray]:
        if isinstance(self.data, Counts):
            return self.data.actions, self.data.action
        return self.data.encode_actions()

    @property
    def actions(self) -> Vocabulary:
        return self._actions[0]

    @property
    def action(self) -> np.ndarray:
        """The number of each step's action among `actions`."""
        return self._actions[1]

    @cached_property
    def repeats(self) -> bool:
        """Whether observations recur enough to be counted. Ids always do."""
        if not self.has_measurements:
            return True
        total = batches.length(self.observations)
        width = sum(part[:1].size for part in batches.leaves(self.observations))
        size = min(total, SAMPLE_ROWS, max(SAMPLE_NUMBERS // max(width, 1), 500))
        sample = batches.take(
            self.observations, np.random.default_rng(0).choice(total, size, False)
        )
        if not width or len(Vocabulary.encode(sample)[0]) == size:  # which spares sorting them all
            return False
        most = streaming.most_rows(self.observations)
        if total > most and numbered(self.observations).max() >= most:  # too many for a table
            return False
        return self.counts.n_contexts <= MOST_DISTINCT * total

    @property
    def is_large(self) -> bool:
        """Whether its vectors or images are too many to hold, wherever they now lie."""
        return self.episodes is not None and streaming.is_large(self.observations)

    @property
    def can_be_listed(self) -> bool:
        """Whether its distinct observations can be held."""
        return not self.is_large or self.repeats

    @property
    def is_sparse(self) -> bool:
        """Whether measurements recur so seldom that their looks may tell more than their counts."""
        if not self.has_measurements or not self.repeats:
            return self.has_measurements
        has_text = any(part.dtype == object for part in batches.leaves(self.observations))
        fewest = max(MANY_CONTEXTS, self.counts.visits.sum() / RARE_VISITS)
        return not has_text and self.counts.n_contexts >= fewest

    def countable(self, n_states: int) -> Counts:
        """The counts for a method that can do nothing else, or an error that says why not."""
        if not self.repeats:
            raise Unsuitable(
                "this method counts observations, and these do not repeat: "
                "use the auto method, which learns a classifier for them"
            )
        check_model_size(self.counts.n_contexts, self.counts.n_actions, n_states)
        return self.counts

    @cached_property
    def originals(self) -> np.ndarray:
        """For each run, the run that it is a copy of, or else itself."""
        return np.empty(0, int) if self.episodes is None else originals(self.episodes)

    @cached_property
    def folds(self) -> Folds:
        assert self.episodes is not None
        return Folds.of(self.episodes, self.originals)

    def without_folds(self, folds: range) -> "Log":
        """The data to learn from when some folds are held out. Counts are thinned at random."""
        if self.episodes is None:
            counts = self.counts
            kept = np.random.default_rng(folds[0]).binomial(counts.count, 1 - len(folds) / N_FOLDS)
            return Log(replace(counts, count=kept.astype(counts.count.dtype)))
        if not (keep := ~np.isin(self.folds.fold, folds)).any():
            raise ValueError("the log is too short to hold any of it out")
        return self.of_part(self.episodes.stretches(*self.folds.joined(keep)))

    def sample(self, n_steps: int) -> "Log":
        """The log, or as many steps of it as given, in stretches from all over it."""
        if self.episodes is None or self.n_steps <= n_steps:
            return self
        folds = self.folds
        order = np.random.default_rng(0).permutation(len(folds.begin))
        kept = order[: np.searchsorted((folds.end - folds.begin)[order].cumsum(), n_steps) + 1]
        return self.of_part(
            self.episodes.stretches(*folds.joined(np.isin(np.arange(len(order)), kept)))
        )

    @property
    def is_original(self) -> np.ndarray:
        return self.originals == np.arange(len(self.originals))

    def only(self, keep: np.ndarray) -> "Log":
        """The log of the runs whose flag is set."""
        if self.episodes is None or keep.all():
            return self
        return self.of_part(self.episodes.select(keep))

    def of_part(self, part: Episodes | Counts) -> "Log":
        """The log of some of the data, whose actions keep their numbers."""
        if isinstance(part, Episodes) and part.actions is not None:
            part = replace(part, action_values=self.actions.values)
        return Log(part)

    @cached_property
    def without_copies(self) -> "Log":
        return self.only(self.is_original)

    @cached_property
    def independent(self) -> "Log":
        """The steps that count as evidence: no copies, and one of the runs that a lag overlaps."""
        log = self.without_copies
        if log.episodes is None or log.episodes.overlap == 1:
            return log
        keep = np.arange(log.episodes.n_episodes) % log.episodes.overlap == 0
        return self.of_part(replace(log.episodes.select(keep), overlap=1))

    @property
    def is_independent(self) -> np.ndarray:
        """For each step, whether it is one of the `independent` ones."""
        assert self.episodes is not None
        is_first = (np.cumsum(self.is_original) - 1) % self.episodes.overlap == 0
        return np.repeat(self.is_original & is_first, self.episodes.lengths)

    def spread(self, n_rows: int, allowed: np.ndarray | None = None) -> np.ndarray:
        """Flags for steps from all over the log, by default among the independent ones."""
        assert self.episodes is not None
        allowed = self.is_independent if allowed is None else allowed
        return sampling.spread(self.episodes, allowed, n_rows)

    def of_steps(self, chosen: np.ndarray) -> "Log":
        """The log of some of the independent steps."""
        assert self.episodes is not None
        return self.of_part(replace(sampling.of_steps(self.episodes, chosen), overlap=1))

    @property
    def held(self) -> "Log":
        """The log, or a sample in memory if it is large and cannot be counted."""
        if self.can_be_listed:
            return self
        return self.of_steps(self.spread(int(streaming.most_rows(self.observations))))


def are_measurements(observations: Batch) -> bool:
    """Whether the observations are numbers whose distances may mean something."""
    parts = batches.leaves(observations)
    n_numeric = sum(part.dtype != object for part in parts)
    return n_numeric >= FEWEST_WHOLE_PARTS or any(p.ndim > 1 or _has_fractions(p) for p in parts)


def _has_fractions(part: np.ndarray) -> bool:
    if part.dtype == object and not any("." in text for text in part[:SAMPLE_ROWS]):
        return False
    part = as_numbers(part)
    return part.dtype.kind == "f" and not np.all(part == np.round(part))
