"""Kernels that count and score all contexts at once, under fixed labels."""

import numpy as np

from decoders.methods.counting.graph import Edges
from decoders.support.compiled import LANES, LOOKAHEAD, inner_kernel, kernel, prefetch


@kernel
def count_flows(
    begin: int, end: int, leaving: Edges, labels: np.ndarray, n_states: int, n_actions: int
) -> np.ndarray:
    offsets, target, action, weight = leaving
    flows = np.zeros((n_states, n_actions, n_states))
    for x in range(begin, end):
        state = labels[x]
        for edge in range(offsets[x], offsets[x + 1]):
            prefetch(labels, target[min(edge + LOOKAHEAD, len(target) - 1)])
            flows[state, np.uint16(action[edge]), labels[np.uint32(target[edge])]] += weight[edge]
    return flows


@inner_kernel
def count_answers(
    offsets: np.ndarray, answer: np.ndarray, tally: np.ndarray, labels: np.ndarray, out: np.ndarray
) -> None:
    for x in range(len(labels)):
        for entry in range(offsets[x], offsets[x + 1]):
            out[labels[x], answer[entry]] += tally[entry]


@inner_kernel
def add_scores(
    begin: int, end: int, edges: Edges, labels: np.ndarray, table: np.ndarray, scores: np.ndarray
) -> None:
    """Add Σ weight·table[action, the neighbour's state] to each context's row of scores.

    The table's last axis is padded to a multiple of LANES.
    """
    offsets, neighbour, action, weight = edges
    for x in range(begin, end):
        for first in range(0, scores.shape[1], LANES):
            s0 = s1 = s2 = s3 = np.float32(0)
            # Unsigned indices spare the tests for counting from the end.
            for edge in range(np.uint64(offsets[x]), np.uint64(offsets[x + 1])):
                ahead = min(int(edge) + LOOKAHEAD, len(neighbour) - 1)
                prefetch(labels, neighbour[np.uint64(ahead)])
                a, seen = np.uint16(action[edge]), labels[np.uint32(neighbour[edge])]
                w, lanes = weight[edge], table[a, seen, np.uint16(first) :]
                s0, s1 = s0 + w * lanes[0], s1 + w * lanes[1]
                s2, s3 = s2 + w * lanes[2], s3 + w * lanes[3]
            sums = s0, s1, s2, s3
            for lane in range(min(LANES, scores.shape[1] - first)):
                scores[x, first + lane] += sums[lane]


@inner_kernel
def measure_lead(
    begin: int, end: int, scores: np.ndarray, labels: np.ndarray, lead: np.ndarray
) -> None:
    """How far each context's own state scores above the best other one."""
    for x in range(begin, end):
        rival = -np.inf
        for state in range(scores.shape[1]):
            rival = rival if state == labels[x] else max(rival, scores[x, state])
        lead[x] = scores[x, labels[x]] - rival
