"""`decode`: from any source to an abstraction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from decoders.abstraction.estimation import abstraction_of_counts
from decoders.abstraction.result import Abstraction
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.methods import routing
from decoders.sources import gather, read
from decoders.support.checks import whole_number
from decoders.support.limits import check_model_size, check_n_states
from decoders.support.threads import one_thread

PUBLISHED = ("two-phase", "spectral")
METHODS = ("auto", "counts", "rich", *PUBLISHED)
# A classifier that expects fewer errors than this leaves nothing for counting to gain.
SURE = 0.01


def decode(
    source: Any,
    n_states: int | None = None,
    *,
    method: str = "auto",
    seed: int = 0,
    robust: bool = True,
    encoder: Callable[[Any], Any] | None = None,
    kmedians: str = "numpy",
    **options: Any,
) -> Abstraction:
    """Find the hidden states behind the observations of a source.

    Args:
        source: `Episodes`, `Counts`, a Minari dataset or its id or path, a table or its path, or
            a list of these.
        n_states: The number of states, terminal ones included. None chooses it.
        method: "auto" counts observations that repeat, and learns a classifier for vectors and
            images that do not. "counts" and "rich" each force one of the two. "two-phase" is the
            published method, and "spectral" its first phase alone.
        seed: The same seed gives the same result on any number of cores.
        robust: Whether counting guards against corrupted episodes and overbearing contexts.
        encoder: A function from a batch of observations to one row of features for each, such
            as a pretrained network. The classifier then learns from the features.
        kmedians: For the published method, "numpy" or "pyclustering".
        options: How to read the source, as for `decoders.read`, and a Dask `scheduler`.
    """
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    seed = whole_number("the seed", seed, least=0)
    if n_states is not None:
        check_n_states(n_states)
        n_states = int(n_states)
    elif method in PUBLISHED:
        raise ValueError(f"the {method} method needs the number of states; only auto chooses it")
    if encoder is not None and not (callable(encoder) and method in ("auto", "rich")):
        raise ValueError('the encoder must be a function, and the method "auto" or "rich"')
    method = method if encoder is None else "rich"

    if method == "rich":
        options.pop("scheduler", None)  # only counting runs on a cluster
        if isinstance(source, Counts):
            raise ValueError("the rich method learns from episodes, and counts are not enough")
    data = read(source, **options) if method == "rich" else gather(source, **options)
    if not (data.n_steps if isinstance(data, Episodes) else data.n_transitions):
        raise ValueError("no transitions: every episode has fewer than two observations")
    with one_thread():
        job = _Job(data, n_states, seed, robust)
        if method == "rich":
            return job.by_classifier(encoder)
        if method == "counts":
            return job.by_counting()
        return job.by_the_better() if method == "auto" else job.as_published(method, kmedians)


@dataclass(frozen=True, eq=False)
class _Job:
    """The ways to decode some data. Each draws its own random numbers from the seed."""

    data: Episodes | Counts
    n_states: int | None
    seed: int
    robust: bool

    def by_the_better(self) -> Abstraction:
        if self.never_repeats:
            return self.by_classifier()
        if not (self.has_measurements and routing.seldom_repeat(self.counts)):
            return self.by_counting()
        classified = self.by_classifier()
        if _gain(classified) > 0 and (classified.expected_error or 0) < SURE:
            return classified
        counted = self.by_counting()
        return classified if _gain(classified) > _gain(counted) else counted

    def by_classifier(self, encoder: Callable[[Any], Any] | None = None) -> Abstraction:
        from decoders.methods.rich.decoder import decode_rich

        assert isinstance(self.data, Episodes)
        return decode_rich(self.data, self.n_states, np.random.default_rng(self.seed), encoder)

    def by_counting(self) -> Abstraction:
        from decoders.methods.counting.decoder import decode_counts

        counts, rng = self.counts, np.random.default_rng(self.seed)
        check_model_size(counts.n_contexts, counts.n_actions, self.n_states or 1)
        episodes = self.data if isinstance(self.data, Episodes) else None
        abstraction = decode_counts(counts, episodes, self.n_states, self.robust, rng)
        if not routing.are_measurements(counts.contexts.values):
            return abstraction
        from decoders.methods.rich.fallback import generalised

        return generalised(abstraction, rng)

    def as_published(self, method: str, kmedians: str) -> Abstraction:
        from decoders.methods.published import two_phase

        if self.never_repeats:
            raise ValueError(
                f"the {method} method counts observations, and these do not repeat: "
                "use the auto method, which learns a classifier for them"
            )
        assert self.n_states is not None
        counts, n_states, rng = self.counts, self.n_states, np.random.default_rng(self.seed)
        check_model_size(counts.n_contexts, counts.n_actions, n_states)
        labels = two_phase.spectral_clustering(counts, n_states, rng, kmedians)
        if method == "two-phase":
            labels = two_phase.improve_likelihood(counts, labels, n_states)
        posterior = np.eye(n_states, dtype=np.float32)[labels]
        return abstraction_of_counts(counts, posterior, method=method)

    @cached_property
    def counts(self) -> Counts:
        return Counts.from_episodes(self.data) if isinstance(self.data, Episodes) else self.data

    @cached_property
    def has_measurements(self) -> bool:
        return isinstance(self.data, Episodes) and routing.are_measurements(self.data.observations)

    @cached_property
    def never_repeats(self) -> bool:
        if not (isinstance(self.data, Episodes) and self.has_measurements):
            return False
        return routing.plainly_never_repeat(self.data) or routing.hardly_repeat(self.counts)


def _gain(abstraction: Abstraction) -> float:
    """Held-out nats a transition over one state, where they can be trusted."""
    verdict = abstraction.verdict
    if verdict is None or verdict.outcome in ("no structure", "too little data"):
        return 0.0
    return max(verdict.abstraction - verdict.one_state, 1e-9)
