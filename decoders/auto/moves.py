"""Kernels that score and move single contexts, given the labels of all the others."""

import math
from typing import NamedTuple

import numpy as np

from decoders.auto.compiled import LANES, inner_kernel, kernel, prefetch
from decoders.auto.graph import Edges


class Tables(NamedTuple):
    """The counts of a labelling, each with its prior added, kept current as contexts move.

    Shapes: flows (S, A, S); departures (S, A); arrivals, sizes and kinds (S,); answers (S, F);
    asked (S, questions). `members` (S,) counts contexts without a prior.
    """

    flows: np.ndarray
    departures: np.ndarray
    arrivals: np.ndarray
    answers: np.ndarray
    asked: np.ndarray
    sizes: np.ndarray
    members: np.ndarray
    kinds: np.ndarray


class TraitRows(NamedTuple):
    """`Traits` as plain arrays: the answers of context x are at `offsets[x]:offsets[x + 1]`."""

    offsets: np.ndarray
    answer: np.ndarray
    tally: np.ndarray
    question: np.ndarray


@inner_kernel
def log_rise(base: float, steps: float) -> float:
    """ln Γ(base + steps) − ln Γ(base), by one logarithm wherever that is accurate to 0.001."""
    if steps == 1 or steps * (steps * steps + 1) < 0.024 * base * base:
        return steps * math.log(base + (steps - 1) / 2)
    return math.lgamma(base + steps) - math.lgamma(base)


@kernel
def count_flows(
    begin: int, end: int, leaving: Edges, labels: np.ndarray, n_states: int, n_actions: int
) -> np.ndarray:
    offsets, target, action, weight = leaving
    flows = np.zeros((n_states, n_actions, n_states))
    for x in range(begin, end):
        state = labels[x]
        for edge in range(offsets[x], offsets[x + 1]):
            flows[state, action[edge], labels[np.uint32(target[edge])]] += weight[edge]
    return flows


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
            lanes = table[:, :, first:]
            s0 = s1 = s2 = s3 = np.float32(0)
            for edge in range(np.uint64(offsets[x]), np.uint64(offsets[x + 1])):
                a, seen = np.uint16(action[edge]), np.uint16(labels[np.uint32(neighbour[edge])])
                w = weight[edge]
                s0, s1 = s0 + w * lanes[a, seen, 0], s1 + w * lanes[a, seen, 1]
                s2, s3 = s2 + w * lanes[a, seen, 2], s3 + w * lanes[a, seen, 3]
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


@kernel
def move(
    contexts: np.ndarray,
    uniforms: np.ndarray,
    temperature: float,
    leaving: Edges,
    entering: Edges,
    traits: TraitRows,
    labels: np.ndarray,
    tables: Tables,
    proba: np.ndarray,
) -> int:
    """Take each context out of the tables and put it back, and return how many changed state.

    At temperature 0 it goes to its best state, and at 1 to a draw from its exact conditional
    posterior, which is added to its row of `proba`. No state is left empty.
    """
    flows, departures, arrivals, answers, asked, sizes, members, kinds = tables
    n_states, n_actions = departures.shape
    # The context's own counts, by side (leaving, entering, to itself), action and state.
    own = np.zeros((3, n_actions, n_states))
    cells = np.empty((own.size + 1, 3), np.int64)
    own_departures, own_asked = np.zeros(n_actions), np.zeros(asked.shape[1])
    scores = np.empty(n_states)
    n_moved = 0
    for turn, x in enumerate(contexts):
        for edges in leaving, entering:
            _prepare(edges, labels, contexts, turn)
        old = labels[x]
        if members[old] == 1:
            proba[x, old] += 1
            continue
        n_cells = _tally(x, 0, leaving, labels, own, cells, 0)
        n_cells = _tally(x, 1, entering, labels, own, cells, n_cells)
        _shift(x, old, -1.0, own, cells, n_cells, traits, tables)

        for state in range(n_states):
            scores[state] = math.log(sizes[state]) if kinds[state] == kinds[old] else -np.inf
        own_arrivals = 0.0
        for cell in range(n_cells):
            side, a, seen = cells[cell, 0], cells[cell, 1], cells[cell, 2]
            weight = own[side, a, seen]
            own_departures[a] += weight * (side != 1)
            own_arrivals += weight * (side != 0)
            # All three sides can meet in flows[s, a, s]: each builds on those before it.
            for state in range(n_states):
                if side == 0:
                    base = flows[state, a, seen]
                elif side == 1:
                    base = flows[seen, a, state] + own[0, a, state] * (seen == state)
                else:
                    base = flows[state, a, state] + own[0, a, state] + own[1, a, state]
                scores[state] += log_rise(base, weight)
        for cell in range(n_cells):
            a = cells[cell, 1]
            if own_departures[a] > 0:
                for state in range(n_states):
                    base = departures[state, a]
                    scores[state] -= log_rise(base, own_departures[a])
                own_departures[a] = 0
        for state in range(n_states):
            scores[state] -= log_rise(arrivals[state], own_arrivals)
        for entry in range(traits.offsets[x], traits.offsets[x + 1]):
            answer, tally = traits.answer[entry], np.float64(traits.tally[entry])
            own_asked[traits.question[answer]] += tally
            for state in range(n_states):
                scores[state] += log_rise(answers[state, answer], tally)
        for entry in range(traits.offsets[x], traits.offsets[x + 1]):
            question = traits.question[traits.answer[entry]]
            if own_asked[question] > 0:
                for state in range(n_states):
                    scores[state] -= log_rise(asked[state, question], own_asked[question])
                own_asked[question] = 0

        labels[x] = _choose(scores, temperature, uniforms[turn], proba[x])
        n_moved += labels[x] != old
        _shift(x, labels[x], 1.0, own, cells, n_cells, traits, tables)
        for cell in range(n_cells):
            own[cells[cell, 0], cells[cell, 1], cells[cell, 2]] = 0
    return n_moved


@inner_kernel
def _prepare(edges: Edges, labels: np.ndarray, contexts: np.ndarray, turn: int) -> None:
    """Start loading the next context's neighbours, and the edges of the one after."""
    offsets, neighbour, action, weight = edges
    if turn + 2 < len(contexts):
        first = offsets[contexts[turn + 2]]
        prefetch(neighbour, first)
        prefetch(action, first)
        prefetch(weight, first)
        for edge in range(offsets[contexts[turn + 1]], offsets[contexts[turn + 1] + 1]):
            prefetch(labels, neighbour[edge])


@inner_kernel
def _tally(
    x: int,
    side: int,
    edges: Edges,
    labels: np.ndarray,
    own: np.ndarray,
    cells: np.ndarray,
    n_cells: int,
) -> int:
    """Add one side's edges to `own`, list the cells that they fill, and return the list's length."""
    offsets, neighbour, action, weight = edges
    for edge in range(offsets[x], offsets[x + 1]):
        is_loop = neighbour[edge] == x
        if weight[edge] == 0 or (is_loop and side == 1):
            continue
        where, a, seen = (
            (2, action[edge], 0) if is_loop else (side, action[edge], labels[neighbour[edge]])
        )
        cells[n_cells, 0], cells[n_cells, 1], cells[n_cells, 2] = where, a, seen
        n_cells += own[where, a, seen] == 0
        own[where, a, seen] += weight[edge]
    return n_cells


@inner_kernel
def _shift(
    x: int,
    state: int,
    sign: float,
    own: np.ndarray,
    cells: np.ndarray,
    n_cells: int,
    traits: TraitRows,
    tables: Tables,
) -> None:
    """Add a context's counts to a state, or with a negative sign take them out."""
    flows, departures, arrivals, answers, asked, sizes, members, _ = tables
    for cell in range(n_cells):
        side, a, seen = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        weight = sign * own[side, a, seen]
        flows[seen if side == 1 else state, a, seen if side == 0 else state] += weight
        departures[state, a] += weight * (side != 1)
        arrivals[state] += weight * (side != 0)
    for entry in range(traits.offsets[x], traits.offsets[x + 1]):
        answers[state, traits.answer[entry]] += sign * traits.tally[entry]
        asked[state, traits.question[traits.answer[entry]]] += sign * traits.tally[entry]
    sizes[state] += sign
    members[state] += int(sign)


@inner_kernel
def _choose(scores: np.ndarray, temperature: float, uniform: float, proba: np.ndarray) -> int:
    best = 0
    for state in range(len(scores)):
        best = state if scores[state] > scores[best] else best
    top, total = scores[best], 0.0
    for state in range(len(scores)):
        scores[state] = math.exp((scores[state] - top) / max(temperature, 1.0))
        total += scores[state]
    chosen, remaining = best, uniform * total
    for state in range(len(scores)):
        proba[state] += scores[state] / total
        if temperature > 0 and 0 <= remaining < scores[state]:
            chosen = state
        remaining -= scores[state]
    return chosen
