"""A labelling of the contexts, its evidence, and its improvement by exact moves.

The evidence is the likelihood of a degree-corrected block model, with the emissions at their
maximum and with the transitions, traits and state sizes integrated out under Dirichlet priors.
It includes the cost of naming each context's state, so it compares any numbers of states.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.special import gammaln

from decoders.methods.counting import moves
from decoders.methods.counting.graph import Graph
from decoders.methods.counting.scores import add_scores, count_answers, count_flows, measure_lead
from decoders.methods.counting.traits import PSEUDO_ANSWERS, Traits
from decoders.support.compiled import over_contexts, whole_lanes

# The Dirichlet prior of the state sizes, which leans a little towards even ones.
PSEUDO_MEMBERS = 2.0
# The Dirichlet prior of a row of transitions is the best of these, from sparse rows to flat ones.
PSEUDO_FLOWS = np.array([0.01, 0.03, 0.1, 0.3, 1.0])
# With this, ln Γ(arrivals) stands for arrivals·ln(arrivals), the term that the emissions leave.
PSEUDO_ARRIVALS = 0.5
# Where the data say little, a state's size is drawn towards the mean by up to this many contexts.
EVENING = 25
# Up to this many edges, screening costs more than it saves.
UNSCREENED_EDGES = 5_000
# Past this many edges, rough moves on all cores come before the exact ones, which take turns.
NUDGED_EDGES, MAX_NUDGES = 1_000_000, 12
# Rough moves are worth a pass if at least one context in this many would move.
NUDGED_ONE_IN = 100


@dataclass(frozen=True, eq=False)
class Blocks:
    """The counts of a labelling: flows (S, A, S), trait answers (S, F), sizes and kinds (S,)."""

    flows: np.ndarray
    answers: np.ndarray
    sizes: np.ndarray
    kinds: np.ndarray
    traits: Traits

    @cached_property
    def _row_evidence(self) -> np.ndarray:
        """The evidence of the transitions under each of the priors."""
        pseudo = PSEUDO_FLOWS[:, None]
        cells, rows = self.flows[self.flows > 1e-6], self.flows.sum(axis=2).ravel()
        mass = pseudo * len(self.sizes)
        of_cells = (gammaln(cells + pseudo) - gammaln(pseudo)).sum(axis=1)
        return of_cells - (gammaln(rows + mass) - gammaln(mass)).sum(axis=1)

    @property
    def pseudo_flow(self) -> float:
        return float(PSEUDO_FLOWS[self._row_evidence.argmax()])

    @property
    def dynamics_evidence(self) -> float:
        """The part of the evidence that comes from the transitions."""
        arrivals = self.flows.sum(axis=(0, 1))
        return float(self._row_evidence.max() - emission_cost(arrivals).sum())

    @property
    def fit(self) -> float:
        """The evidence of the data, given the labels."""
        return self.dynamics_evidence + float(self.traits.log_evidence(self.answers).sum())

    @cached_property
    def evidence(self) -> float:
        """In nats, up to a constant of the data."""
        n_states, mass = len(self.sizes), PSEUDO_MEMBERS * len(self.sizes)
        naming = (gammaln(self.sizes + PSEUDO_MEMBERS) - gammaln(PSEUDO_MEMBERS)).sum()
        naming -= gammaln(self.sizes.sum() + mass) - gammaln(mass)
        naming += gammaln(n_states + 1)  # the order of the states is of no account
        return self.fit + float(naming)

    def pooled(self) -> "Blocks":
        """The counts with all contexts in one state."""
        flows, answers = self.flows.sum(axis=(0, 2), keepdims=True), self.answers.sum(axis=0)[None]
        return Blocks(flows, answers, self.sizes.sum()[None], self.kinds[:1], self.traits)

    def tables(self) -> moves.Tables:
        flows, answers = self.flows + self.pseudo_flow, self.answers + PSEUDO_ANSWERS
        return moves.Tables(
            flows,
            flows.sum(axis=2),
            self.flows.sum(axis=(0, 1)) + PSEUDO_ARRIVALS,
            answers,
            self.traits.by_question(answers),
            self.sizes + PSEUDO_MEMBERS,
            self.sizes.astype(np.int64),
            self.kinds,
        )


def emission_cost(arrivals: np.ndarray) -> np.ndarray:
    return gammaln(arrivals + PSEUDO_ARRIVALS) - gammaln(PSEUDO_ARRIVALS)


class Partition:
    """States for all the contexts of a graph. Any labels will do: they are renumbered from 0."""

    def __init__(self, graph: Graph, labels: np.ndarray) -> None:
        names = labels.astype(np.int32) * (int(graph.kinds.max()) + 1) + graph.kinds
        is_used = np.bincount(names) > 0
        self.graph = graph
        self.labels = (np.cumsum(is_used) - 1).astype(np.int16)[names]
        self.n_states = int(is_used.sum())

    @cached_property
    def blocks(self) -> Blocks:
        graph, labels, n_states = self.graph, self.labels, self.n_states
        arguments = graph.leaving, _compact(labels, n_states), n_states, graph.n_actions
        flows = reduce(np.add, over_contexts(count_flows, graph.leaving.offsets, *arguments))
        table = graph.traits.answers
        answers = np.zeros((n_states, table.shape[1]))
        count_answers(table.indptr, table.indices, table.data, labels, answers)
        kinds = np.zeros(n_states, np.int16)
        kinds[labels] = graph.kinds
        return Blocks(flows, answers, np.bincount(labels), kinds, graph.traits)

    @property
    def evidence(self) -> float:
        return self.blocks.evidence

    @property
    def gain(self) -> float:
        """The evidence against one state."""
        return self.evidence - self.blocks.pooled().evidence

    def polished(self, max_sweeps: int) -> "Partition":
        """Move contexts to their best states until hardly any moves."""
        walk = Walk(self)
        restless = walk.restless()
        if self.graph.n_edges > NUDGED_EDGES and len(restless) >= len(self.labels) / NUDGED_ONE_IN:
            walk = Walk(self.nudged())
            restless = walk.restless()
        walk.polish(max_sweeps, restless)
        return walk.partition()

    def nudged(self) -> "Partition":
        """Move all contexts at once, on all cores, for as long as many move and that gains."""
        current = self
        for _ in range(MAX_NUDGES):
            labels = Walk(current).scores().argmax(axis=1)
            moved = np.count_nonzero(labels != current.labels)
            if moved < len(labels) / NUDGED_ONE_IN:
                break
            nudged = Partition(self.graph, labels)
            if nudged.n_states < self.n_states or nudged.evidence < current.evidence:
                break
            current = nudged
            if moved < len(labels) / 20:
                break
        return current


class Walk:
    """A labelling in motion: it changes its labels and tables in place."""

    def __init__(self, start: Partition) -> None:
        self.graph, self.labels = start.graph, start.labels.copy()
        self.tables, self._pseudo_flow = start.blocks.tables(), start.blocks.pseudo_flow
        self.proba = np.zeros((self.graph.n_contexts, start.n_states), np.float32)
        answers, question = self.graph.traits.answers, self.graph.traits.question
        self._traits = moves.TraitRows(answers.indptr, answers.indices, answers.data, question)

    def sweep(
        self, contexts: np.ndarray, temperature: float, rng: np.random.Generator | None = None
    ) -> int:
        """Move each of the contexts in turn, and add its conditional posterior to `proba`."""
        uniforms = np.zeros(len(contexts)) if rng is None else rng.random(len(contexts))
        edges = self.graph.leaving, self.graph.entering
        state = self._traits, self.labels, self.tables, self.proba
        return moves.move(contexts, uniforms, temperature, *edges, *state)

    def polish(self, max_sweeps: int, restless: np.ndarray) -> None:
        """Move the contexts that are `restless` now, and then those that become so."""
        for sweep in range(max_sweeps):
            restless = self.restless() if sweep else restless
            if self.sweep(restless, 0.0) <= self.graph.n_contexts // 1_000:
                break

    def lean_to_even_sizes(self, strength: float | None = None) -> None:
        """Imagine `strength` more contexts in each state: by default, a few."""
        few = min(EVENING, self.graph.n_contexts / (2 * len(self.tables.sizes)))
        self.tables.sizes[:] += few if strength is None else strength

    def partition(self) -> Partition:
        result = Partition(self.graph, self.labels)
        result.blocks = self.blocks()
        return result

    def blocks(self) -> Blocks:
        tables = self.tables
        flows = np.maximum(tables.flows - self._pseudo_flow, 0)
        answers = np.maximum(tables.answers - PSEUDO_ANSWERS, 0)
        return Blocks(flows, answers, tables.members.copy(), tables.kinds, self.graph.traits)

    def scores(self) -> np.ndarray:
        """Each context's log-odds of each state as (n, S), on all cores, with the tables frozen."""
        graph, tables = self.graph, self.tables
        scores = trait_scores(graph, tables.answers - PSEUDO_ANSWERS, tables.sizes, tables.kinds)
        table = np.log(affinity(tables.flows))
        padded = np.zeros((graph.n_actions, len(table), whole_lanes(len(table))), np.float32)
        labels = _compact(self.labels, len(table))
        for edges, axes in (graph.leaving, (1, 2, 0)), (graph.entering, (1, 0, 2)):
            padded[..., : len(table)] = table.transpose(axes)
            over_contexts(add_scores, edges.offsets, edges, labels, padded, scores)
        return scores

    def restless(self, scores: np.ndarray | None = None, margin: float = 0.0) -> np.ndarray:
        """The contexts for which another state may come within `margin` nats of their own."""
        graph, tables = self.graph, self.tables
        everyone = np.arange(graph.n_contexts)
        if graph.n_edges <= UNSCREENED_EDGES:
            return everyone
        lead = np.empty(graph.n_contexts, np.float32)
        scores = self.scores() if scores is None else scores
        over_contexts(measure_lead, graph.leaving.offsets, scores, self.labels, lead)
        # Frozen tables flatter a context's own state, by about its share of that state's counts.
        volume = (tables.arrivals + tables.departures.sum(axis=1))[self.labels]
        flattery = graph.degree * (graph.degree + 2 * tables.departures.size) / volume
        return everyone[lead < margin + flattery]


def _compact(labels: np.ndarray, n_states: int) -> np.ndarray:
    """Labels that are read in no order take a byte each if they can, to stay in the cache."""
    return labels.astype(np.min_scalar_type(n_states))


def affinity(flows: np.ndarray) -> np.ndarray:
    """W[s, a, s'] = p(s' | s, a) / m(s'): how much likelier a pair of states makes an edge."""
    arrivals = flows.sum(axis=(0, 1))
    return flows / flows.sum(axis=2, keepdims=True) / (arrivals / arrivals.sum())


def trait_scores(
    graph: Graph, answers: np.ndarray, sizes: np.ndarray, kinds: np.ndarray
) -> np.ndarray:
    """The (n, S) log-probability of each state together with a context's traits."""
    scores = graph.traits.answers @ graph.traits.log_probabilities(answers).T.astype(np.float32)
    scores += np.log(sizes / sizes.sum()).astype(np.float32)
    if kinds.any():
        scores[graph.kinds[:, None] != kinds] = -np.inf
    return scores
