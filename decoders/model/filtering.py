"""The one forward–backward routine. It takes evidence, and knows nothing of emissions."""

from typing import NamedTuple

import numpy as np

from decoders.support.compiled import kernel

NEGLIGIBLE = 1e-10  # a belief that is not worth propagating
# Values of `Runs.action` at a run's last position, and of `Runs.level` without a reward.
NONE = -1


class Runs(NamedTuple):
    """Runs laid end to end, with one entry for each position.

    Attributes:
        action: The action that leads to the next position, or NONE at the end of a run.
        level: The level of that step's reward, or NONE.
        row: The position's row of the evidence.
        is_start: Whether an episode begins there.
    """

    action: np.ndarray
    level: np.ndarray
    row: np.ndarray
    is_start: np.ndarray


class Dynamics(NamedTuple):
    """Probabilities, laid out for the filter.

    Attributes:
        transition: (A, S, S).
        levels: (A, L, S), the chance of each level of reward.
        start, prior: (S,), the belief before a true start, and before any other run.
    """

    transition: np.ndarray
    levels: np.ndarray
    start: np.ndarray
    prior: np.ndarray


class Inference(NamedTuple):
    """What a pass over the runs finds.

    Attributes:
        beliefs: (N, S), the probability of each state at each position.
        log_likelihoods: (N,), of each position's evidence and the reward before it, given the past.
        flows, levels: The expected counts, in the shapes of `Dynamics`. Zeros after `forward`.
    """

    beliefs: np.ndarray
    log_likelihoods: np.ndarray
    flows: np.ndarray
    levels: np.ndarray


def forward(evidence: np.ndarray, runs: Runs, dynamics: Dynamics) -> Inference:
    """Filter: the probability of each state, given the steps so far.

    Args:
        evidence: (rows, S), p(observation | state) up to a factor in each row.
        runs, dynamics: The steps, and the model that they follow.
    """
    return _passes(evidence, runs, dynamics, is_smoothing=False)


def forward_backward(evidence: np.ndarray, runs: Runs, dynamics: Dynamics) -> Inference:
    """Smooth: as `forward`, but given whole runs, and with the counts that EM needs."""
    return _passes(evidence, runs, dynamics, is_smoothing=True)


def _passes(evidence: np.ndarray, runs: Runs, dynamics: Dynamics, is_smoothing: bool) -> Inference:
    # Each combination of types would be compiled anew.
    evidence = np.require(evidence, np.float32, ["C", "W"])
    steps = [np.require(column, np.int32, ["C", "W"]) for column in runs]
    tables = [np.require(table, float, ["C", "W"]) for table in dynamics]
    beliefs = np.zeros((len(runs.row), evidence.shape[1]), np.float32)
    likelihoods, counts = np.empty(len(beliefs)), [np.zeros(table.shape) for table in tables[:2]]
    _forward_backward(evidence, *steps, *tables, is_smoothing, beliefs, likelihoods, *counts)
    return Inference(beliefs, np.log(likelihoods), *counts)


@kernel
def _forward_backward(  # type: ignore[no-untyped-def]
    evidence, action, level, row, is_start, transition, chances, start, prior, is_smoothing,
    beliefs, likelihoods, flows, levels,
):  # fmt: skip
    """Fill the last four arrays.

    Only the span of states that a row of evidence allows is touched, so that a step among the
    clones of one symbol costs a small block of the transitions.
    """
    size = evidence.shape[1]
    low, high = np.zeros(len(evidence), np.uint32), np.full(len(evidence), size, np.uint32)
    for k in range(len(evidence)):
        while low[k] < size - 1 and evidence[k, low[k]] == 0:
            low[k] += 1
        while high[k] > low[k] + 1 and evidence[k, high[k] - 1] == 0:
            high[k] -= 1
    ahead, behind = np.empty(size), np.empty(size)
    for t in range(len(row)):
        k, a = row[t], action[t - 1] if t else NONE
        for u in range(low[k], high[k]):
            ahead[u] = 0 if a != NONE else start[u] if is_start[t] else prior[u]
        if a != NONE:
            for s in range(low[row[t - 1]], high[row[t - 1]]):
                weight = np.float64(beliefs[t - 1, s])
                if weight > NEGLIGIBLE:
                    weight *= 1.0 if level[t - 1] == NONE else chances[a, level[t - 1], s]
                    for u in range(low[k], high[k]):
                        ahead[u] += weight * transition[a, s, u]
        total = 1e-300
        for u in range(low[k], high[k]):
            ahead[u] *= evidence[k, u]
            total += ahead[u]
        likelihoods[t] = total
        for u in range(low[k], high[k]):
            beliefs[t, u] = ahead[u] / total
    for t in range(len(row) - 1 if is_smoothing else -1, -1, -1):
        k, a = row[t], action[t]
        if a == NONE:
            behind[low[k] : high[k]] = 1
            continue
        after = row[t + 1]
        for u in range(low[after], high[after]):
            ahead[u] = behind[u] * evidence[after, u] / likelihoods[t + 1]
        for s in range(low[k], high[k]):
            weight, total = np.float64(beliefs[t, s]), 0.0
            if weight > NEGLIGIBLE:
                paid = 1.0 if level[t] == NONE else chances[a, level[t], s]
                for u in range(low[after], high[after]):
                    path = paid * transition[a, s, u] * ahead[u]
                    total += path
                    flows[a, s, u] += weight * path
                if level[t] != NONE:
                    levels[a, level[t], s] += weight * total
            behind[s], beliefs[t, s] = total, weight * total
