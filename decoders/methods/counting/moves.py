"""Kernels that count and score all contexts under fixed labels, and move single ones exactly."""

import math
from typing import NamedTuple

import numpy as np

from decoders.data.edge_list import Edges
from decoders.support.compiled import lean_kernel

# So many counts can be multiplied between two checks for overflow. Logarithms are far slower.
MULTIPLIED = 14
# The scores of so many states are summed at a time, in registers.
LANES = 4


class Tables(NamedTuple):
    """The counts of a labelling, each with its prior added, kept current as contexts move.

    Attributes:
        counts: A column for each state. The rows are the flows that leave it by (action, state),
            those that enter it likewise, room for a self-loop by each action, the covariates'
            categories, and then the totals: departures by action, arrivals, and each variable.
        total: For each row before the totals, the row of its total.
        sizes, members: The contexts of each state, with and without the prior.
    """

    counts: np.ndarray
    total: np.ndarray
    sizes: np.ndarray
    members: np.ndarray
    kinds: np.ndarray
    n_actions: int


class Scratch(NamedTuple):
    """What a move works in.

    Attributes:
        own, filled: The moving context's counts in each row, and the rows in which it has any.
        seen: For each row of flows, the state at their other end.
        products, scores: The odds of each state: a numerator, a denominator and a logarithm.
    """

    own: np.ndarray
    filled: np.ndarray
    seen: np.ndarray
    products: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, tables: Tables) -> "Scratch":
        n_rows, n_states = tables.counts.shape
        rows = np.zeros(n_rows), np.empty(n_rows + 1, np.uint32), np.arange(n_rows) % n_states
        return cls(*rows, np.empty((2, n_states)), np.empty(n_states))


@lean_kernel
def log_rise(base: float, steps: float) -> float:
    """ln Γ(base + steps) − ln Γ(base), by one logarithm wherever that is accurate to 0.001."""
    if base > 2 and steps * (steps * steps + 1) < 0.024 * base * base:
        return steps * math.log(base + (steps - 1) / 2)
    return math.lgamma(base + steps) - math.lgamma(base)


@lean_kernel
def move(
    contexts: np.ndarray,
    uniforms: np.ndarray,
    sides: tuple[Edges, Edges],
    covariates: tuple[np.ndarray, np.ndarray, np.ndarray],
    labels: np.ndarray,
    tables: Tables,
    scratch: Scratch,
    proba: np.ndarray,
) -> int:
    """Take each context out of the tables and put it back, and return how many changed state.

    Its exact conditional posterior is added to its row of `proba`. It goes to a draw from that,
    or without `uniforms` to its best state. No state is left empty.
    """
    counts, total, sizes, members, kinds, n_actions = tables
    starts, category, tally = covariates
    n_states = len(sizes)
    n_flows = n_actions * n_states
    first_category, arrivals = 2 * n_flows + n_actions, len(total) + n_actions
    own, filled, seen, products, scores = scratch

    def add(row: int, weight: float, n_filled: int) -> int:
        filled[n_filled] = at = np.uint32(row)
        is_new = (own[at] == 0) & (weight > 0)
        own[at] += weight
        return n_filled + is_new

    def shift(state: int, sign: int, n_filled: int) -> None:
        for entry in range(n_filled):
            row = np.int64(filled[entry])
            counts[row, state] += sign * own[row]
            if row < 2 * n_flows:  # each flow is listed under both of its states
                mirror = row - seen[row] + state + (n_flows if row < n_flows else -n_flows)
                counts[mirror, seen[row]] += sign * own[row]
            elif row < first_category:
                counts[(row - 2 * n_flows) * n_states + state, state] += sign * own[row]
                counts[(row - 2 * n_flows) * n_states + state + n_flows, state] += sign * own[row]
        sizes[state] += sign
        members[state] += sign

    def rise(row: np.int64, n_factors: int) -> int:
        """Multiply each state's odds by Γ(count + own) / Γ(count), or for a total divide them."""
        steps, is_total = own[row], np.uint32(row >= len(total))
        if steps > MULTIPLIED or steps != int(steps):
            for state in range(n_states):
                scores[state] += (1.0 - 2.0 * is_total) * log_rise(counts[row, state], steps)
            return n_factors
        if n_factors + steps > MULTIPLIED:
            n_factors = 0
            for state in range(n_states):
                products[0, state] /= products[1, state]
                products[1, state] = 1.0
                if not 1e-150 < products[0, state] < 1e150:
                    scores[state] += math.log(products[0, state])
                    products[0, state] = 1.0
        for step in range(int(steps)):
            for state in range(n_states):
                products[is_total, state] *= counts[row, state] + step
        return n_factors + int(steps)

    n_moved = 0
    for turn in range(len(contexts)):
        x = contexts[turn]
        old, n_filled = labels[x], 0
        if members[old] == 1:
            proba[x, old] += 1
            continue
        for side in range(2):
            offsets, action, neighbour, weight = sides[side]
            for edge in range(np.uint64(offsets[x]), np.uint64(offsets[x + 1])):
                y, a = np.uint32(neighbour[edge]), action[edge]
                row = side * n_flows + a * n_states + labels[y] if y != x else 2 * n_flows + a
                n_filled = add(row, weight[edge] * (y != x or side == 0), n_filled)
        for entry in range(starts[x], starts[x + 1]):
            n_filled = add(first_category + category[entry], tally[entry], n_filled)
        for entry in range(n_filled):
            row = filled[entry]
            n_filled = add(total[row], own[row], n_filled)
            if 2 * n_flows <= row < first_category:
                n_filled = add(arrivals, own[row], n_filled)
        shift(old, -1, n_filled)

        n_factors = 0
        for state in range(n_states):
            products[0, state], products[1, state] = sizes[state], 1.0
            scores[state] = 0.0 if kinds[state] == kinds[old] else -np.inf
        for entry in range(n_filled):
            # Edges that leave, enter and loop can meet in flows[s, a, s]. Each builds on the last.
            row = np.int64(filled[entry])
            is_entering = n_flows <= row < 2 * n_flows
            if is_entering:
                counts[row, seen[row]] += own[row - n_flows]
            elif 2 * n_flows <= row < first_category:
                for state in range(n_states):
                    inside = (row - 2 * n_flows) * n_states + state
                    counts[row, state] = counts[inside, state] + own[inside] + own[inside + n_flows]
            n_factors = rise(row, n_factors)
            if is_entering:
                counts[row, seen[row]] -= own[row - n_flows]

        new = old
        for state in range(n_states):
            scores[state] += math.log(products[0, state] / products[1, state])
        for state in range(n_states):
            new = state if scores[state] > scores[new] else new
        top, odds = scores[new], 0.0
        for state in range(n_states):
            scores[state] = math.exp(scores[state] - top) if scores[state] > top - 40 else 0.0
            odds += scores[state]
        remaining = uniforms[turn] * odds if len(uniforms) else -1.0
        for state in range(n_states):
            proba[x, state] += scores[state] / odds
            new = state if 0 <= remaining < scores[state] else new
            remaining -= scores[state]

        shift(new, 1, n_filled)
        labels[x], n_moved = new, n_moved + (new != old)
        for entry in range(n_filled):
            own[filled[entry]] = 0
    return n_moved


@lean_kernel
def count(
    begin: int,
    end: int,
    leaving: Edges,
    covariates: tuple[np.ndarray, np.ndarray, np.ndarray],
    labels: np.ndarray,
    flows: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """Add some contexts to the counts of their states.

    Indices are unsigned, here and elsewhere, to spare the tests for counting from the end.
    """
    offsets, action, target, weight = leaving
    starts, category, tally = covariates
    for x in range(begin, end):
        state = np.uint16(labels[x])
        for edge in range(np.uint64(offsets[x]), np.uint64(offsets[x + 1])):
            seen = np.uint16(labels[np.uint32(target[edge])])
            flows[state, np.uint16(action[edge]), seen] += weight[edge]
        for entry in range(np.uint64(starts[x]), np.uint64(starts[x + 1])):
            tallies[state, np.uint32(category[entry])] += tally[entry]


@lean_kernel
def add_scores(
    begin: int, end: int, edges: Edges, labels: np.ndarray, table: np.ndarray, scores: np.ndarray
) -> None:
    """Add Σ weight·table[action, the neighbour's state] to each context's row of scores.

    The last axes of both are padded to a multiple of LANES.
    """
    offsets, action, neighbour, weight = edges
    for x in range(begin, end):
        for lane in range(0, scores.shape[1], LANES):
            s0 = s1 = s2 = s3 = np.float32(0)
            for edge in range(np.uint64(offsets[x]), np.uint64(offsets[x + 1])):
                a, w = np.uint16(action[edge]), weight[edge]
                t = np.uint16(labels[np.uint32(neighbour[edge])])
                s0, s1 = s0 + w * table[a, t, lane], s1 + w * table[a, t, lane + 1]
                s2, s3 = s2 + w * table[a, t, lane + 2], s3 + w * table[a, t, lane + 3]
            scores[x, lane] += s0
            scores[x, lane + 1] += s1
            scores[x, lane + 2] += s2
            scores[x, lane + 3] += s3
