"""Belief propagation with EM.

An edge (x, a, y) carries the factor W[f(x), a, f(y)]. An edge of weight w below 1 is real with
probability w, and carries 1 + w·(W − 1). Absent edges would act through a mean field; keeping W
normalised for the current beliefs makes that field the same for all states.
"""

import math
from functools import reduce

import numpy as np

from decoders.methods.counting.graph import Edges, Graph
from decoders.methods.counting.partition import PSEUDO_MEMBERS, affinity, trait_scores
from decoders.support.compiled import kernel, over_contexts

PSEUDO_FLOW = 0.1


class Propagation:
    """Beliefs (n, S) about the contexts and a model `flows` (S, A, S), improved in turns.

    Attributes:
        gain: The Bethe log-likelihood of the last sweep, against one state.
    """

    def __init__(
        self, graph: Graph, beliefs: np.ndarray, flows: np.ndarray, kinds: np.ndarray
    ) -> None:
        self.graph, self.flows, self.kinds = graph, flows + PSEUDO_FLOW, kinds
        self.beliefs, self.gain = beliefs.astype(np.float32), -np.inf
        # For each edge, the messages to its source and to its target; then each side's log-product.
        self._messages = np.ones((graph.n_edges, 2, len(kinds)), np.float32)
        self._products = np.zeros((2, *beliefs.shape), np.float32)
        self._products[1] = np.log(self.beliefs + 1e-3)
        self._places = np.arange(graph.n_edges, dtype=np.int32), graph.twin()
        self._answers = graph.traits.answers.T.tocsr()
        self._departures = graph.leaving.by_action(graph.n_actions).T.tocsr()
        self._branching = max(graph.degree @ graph.degree / graph.degree.sum() - 1, 1)
        totals = self._answers.sum(axis=1)[None]
        self._one_state_traits = float(totals[0] @ graph.traits.log_probabilities(totals)[0])

    def sweep(self, signal: float = 0.0) -> float:
        """Update all messages, then the model. Return the mean change in the beliefs.

        With a `signal`, the states are held equal in size, and W at that Kesten–Stigum signal.
        """
        graph, before = self.graph, self.beliefs
        sizes = before.sum(axis=0) + PSEUDO_MEMBERS
        if signal:
            sizes = np.bincount(self.kinds, sizes)[self.kinds] / np.bincount(self.kinds)[self.kinds]
        bias = trait_scores(graph, (self._answers @ before).T, sizes, self.kinds)
        sides = (graph.leaving, (1, 0, 2)), (graph.entering, (1, 2, 0))
        for side, (edges, axes) in enumerate(sides):
            factor = self._factor(signal)
            table, updated = np.ascontiguousarray(factor.transpose(axes)), np.empty_like(before)
            arguments = side, edges, self._places[side], table, bias, self.beliefs
            state = self._messages, self._products, updated
            pieces = over_contexts(_receive, edges.offsets, *arguments, *state)
            self.beliefs = updated
        pairs, gain = (reduce(np.add, parts) for parts in zip(*pieces, strict=True))
        self.flows = pairs.transpose(2, 0, 1) * factor + PSEUDO_FLOW
        self.gain = gain - self._one_state_traits
        return float(np.abs(self.beliefs - before).sum()) / len(before)

    def _factor(self, signal: float) -> np.ndarray:
        """W, scaled to average 1 over the sources and over the targets that are believed in now."""
        departures = (self._departures @ self.beliefs).T + 1e-6
        arrivals = self.graph.arrivals @ self.beliefs + 1e-6
        departures, arrivals = departures / departures.sum(), arrivals / arrivals.sum()
        factor = affinity(self.flows)
        for _ in range(3):
            factor /= (factor @ arrivals)[..., None]
            factor /= departures.ravel() @ factor.reshape(-1, len(arrivals))
        if signal:
            # Only what depends on both ends of an edge is passed on from context to context.
            sources = departures / departures.sum(axis=0)
            contrast = factor - (sources[..., None] * factor).sum(axis=0)
            variance = (departures * (contrast**2 @ arrivals)).sum() / (len(arrivals) - 1)
            stretch = math.sqrt(signal / (self._branching * variance + 1e-30))
            factor = 1 + contrast * min(max(stretch, 1), 0.95 / (1e-9 - contrast.min()))
        return factor

    def converge(self, max_sweeps: int, tolerance: float = 2e-3) -> "Propagation":
        """Sweep until the beliefs are at rest, and `gain` too, which means nothing before then."""
        for _ in range(max_sweeps):
            before = self.gain
            if self.sweep() < tolerance and abs(self.gain - before) < 0.5 + 1e-4 * abs(self.gain):
                break
        return self

    @property
    def evidence(self) -> float:
        """`gain`, less a price for the parameters that are not zero."""
        rows = self.flows.sum(axis=2)
        free = np.maximum((self.flows > 5 * PSEUDO_FLOW).sum(axis=2) - 1, 0)
        traits = self.graph.traits
        n_answers = (len(traits.question) - traits.n_questions) * (len(rows) - 1)
        price = 0.5 * (free * np.log1p(rows / len(rows))).sum()
        return self.gain - float(price) * (1 - 1 / len(rows)) - n_answers


@kernel
def _receive(
    begin: int,
    end: int,
    side: int,
    edges: Edges,
    place: np.ndarray,
    table: np.ndarray,
    bias: np.ndarray,
    beliefs: np.ndarray,
    messages: np.ndarray,
    products: np.ndarray,
    updated: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Recompute the messages that contexts receive on one side, and their beliefs.

    `table` is W as [action, own state, neighbour's state]. The entering side also returns the
    edges' marginals in that layout, still to be multiplied by W, and the Bethe log-likelihood.
    Only this side's messages are written and only the other's are read, so threads never meet.
    """
    offsets, neighbour, action, weight = edges
    n_states = beliefs.shape[1]
    pairs, bethe = np.zeros(table.shape), 0.0
    theirs, message = np.empty(n_states), np.empty(n_states)
    product, logs = np.empty(n_states), np.empty(n_states)
    for x in range(begin, end):
        for s in range(n_states):
            product[s], logs[s] = 1.0, 0.0
        agreement = 1.0
        for edge in range(offsets[x], offsets[x + 1]):
            y, a, at = np.uint32(neighbour[edge]), np.uint16(action[edge]), np.uint32(place[edge])
            w = weight[edge]
            real, total = min(w, 1.0), 0.0
            for t in range(n_states):
                theirs[t] = beliefs[y, t] / messages[at, 1 - side, t]
                total += theirs[t]
            for s in range(n_states):
                expected = 0.0
                for t in range(n_states):
                    expected += table[a, s, t] * theirs[t]
                message[s] = 1 + real * (expected / total - 1)
            if side == 1:
                joint = own_total = 0.0
                for s in range(n_states):
                    own = beliefs[x, s] / messages[at, side, s]
                    joint, own_total = joint + own * message[s], own_total + own
                for s in range(n_states):
                    own = w * beliefs[x, s] / (messages[at, side, s] * joint * total)
                    for t in range(n_states):
                        pairs[a, s, t] += own * theirs[t]
                agreement *= joint / own_total
                if w > 1:
                    bethe -= (w - 1) * math.log(joint / own_total)
            for s in range(n_states):
                messages[at, side, s] = message[s]
                product[s] *= message[s]
                if w > 1:
                    logs[s] += (w - 1) * math.log(message[s])
            if edge % 16 == 0:  # products are cheaper than logarithms, but must not underflow
                bethe, agreement = bethe - math.log(agreement), 1.0
                for s in range(n_states):
                    product[s], logs[s] = 1.0, logs[s] + math.log(product[s])

        top, total = -np.inf, 0.0
        for s in range(n_states):
            products[side, x, s] = logs[s] + math.log(product[s])
            logs[s] = bias[x, s] + products[0, x, s] + products[1, x, s]
            top = max(top, logs[s])
        for s in range(n_states):
            product[s] = math.exp(logs[s] - top)
            total += product[s]
        for s in range(n_states):
            updated[x, s] = product[s] / total
        bethe += top + math.log(total / agreement)
    return pairs, bethe
