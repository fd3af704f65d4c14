"""Belief propagation with EM.

An edge (x, a, y) carries the factor W[f(x), a, f(y)]. An edge of weight w below 1 is real with
probability w, and carries 1 + w·(W − 1). Absent edges would act through a mean field; keeping W
normalised for the current beliefs makes that field the same for all states.
"""

import math

import numpy as np

from decoders.methods.counting.graph import Graph
from decoders.methods.counting.objective import PSEUDO_MEMBERS, affinity, own_scores
from decoders.support.compiled import lean_kernel

PSEUDO_FLOW = 0.1
CONVERGENCE_SWEEPS = 40
# For each further state, propagation can find this many nats of evidence in noise.
BY_CHANCE = 4.0
# The Kesten–Stigum signal at which a random model is held. Beliefs grow above 1.
HELD_SIGNAL = 1.3
# So many numbers of messages stay in the cache.
AT_ONCE = 40_000


def can_propagate(graph: Graph, n_states: int) -> bool:
    return graph.n_edges * n_states**2 < 4e8


def suits_propagation(graph: Graph, n_states: int) -> bool:
    """Whether its evidence can be believed: it fits S² parameters, so each needs many contexts."""
    return 1 < n_states <= min(12, graph.n_contexts / 40) and can_propagate(graph, n_states)


def from_random_model(
    graph: Graph, kinds: np.ndarray, n_sweeps: int, rng: np.random.Generator
) -> "Propagation":
    """Draw a model, and keep its contrast high while its direction is learned.

    Near the limit of detectability, plain EM drifts to the uninformative fixed point instead.
    """
    beliefs = (graph.kinds[:, None] == kinds) * rng.uniform(1, 2, (graph.n_contexts, len(kinds)))
    flows = rng.uniform(1, 2, (len(kinds), graph.n_actions, len(kinds)))
    run = Propagation(graph, beliefs / beliefs.sum(axis=1, keepdims=True), flows, kinds)
    for _ in range(n_sweeps):
        run.sweep(HELD_SIGNAL)
    return run


class Propagation:
    """Beliefs (n, S) about the contexts and a model `flows` (S, A, S), improved in turns.

    Attributes:
        gain: The Bethe log-likelihood of the last sweep, against one state.
    """

    def __init__(
        self, graph: Graph, beliefs: np.ndarray, flows: np.ndarray, kinds: np.ndarray
    ) -> None:
        self.graph, self.flows, self.kinds = graph, flows + PSEUDO_FLOW, kinds
        self._beliefs, self.gain = np.array(beliefs.T, np.float32, order="C"), -np.inf
        # Runs of edges of one action: both ends, the weights, and the messages to both ends.
        _, action, target, weight = graph.leaving
        source, order = graph.leaving.owner, np.argsort(action, kind="stable")
        every = np.arange(0, len(order), AT_ONCE // len(kinds))
        cuts = np.union1d(np.flatnonzero(np.diff(action[order])) + 1, every)[1:]
        self._runs = [
            (
                action[run[0]],
                (source[run], target[run]),
                weight[run],
                np.ones((2, len(kinds), len(run)), np.float32),
            )
            for run in np.split(order, cuts)
            if len(run)
        ]
        self._is_fractional = weight.min(initial=1) < 1
        self._products = np.stack([0 * self._beliefs, np.log(self._beliefs + 1e-3)])
        self._tallies = graph.covariates.tallies.T.tocsr()
        self._departures = graph.by_action(graph.leaving).T.tocsr()
        self._branching = max(graph.degree @ graph.degree / max(graph.degree.sum(), 1) - 1, 1)
        totals = self._tallies.sum(axis=1)[None]
        self._one_state = float(totals[0] @ graph.covariates.log_probabilities(totals)[0])

    @property
    def beliefs(self) -> np.ndarray:
        return self._beliefs.T

    def sweep(self, signal: float = 0.0) -> float:
        """Update all messages, then the model. Return the mean change in the beliefs.

        With a `signal`, the states are held equal in size, and W at that Kesten–Stigum signal.
        """
        graph, before = self.graph, self.beliefs
        sizes = before.sum(axis=0) + PSEUDO_MEMBERS
        if signal:
            sizes = np.bincount(self.kinds, sizes)[self.kinds] / np.bincount(self.kinds)[self.kinds]
        bias = own_scores(graph, (self._tallies @ before).T, sizes, self.kinds)
        for side, axes in enumerate([(1, 0, 2), (1, 2, 0)]):
            factor = self._factor(signal)
            pairs, agreement = self._receive(side, factor.transpose(axes).astype(np.float32))
            logs = self._products[0] + self._products[1] + bias.T
            self._beliefs = np.exp(np.maximum(logs - (top := logs.max(axis=0)), -50))
            self._beliefs /= (total := self._beliefs.sum(axis=0))
        self.flows = pairs.transpose(2, 0, 1) * factor + PSEUDO_FLOW
        self.gain = (top + np.log(total)).sum(dtype=float) - agreement - self._one_state
        return float(np.abs(self.beliefs - before).sum()) / len(before)

    def _receive(self, side: int, table: np.ndarray) -> tuple[np.ndarray, float]:
        """Recompute the messages to the sources (side 0) or to the targets (side 1).

        `table` is W as [action, own state, neighbour's state]. The targets' side also gives the
        edges' marginals in that layout, still to be multiplied by W, and their Bethe terms.
        """
        pairs, agreement = np.zeros(table.shape), 0.0
        self._products[side] = 0
        for action, ends, weight, messages in self._runs:
            theirs = _cavity(self._beliefs, ends[1 - side], messages[1 - side])
            message, repeats = table[action] @ theirs, np.maximum(weight, 1)
            if self._is_fractional:
                message = message * (weight / repeats) + (1 - weight / repeats)
            if side:
                own = _cavity(self._beliefs, ends[side], messages[side])
                joint = np.einsum("se,se->e", own, message)
                pairs[action] += (own * (weight / joint)) @ theirs.T
                agreement += float(np.log(joint) @ repeats)
            messages[side] = message
            _add_to(self._products[side], ends[side], np.log(message), repeats)
        return pairs, agreement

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
        """`gain`, less a price for chance and for the parameters that are not zero."""
        rows = self.flows.sum(axis=2)
        free = np.maximum((self.flows > 5 * PSEUDO_FLOW).sum(axis=2) - 1, 0)
        covariates, n_states = self.graph.covariates, len(rows)
        per_state = len(covariates.variable) - covariates.n_variables + BY_CHANCE
        price = 0.5 * (free * np.log1p(rows / n_states)).sum() / n_states + per_state
        return self.gain - float(price) * (n_states - 1)


def _cavity(beliefs: np.ndarray, contexts: np.ndarray, messages: np.ndarray) -> np.ndarray:
    """What each edge's end would believe without that edge's message, as (S, edges)."""
    cavity = beliefs.take(contexts, axis=1, mode="clip")  # the quickest mode
    cavity /= messages
    cavity /= cavity.sum(axis=0)
    return cavity


@lean_kernel
def _add_to(sums: np.ndarray, contexts: np.ndarray, logs: np.ndarray, repeats: np.ndarray) -> None:
    for state in range(len(sums)):
        for edge in range(len(contexts)):
            sums[state, np.uint32(contexts[edge])] += logs[state, edge] * repeats[edge]
