"""The default method: count observations that repeat, and learn a classifier for the others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.vectors import Encoder
from decoders.methods import routing
from decoders.support.limits import check_model_size

# A classifier that expects fewer errors than this leaves nothing for counting to gain.
NEGLIGIBLE_ERROR = 0.01
FEWEST_FACTORED = 4  # states, in a product of a controlled part and a distractor


def auto(
    data: Episodes | Counts,
    n_states: int | None,
    seed: int,
    *,
    robust: bool = True,
    effort: float = 1.0,
    encoder: Encoder | None = None,
) -> Abstraction:
    job = _Job(data, n_states, seed, robust, effort)
    return job.by_the_better() if encoder is None else job.by_classifier(encoder)


def counts(
    data: Episodes | Counts,
    n_states: int | None,
    seed: int,
    *,
    robust: bool = True,
    effort: float = 1.0,
) -> Abstraction:
    return replace(_Job(data, n_states, seed, robust, effort).by_counting(), method="counts")


def rich(
    episodes: Episodes, n_states: int | None, seed: int, *, encoder: Encoder | None = None
) -> Abstraction:
    return _Job(episodes, n_states, seed, robust=False).by_classifier(encoder)


@dataclass(frozen=True, eq=False)
class _Job:
    """The ways to decode some data. Each draws its own random numbers from the seed."""

    data: Episodes | Counts
    n_states: int | None
    seed: int
    robust: bool
    effort: float = 1.0

    def by_the_better(self) -> Abstraction:
        if self.never_repeats:
            return self.by_classifier()
        if not self.has_measurements:
            return self.by_counting()
        if routing.seldom_repeat(self.counts):
            classified = self.by_classifier()
            if _gain(classified) > 0 and (classified.expected_error or 0) < NEGLIGIBLE_ERROR:
                return classified
            counted = self.by_counting()
            if _gain(classified) > _gain(counted):
                return classified
        else:
            counted = self.by_counting()
            if counted.n_actions < 2 or counted.n_states < (
                2 if self.n_states else FEWEST_FACTORED
            ):
                return counted
            try:
                classified = self.by_classifier()
            except ValueError:  # counting takes much that cannot be made into vectors
                return counted
        return classified if self.prefers(classified, counted) else counted

    def prefers(self, classified: Abstraction, counted: Abstraction) -> bool:
        from decoders.methods.rich.rivalry import is_better_for_control

        assert isinstance(self.data, Episodes)
        rng = np.random.default_rng(self.seed)
        return is_better_for_control(classified, counted, self.data, rng)

    def by_classifier(self, encoder: Callable[[Any], Any] | None = None) -> Abstraction:
        from decoders.methods.rich.decoder import decode_rich

        assert isinstance(self.data, Episodes)
        return decode_rich(self.data, self.n_states, np.random.default_rng(self.seed), encoder)

    def by_counting(self) -> Abstraction:
        from decoders.methods.counting.decoder import decode_counts

        counts, rng = self.counts, np.random.default_rng(self.seed)
        check_model_size(counts.n_contexts, counts.n_actions, self.n_states or 1)
        episodes = self.data if isinstance(self.data, Episodes) else None
        abstraction = decode_counts(
            counts, episodes, self.n_states, self.robust, rng, effort=self.effort
        )
        if not routing.are_measurements(counts.contexts.values):
            return abstraction
        from decoders.methods.rich.fallback import generalised

        return generalised(abstraction, rng)

    @cached_property
    def counts(self) -> Counts:
        return Counts.from_episodes(self.data) if isinstance(self.data, Episodes) else self.data

    @cached_property
    def has_measurements(self) -> bool:
        return isinstance(self.data, Episodes) and routing.are_measurements(self.data.observations)

    @cached_property
    def never_repeats(self) -> bool:
        if not (isinstance(data := self.data, Episodes) and self.has_measurements):
            return False
        return routing.plainly_never_repeat(data) or routing.hardly_repeat(self.counts, data)


def _gain(abstraction: Abstraction) -> float:
    """Held-out nats a transition over one state, where they can be trusted."""
    verdict = abstraction.verdict
    if verdict is None or verdict.outcome in ("no structure", "too little data"):
        return 0.0
    return max(verdict.abstraction - verdict.one_state, 1e-9)
