"""Kernels that move single contexts by their exact conditional posterior."""

import math
from typing import NamedTuple

import numpy as np

from decoders.methods.counting.graph import Edges
from decoders.support.compiled import inner_kernel, kernel, prefetch

LEAVING, ENTERING, LOOP = range(3)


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


class Own(NamedTuple):
    """The counts of the context that is being moved. They are all zero between moves.

    `counts` is by side, action and the neighbour's state, and `cells` lists those that are filled.
    """

    counts: np.ndarray
    cells: np.ndarray
    departures: np.ndarray
    asked: np.ndarray


@inner_kernel
def log_rise(base: float, steps: float) -> float:
    """ln Γ(base + steps) − ln Γ(base), by one logarithm wherever that is accurate to 0.001."""
    if base > 2 and steps * (steps * steps + 1) < 0.024 * base * base:
        return steps * math.log(base + (steps - 1) / 2)
    return math.lgamma(base + steps) - math.lgamma(base)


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
    n_states, n_actions = tables.departures.shape
    own = Own(
        np.zeros((3, n_actions, n_states)),
        np.empty((3 * n_actions * n_states + 1, 3), np.int64),
        np.zeros(n_actions),
        np.zeros(tables.asked.shape[1]),
    )
    scratch = np.empty((5, n_states))
    state = leaving, entering, traits, labels, tables, proba
    return _move_each(contexts, uniforms, temperature, *state, own, scratch)


@inner_kernel
def _move_each(
    contexts: np.ndarray,
    uniforms: np.ndarray,
    temperature: float,
    leaving: Edges,
    entering: Edges,
    traits: TraitRows,
    labels: np.ndarray,
    tables: Tables,
    proba: np.ndarray,
    own: Own,
    scratch: np.ndarray,
) -> int:
    n_moved = 0
    for turn, x in enumerate(contexts):
        _prepare(leaving, labels, contexts, turn)
        _prepare(entering, labels, contexts, turn)
        old = labels[x]
        if tables.members[old] == 1:
            proba[x, old] += 1
            continue
        n_cells = _tally(x, LEAVING, leaving, labels, own, 0)
        n_cells = _tally(x, ENTERING, entering, labels, own, n_cells)
        cells = own.cells[:n_cells]
        _shift(x, old, -1.0, own.counts, cells, traits, tables)
        _conditional(x, tables.kinds[old], own, cells, traits, tables, scratch)
        labels[x] = _choose(scratch[4], temperature, uniforms[turn], proba[x])
        n_moved += labels[x] != old
        _shift(x, labels[x], 1.0, own.counts, cells, traits, tables)
        for cell in range(n_cells):
            own.counts[cells[cell, 0], cells[cell, 1], cells[cell, 2]] = 0
    return n_moved


@inner_kernel
def _conditional(
    x: int,
    kind: int,
    own: Own,
    cells: np.ndarray,
    traits: TraitRows,
    tables: Tables,
    scratch: np.ndarray,
) -> None:
    """Write to `scratch[4]` the evidence gained by putting the context back in each state."""
    above, below, bases = scratch[0:2], scratch[2:4], scratch[4]
    for state in range(len(bases)):
        above[0, state], above[1, state] = tables.sizes[state], 0.0
        below[0, state], below[1, state] = 1.0, 0.0

    arrivals = 0.0
    for cell in range(len(cells)):
        side, a, seen = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        weight = own.counts[side, a, seen]
        own.departures[a] += weight * (side != ENTERING)
        arrivals += weight * (side != LEAVING)
        # All three sides can meet in flows[s, a, s]: each builds on those before it.
        for state in range(len(bases)):
            if side == LEAVING:
                bases[state] = tables.flows[state, a, seen]
            elif side == ENTERING:
                bases[state] = tables.flows[seen, a, state]
            else:
                earlier = own.counts[LEAVING, a, state] + own.counts[ENTERING, a, state]
                bases[state] = tables.flows[state, a, state] + earlier
        if side == ENTERING:
            bases[seen] += own.counts[LEAVING, a, seen]
        _rise(above, bases, weight)
    for a in cells[:, 1]:
        _rise(below, tables.departures[:, a], own.departures[a])
        own.departures[a] = 0
    _rise(below, tables.arrivals[:], arrivals)

    for entry in range(traits.offsets[x], traits.offsets[x + 1]):
        answer, tally = traits.answer[entry], np.float64(traits.tally[entry])
        own.asked[traits.question[answer]] += tally
        _rise(above, tables.answers[:, answer], tally)
    for answer in traits.answer[traits.offsets[x] : traits.offsets[x + 1]]:
        question = traits.question[answer]
        _rise(below, tables.asked[:, question], own.asked[question])
        own.asked[question] = 0

    for state in range(len(bases)):
        score = math.log(above[0, state] / below[0, state]) + above[1, state] - below[1, state]
        bases[state] = score if tables.kinds[state] == kind else -np.inf


@inner_kernel
def _rise(total: np.ndarray, bases: np.ndarray, steps: float) -> None:
    """Multiply each state's total by Γ(base + steps) / Γ(base).

    A total is a product in row 0 times the exponential of row 1, since logarithms are slow.
    """
    if steps > 4 or steps != int(steps):
        for state in range(len(bases)):
            total[1, state] += log_rise(bases[state], steps)
        return
    for step in range(int(steps)):
        for state in range(len(bases)):
            total[0, state] *= bases[state] + step
            if not 1e-100 < total[0, state] < 1e100:
                total[0, state], total[1, state] = 1.0, total[1, state] + math.log(total[0, state])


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
def _tally(x: int, side: int, edges: Edges, labels: np.ndarray, own: Own, n_cells: int) -> int:
    """Add one side's edges to the context's counts, and return how many cells are now filled."""
    offsets, neighbour, action, weight = edges
    counts, cells = own.counts, own.cells
    for edge in range(offsets[x], offsets[x + 1]):
        is_loop = neighbour[edge] == x
        if weight[edge] == 0 or (is_loop and side == ENTERING):
            continue
        where, seen = (LOOP, 0) if is_loop else (side, np.int64(labels[neighbour[edge]]))
        cells[n_cells, 0], cells[n_cells, 1], cells[n_cells, 2] = where, action[edge], seen
        n_cells += counts[where, action[edge], seen] == 0
        counts[where, action[edge], seen] += weight[edge]
    return n_cells


@inner_kernel
def _shift(
    x: int,
    state: int,
    sign: float,
    counts: np.ndarray,
    cells: np.ndarray,
    traits: TraitRows,
    tables: Tables,
) -> None:
    """Add a context's counts to a state, or with a negative sign take them out."""
    flows, departures, arrivals, answers, asked, sizes, members, _ = tables
    for cell in range(len(cells)):
        side, a, seen = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        weight = sign * counts[side, a, seen]
        flows[seen if side == ENTERING else state, a, seen if side == LEAVING else state] += weight
        departures[state, a] += weight * (side != ENTERING)
        arrivals[state] += weight * (side != LEAVING)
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
