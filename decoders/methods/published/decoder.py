"""The published decoder, and its first phase alone, as methods."""

import numpy as np

from decoders.data.log import Log
from decoders.encoders.table import ContextTable
from decoders.methods.published.two_phase import improve_likelihood, spectral_clustering


def spectral(log: Log, n_states: int, seed: int, *, kmedians: str = "numpy") -> ContextTable:
    counts = log.countable(n_states)
    labels = spectral_clustering(counts, n_states, np.random.default_rng(seed), kmedians)
    return ContextTable.of_labels(counts, labels, n_states)


def two_phase(log: Log, n_states: int, seed: int, *, kmedians: str = "numpy") -> ContextTable:
    counts = log.countable(n_states)
    labels = spectral_clustering(counts, n_states, np.random.default_rng(seed), kmedians)
    return ContextTable.of_labels(counts, improve_likelihood(counts, labels, n_states), n_states)
