"""A labelling of the contexts, and its improvement by moving them."""

from functools import cached_property, reduce

import numpy as np

from decoders.methods.counting import moves
from decoders.methods.counting.covariates import PSEUDO_TALLY
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.moves import LANES
from decoders.methods.counting.objective import (
    PSEUDO_ARRIVALS,
    PSEUDO_MEMBERS,
    Blocks,
    affinity,
    own_scores,
)
from decoders.methods.counting.propagation import CONVERGENCE_SWEEPS, Propagation, suits_propagation
from decoders.model.evidence import DECISIVE
from decoders.support.compiled import over_contexts

# Past this many edges, all contexts move at once, on all cores, before any take turns.
LARGE = 1_000_000
# Up to this many, screening for the contexts that may move costs more than it saves.
UNSCREENED = 10_000
MAX_SWEEPS = 8
# A context whose state leads by this many nats is as good as certain.
SETTLED = 7.0


class Partition:
    """States for all the contexts of a graph. Any labels will do: they are renumbered from 0."""

    def __init__(self, graph: Graph, labels: np.ndarray) -> None:
        names = labels.astype(np.int32) * (int(graph.kinds.max()) + 1) + graph.kinds
        is_used = np.bincount(names) > 0
        self.graph, self.n_states = graph, int(is_used.sum())
        self.labels = (np.cumsum(is_used) - 1).astype(np.int16)[names]
        self.propagation: Propagation | None = None

    @classmethod
    def likeliest(cls, graph: Graph, proba: np.ndarray, kinds: np.ndarray) -> "Partition":
        """The most probable labels. A state that would be empty gets its likeliest context."""
        labels = proba.argmax(axis=1)
        for state in np.flatnonzero(np.bincount(labels, minlength=len(kinds)) == 0):
            is_free = (np.bincount(labels)[labels] > 1) & (graph.kinds == kinds[state])
            labels[np.where(is_free, proba[:, state], -1).argmax()] = state
        return cls(graph, labels)

    @classmethod
    def believed(cls, run: Propagation) -> "Partition":
        partition = cls.likeliest(run.graph, run.beliefs, run.kinds)
        partition.propagation = run
        return partition

    @cached_property
    def blocks(self) -> Blocks:
        graph, labels, n_states = self.graph, self.labels, self.n_states

        def count(begin: int, end: int) -> tuple[np.ndarray, np.ndarray]:
            flows = np.zeros((n_states, graph.n_actions, n_states))
            tallies = np.zeros((n_states, len(graph.covariates.variable)))
            moves.count(begin, end, graph.leaving, graph.covariates.entries, labels, flows, tallies)
            return flows, tallies

        pieces = over_contexts(count, graph.leaving.offsets)
        flows, tallies = (reduce(np.add, part) for part in zip(*pieces, strict=True))
        kinds = np.zeros(n_states, np.int16)
        kinds[labels] = graph.kinds
        return Blocks(flows, tallies, np.bincount(labels), kinds, graph.covariates)

    @property
    def gain(self) -> float:
        """The evidence for these very labels, against one state."""
        return self.blocks.gain

    @property
    def evidence(self) -> float:
        """The evidence for the states: `gain`, or its sum over all labels if that was found."""
        return max(self.gain, self.propagation.evidence) if self.propagation else self.gain

    @property
    def is_beyond_chance(self) -> bool:
        return self.evidence > DECISIVE

    @property
    def is_weak(self) -> bool:
        """Whether the labels are worth under a nat each, so that many others are nearly as good."""
        return self.gain < self.graph.n_contexts

    @cached_property
    def scores(self) -> tuple[np.ndarray, np.ndarray]:
        """With the model frozen: the (n, S) log-odds against each context's own state, and the
        most that another state may be ahead, since a frozen model flatters a context's own."""
        graph, blocks, n_states = self.graph, self.blocks, self.n_states
        scores = own_scores(graph, blocks.tallies, blocks.sizes + PSEUDO_MEMBERS, blocks.kinds)
        if n_states % LANES:
            scores = np.pad(scores, ((0, 0), (0, -n_states % LANES)))
        table = np.log(affinity(flows := blocks.flows + blocks.pseudo_flow))
        padded = np.zeros((graph.n_actions, n_states, scores.shape[1]), np.float32)
        for edges, axes in (graph.leaving, (1, 2, 0)), (graph.entering, (1, 0, 2)):
            padded[..., :n_states] = table.transpose(axes)
            over_contexts(moves.add_scores, edges.offsets, edges, self.labels, padded, scores)
        own = np.arange(0, scores.size, scores.shape[1]) + self.labels
        cells, scores = scores.reshape(-1), scores[:, :n_states]
        scores -= cells[own, None]
        cells[own] = -np.inf
        ahead = reduce(np.maximum, scores.T, -np.inf) if n_states < 2 * LANES else scores.max(1)
        cells[own] = 0
        volume = (flows.sum(axis=(0, 1)) + flows.sum(axis=(1, 2)))[self.labels]
        return scores, ahead + graph.degree * (graph.degree + 2 * flows[0].size) / volume

    def unsettled(self, margin: float = SETTLED) -> np.ndarray:
        """The contexts for which another state may come within `margin` nats of their own."""
        if self.graph.n_edges <= UNSCREENED:
            return np.arange(len(self.labels))
        return np.flatnonzero(self.scores[1] > -margin)

    def conditional(self) -> np.ndarray:
        """The (n, S) posterior of each context, were all the other labels right."""
        proba = np.exp(np.minimum(self.scores[0], 50))
        proba /= proba @ np.ones((self.n_states, 1), np.float32)
        walk, flattered = Walk(self), self.unsettled(0)
        walk.sweep(flattered)
        proba[flattered] = walk.proba[flattered]
        return proba

    def moved_at_once(self) -> "Partition":
        """Move all contexts to their best states at once, while many move and that gains."""
        current = self
        for _ in range(MAX_SWEEPS):
            if len(current.unsettled(0)) < len(self.labels) / 20:
                break
            moved = Partition(self.graph, current.scores[0].argmax(axis=1))
            if moved.n_states < self.n_states or moved.gain <= current.gain:
                break
            current = moved
        return current

    def polished(self) -> "Partition":
        """Move contexts to their best states in turn, until hardly any moves."""
        current = self.moved_at_once() if self.graph.n_edges > LARGE else self
        for _ in range(MAX_SWEEPS):
            walk = Walk(current)
            if walk.sweep(current.unsettled(0)) <= len(self.labels) // 2_000:
                break
            current = walk.partition()
        return current if current.gain > self.gain else self

    def summed(self) -> "Partition":
        """Sum over weak labels, whose best is mostly fitted to noise and understates the states."""
        if not (self.is_weak and suits_propagation(self.graph, self.n_states)):
            return self
        return max(self, self.propagated(), key=lambda partition: partition.evidence)

    def propagated(self, max_sweeps: int = CONVERGENCE_SWEEPS) -> "Partition":
        """The labels that belief propagation reaches from these."""
        run = Propagation(self.graph, self.conditional(), self.blocks.flows, self.blocks.kinds)
        return Partition.believed(run.converge(max_sweeps))


class Walk:
    """A labelling in motion: it changes its labels and tables in place.

    `evening` imagines so many more contexts in each state, which draws their sizes together.
    """

    def __init__(self, start: Partition, evening: float = 0.0) -> None:
        graph, blocks, n_states = start.graph, start.blocks, start.n_states
        self.graph, self.labels, self._pseudo_flow = graph, start.labels.copy(), blocks.pseudo_flow
        self.proba = np.zeros((graph.n_contexts, n_states), np.float32)
        flows, tallies = blocks.flows + blocks.pseudo_flow, blocks.tallies + PSEUDO_TALLY
        sides = [flows.transpose(axes).reshape(-1, n_states) for axes in ((1, 2, 0), (1, 0, 2))]
        cells = [*sides, np.zeros((graph.n_actions, n_states)), tallies.T]
        arrivals = blocks.flows.sum(axis=(0, 1)) + PSEUDO_ARRIVALS
        totals = [flows.sum(axis=2).T, arrivals[None], graph.covariates.by_variable(tallies).T]
        total = distributions(graph, n_states)
        counts = np.ascontiguousarray(np.concatenate(cells + totals))
        sizes = blocks.sizes + PSEUDO_MEMBERS + evening, blocks.sizes.copy()
        self.tables = moves.Tables(
            counts, total + len(total), *sizes, blocks.kinds, graph.n_actions
        )

    def sweep(self, contexts: np.ndarray, rng: np.random.Generator | None = None) -> int:
        """Move each of the contexts in turn: to its best state, or with `rng` by Gibbs sampling."""
        uniforms = np.empty(0) if rng is None else rng.random(len(contexts))
        graph, scratch = self.graph, moves.Scratch.of(self.tables)
        data = (graph.leaving, graph.entering), graph.covariates.entries
        return moves.move(contexts, uniforms, *data, self.labels, self.tables, scratch, self.proba)

    def partition(self) -> Partition:
        result = Partition(self.graph, self.labels)
        result.blocks = self.blocks()
        return result

    def blocks(self) -> Blocks:
        (counts, total, _, members, kinds, n_actions), covariates = (
            self.tables,
            self.graph.covariates,
        )
        flows = (
            counts[: n_actions * len(kinds)].reshape(n_actions, len(kinds), -1).transpose(2, 0, 1)
        )
        tallies = counts[len(total) - len(covariates.variable) : len(total)].T
        flows, tallies = (flows - self._pseudo_flow).round(6), tallies - PSEUDO_TALLY
        flows, tallies = (np.maximum(part, 0, order="C") for part in (flows, tallies))
        return Blocks(flows, tallies, members.copy(), kinds, covariates)


def distributions(graph: Graph, n_states: int) -> np.ndarray:
    """For each cell of a context's counts, as in `moves.Tables`, the distribution that it is of."""
    actions = np.arange(graph.n_actions)
    entering = np.full(graph.n_actions * n_states, graph.n_actions)
    variables = graph.n_actions + 1 + graph.covariates.variable
    return np.concatenate([actions.repeat(n_states), entering, actions, variables])
