"""The published decoder, and its first phase alone, as methods."""

import numpy as np

from decoders.abstraction.context_table import ContextTable
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.methods.published.two_phase import improve_likelihood, spectral_clustering
from decoders.methods.routing import countable


def spectral(
    data: Episodes | Counts, n_states: int, seed: int, *, kmedians: str = "numpy"
) -> ContextTable:
    counts = countable(data, n_states)
    labels = spectral_clustering(counts, n_states, np.random.default_rng(seed), kmedians)
    return ContextTable.of_labels(counts, labels, n_states)


def two_phase(
    data: Episodes | Counts, n_states: int, seed: int, *, kmedians: str = "numpy"
) -> ContextTable:
    counts = countable(data, n_states)
    labels = spectral_clustering(counts, n_states, np.random.default_rng(seed), kmedians)
    return ContextTable.of_labels(counts, improve_likelihood(counts, labels, n_states), n_states)
