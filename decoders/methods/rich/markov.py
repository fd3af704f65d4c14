"""A hidden Markov model with actions, whose emissions are a classifier's probabilities.

By Bayes' rule p(x | s) ∝ p(s | x) / p(s). Likelihoods here are therefore ratios to drawing every
observation independently, which makes them comparable between classifiers.
"""

from typing import NamedTuple

import numpy as np

from decoders.methods.rich.chains import Chains
from decoders.support.compiled import kernel

# No classifier is trusted so far that the neighbours and rewards could never overrule it.
LEAST_PROBABILITY = 1e-7
IMAGINED_STEPS = 0.5
NEGLIGIBLE = 1e-10  # a belief that is not worth propagating


class Tallies(NamedTuple):
    """Expected counts: flows (S, A, S), rewards by level (A, L, S), and three of shape (S,)."""

    flows: np.ndarray
    levels: np.ndarray
    visits: np.ndarray
    starts: np.ndarray
    finals: np.ndarray

    @classmethod
    def of_labels(cls, labels: np.ndarray, size: int, chains: Chains) -> "Tallies":
        def count(shape: tuple[int, ...], *indices: np.ndarray) -> np.ndarray:
            flat = np.ravel_multi_index(indices, shape)
            return np.bincount(flat, minlength=np.prod(shape)).reshape(shape).astype(float)

        steps, taken, n_actions = chains.steps, chains.taken, chains.n_actions
        ends = slice(None), chains.first, chains.final & ~chains.first
        return cls(
            count((size, n_actions, size), labels[steps], taken, labels[steps + 1]),
            count((n_actions, chains.n_levels, size), taken, chains.level[steps], labels[steps]),
            *(count((size,), labels[rows]) for rows in ends),
        )


class Inference(NamedTuple):
    """Beliefs (N, S) given whole runs, their tallies, and each position's log-likelihood."""

    beliefs: np.ndarray
    tallies: Tallies
    scores: np.ndarray


class Dynamics(NamedTuple):
    """Probabilities: transition (A, S, S), reward level (A, L, S), and three of shape (S,)."""

    transition: np.ndarray
    level: np.ndarray
    prior: np.ndarray
    start: np.ndarray
    final: np.ndarray

    @classmethod
    def of(cls, tallies: Tallies) -> "Dynamics":
        flows, levels, visits, starts, finals = tallies
        prior = _normalised(visits + IMAGINED_STEPS, 0)
        usual_levels = _normalised(levels.sum(axis=2, keepdims=True) + 1e-3, 1)
        arrivals = flows.sum(axis=(0, 1))
        usual_final = (finals.sum() + 1e-3) / (arrivals.sum() + 2e-3)
        return cls(
            _normalised(np.ascontiguousarray(flows.swapaxes(0, 1)) + IMAGINED_STEPS * prior, 2),
            _normalised(levels + IMAGINED_STEPS * usual_levels, 1),
            prior,
            _normalised(starts + IMAGINED_STEPS * prior, 0),
            (finals + IMAGINED_STEPS * usual_final) / (arrivals + IMAGINED_STEPS),
        )

    @classmethod
    def of_beliefs(cls, beliefs: np.ndarray, chains: Chains) -> "Dynamics":
        """A first estimate, which takes neighbouring beliefs to be independent."""
        size, n_actions = beliefs.shape[1], chains.n_actions
        even = np.ones(size)
        tables = np.ones((n_actions, size, size)), np.ones((n_actions, chains.n_levels, size))
        blank = cls(*tables, even, even, even / 2)
        return cls.of(blank.infer(beliefs, chains, even).tallies)

    def infer(
        self, proba: np.ndarray, chains: Chains, share: np.ndarray | None = None
    ) -> Inference:
        """Run forward and backward. `share` is the mean of `proba`, unless it is given."""
        share = proba.mean(axis=0, dtype=float) if share is None else share
        beliefs, scores = np.empty(proba.shape, np.float32), np.empty(len(proba))
        size, n_actions = proba.shape[1], chains.n_actions
        flows, levels = np.zeros((n_actions, size, size)), np.zeros(self.level.shape)
        _forward_backward(
            np.ascontiguousarray(proba, np.float32), 1 / (share + LEAST_PROBABILITY),
            chains.action, chains.level, chains.first, chains.final, *self,
            beliefs, scores, flows, levels,
        )  # fmt: skip
        ends = chains.first, chains.final & ~chains.first
        totals = (beliefs[rows].sum(axis=0, dtype=float) for rows in (slice(None), *ends))
        return Inference(beliefs, Tallies(flows.swapaxes(0, 1), levels, *totals), np.log(scores))


def _normalised(weights: np.ndarray, axis: int) -> np.ndarray:
    return weights / weights.sum(axis=axis, keepdims=True)


@kernel
def _forward_backward(  # type: ignore[no-untyped-def]
    proba, scale, action, level, first, final,
    transition, level_chance, prior, start, final_chance,
    beliefs, scores, flows, levels,
):  # fmt: skip
    """Fill the last four arrays. `scores` gets each position's likelihood given its past."""
    n_rows, size = proba.shape
    evidence = np.empty((n_rows, size), np.float32)
    ahead, behind = np.empty(size), np.empty(size)
    for t in range(n_rows):
        opens = t == 0 or action[t - 1] < 0
        if opens:
            ahead[:] = start if first[t] else prior
        else:
            ahead[:] = 0
            for s in range(size):
                weight, row = beliefs[t - 1, s], transition[action[t - 1], s]
                for u in range(size if weight > NEGLIGIBLE else 0):
                    ahead[u] += weight * row[u]
        total = 0.0
        for s in range(size):
            chance = (proba[t, s] + LEAST_PROBABILITY) * scale[s]
            if action[t] >= 0:
                chance *= level_chance[action[t], level[t], s]
            if not opens:
                chance *= final_chance[s] if final[t] else 1 - final_chance[s]
            evidence[t, s] = chance
            ahead[s] *= chance
            total += ahead[s]
        scores[t] = total
        for s in range(size):
            beliefs[t, s] = ahead[s] / total

    for t in range(n_rows - 1, -1, -1):
        if action[t] < 0:
            behind[:] = 1
            continue
        for u in range(size):
            ahead[u] = behind[u] * evidence[t + 1, u] / scores[t + 1]
        for s in range(size):
            weight, row, flow = beliefs[t, s], transition[action[t], s], flows[action[t], s]
            total = 0.0
            for u in range(size if weight > NEGLIGIBLE else 0):
                total += row[u] * ahead[u]
                flow[u] += weight * row[u] * ahead[u]
            behind[s] = total
            beliefs[t, s] = weight * total
            levels[action[t], level[t], s] += weight * total
