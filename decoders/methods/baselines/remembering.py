"""Rivals of `decode(memory=True)`, for observations that repeat. Both are told S."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from decoders.data.episodes import Episodes
from decoders.data.log import Log
from decoders.data.windows import windowed
from decoders.encoders.base import Encoder
from decoders.encoders.table import ContextTable
from decoders.methods.counting.decoder import decode_counts
from decoders.methods.fit import Fit
from decoders.methods.memory.chain import Chain, Sequences
from decoders.methods.memory.decoder import fit_of
from decoders.support.limits import check_n_states

WINDOW = 4
# Baum–Welch gets as many starts as fit into this many products of a step and two states.
ROUNDS, MOST_STARTS, MOST_WORK = 100, 10, 7e9


@dataclass(frozen=True, eq=False)
class Stacked(Encoder):
    """A table of windows, and one of their `single` observations. It cannot be saved."""

    table: Encoder
    single: Encoder

    @property
    def n_states(self) -> int:
        return self.table.n_states

    @property
    def window(self) -> int:
        return WINDOW

    @property
    def memoryless(self) -> Encoder:
        return self.single

    def predict_proba(self, observations: Any) -> np.ndarray:
        return self.table.predict_proba(observations)

    def unseen(self, observations: Any) -> np.ndarray:
        return self.table.unseen(observations)

    def to_tree(self) -> dict[str, Any]:
        raise ValueError("a table of stacked observations cannot be saved")


def stacked(episodes: Episodes, n_states: int, seed: int) -> Fit:
    """Count the last few observations and the actions between them as one observation."""
    single = _ids(log := Log(episodes))
    windows = Log(windowed(episodes, log.action, WINDOW))
    size = min(n_states, windows.counts.n_contexts)
    found = decode_counts(windows, size, False, np.random.default_rng(seed))
    return Fit(Stacked(found.encoder, single))


def baum_welch(episodes: Episodes, n_states: int, seed: int) -> Fit:
    """Plain EM on a hidden Markov model with actions and rewards, from random starts."""
    log, rng = Log(episodes), np.random.default_rng(seed)
    ids = _ids(log)
    data, fits = Sequences.of(log, log.codes, ids.n_states), []
    n_actions, n_levels, n_ids = data.shape
    shapes = (n_actions, n_states), (n_actions, n_levels), (n_ids,), ()
    for _ in range(int(np.clip(MOST_WORK / (ROUNDS * log.n_steps * n_states**2), 1, MOST_STARTS))):
        tables = [rng.exponential(size=(*shape, n_states)) for shape in shapes]
        chain = Chain._make([*tables, np.zeros(n_states, int)])
        for _ in range(ROUNDS):
            chain = (found := data.scored(chain)).chain
        fits.append(found)
    return fit_of(ids, log, max(fits, key=lambda one: one.evidence))


def _ids(log: Log) -> ContextTable:
    """The encoder in which each observation is a state."""
    check_n_states(size := log.countable(1).n_contexts)
    return ContextTable.of_labels(log.counts, np.arange(size), size)
