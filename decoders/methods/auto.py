"""The default method: count observations that repeat, and learn a classifier for the others."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from decoders.data.log import Log, are_measurements
from decoders.methods.counting.decoder import decode_counts
from decoders.methods.fit import NEGLIGIBLE_ERROR, Fit
from decoders.support.limits import check_model_size
from decoders.verdict.score import score_of

FEWEST_FACTORED = 4  # states, in a product of a controlled part and a distractor


def auto(
    log: Log,
    n_states: int | None,
    seed: int,
    *,
    robust: bool = True,
    effort: float = 1.0,
    encoder: Callable[[Any], Any] | None = None,
) -> Fit:
    """Count or classify, and where observations allow both, keep the better for control."""
    if encoder is not None or not log.repeats:
        return rich(log, n_states, seed, encoder=encoder)
    classified = rich(log, n_states, seed) if log.is_sparse else None
    if (
        classified
        and (gain := _gain(log, classified))
        and (classified.expected_error or 0) < NEGLIGIBLE_ERROR
    ):
        return classified
    counted = counts(log, n_states, seed, robust=robust, effort=effort)
    if classified is None:
        is_factored = counted.encoder.n_states >= (2 if n_states else FEWEST_FACTORED)
        if not (log.has_measurements and len(log.actions) > 1 and is_factored):
            return counted
        try:
            classified = rich(log, n_states, seed)
        except ValueError:  # counting takes much that cannot be made into vectors
            return counted
    elif gain > _gain(log, counted):
        return classified
    from decoders.methods.vectors.rivalry import is_better_for_control

    is_better = is_better_for_control(
        classified.encoder, counted.encoder, log, np.random.default_rng(seed)
    )
    return classified if is_better else counted


def counts(
    log: Log, n_states: int | None, seed: int, *, robust: bool = True, effort: float = 1.0
) -> Fit:
    """Decode by counting. Vectors also get a classifier, for those that were never seen."""
    rng = np.random.default_rng(seed)
    check_model_size(log.counts.n_contexts, log.counts.n_actions, n_states or 1)
    found = decode_counts(log, n_states, robust, rng, effort=effort)
    if not are_measurements(log.counts.contexts.values):
        return found
    from decoders.methods.vectors.fallback import generalised

    return replace(found, encoder=generalised(found.encoder, rng))


def rich(
    log: Log, n_states: int | None, seed: int, *, encoder: Callable[[Any], Any] | None = None
) -> Fit:
    """Decode by a classifier of the observations, or of a user's features of them."""
    from decoders.methods.vectors.decoder import decode_vectors

    found = decode_vectors(log, n_states, np.random.default_rng(seed), encoder)
    return replace(found, method="rich")


def _gain(log: Log, fit: Fit) -> float:
    """Held-out nats a transition over one state, where they can be trusted."""
    verdict = score_of(log, fit.encoder, fit.flows)
    if verdict.outcome in ("no structure", "too little data"):
        return 0.0
    return max(verdict.abstraction - verdict.one_state, 1e-9)
