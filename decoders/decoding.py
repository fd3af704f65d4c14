"""`decode`: from any source to an abstraction."""

from typing import Any

import numpy as np

from decoders.abstraction import Abstraction
from decoders.counts import Counts
from decoders.episodes import Episodes
from decoders.estimation import abstraction_of_counts
from decoders.limits import check_model_size, check_n_states

METHODS = ("auto", "two-phase", "spectral")


def decode(
    source: Any,
    n_states: int | None = None,
    *,
    method: str = "auto",
    seed: int = 0,
    kmedians: str = "numpy",
) -> Abstraction:
    """Find the hidden states behind the observations of a source."""
    from decoders import two_phase

    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    check_n_states(n_states)
    assert n_states is not None
    counts = Counts.from_episodes(source) if isinstance(source, Episodes) else source
    check_model_size(counts.n_contexts, counts.n_actions, n_states)
    labels = two_phase.spectral_clustering(counts, n_states, np.random.default_rng(seed), kmedians)
    if method != "spectral":
        labels = two_phase.improve_likelihood(counts, labels, n_states)
    return abstraction_of_counts(counts, np.eye(n_states, dtype=np.float32)[labels], method=method)
