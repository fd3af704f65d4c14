"""Fresh starts for belief propagation near the limit of detectability.

There the spectrum shows nothing, and EM from a poor start drifts to the uninformative fixed point.
A restart draws a random model and keeps its contrast high while its direction is learned, so that
a faint agreement with the truth can grow.
"""

import math

import numpy as np

from decoders.methods.counting.graph import Graph
from decoders.methods.counting.propagation import Propagation
from decoders.support.compiled import in_threads

# The Kesten–Stigum signal at which a restart's model is held. Beliefs grow above 1.
HELD_SIGNAL = 1.3
# Agreement starts near 1/√n and grows geometrically: the model is held this many sweeps per ln n.
HOLD = 3.5
# Evidence of this many nats against one state does not arise by chance.
DECISIVE = 10.0
AT_ONCE = 4


def best_restart(
    graph: Graph, kinds: np.ndarray, n_restarts: int, rng: np.random.Generator
) -> Propagation:
    """The best of up to so many restarts, stopping at the first that finds structure."""
    best: list[Propagation] = []
    for done in range(0, n_restarts, AT_ONCE):
        tasks = [(graph, kinds, child) for child in rng.spawn(min(AT_ONCE, n_restarts - done))]
        runs = in_threads(restart, tasks, 10 * graph.n_edges)
        best = [max(best + runs, key=lambda run: run.evidence)]
        if best[0].evidence > DECISIVE:
            break
    return best[0]


def restart(graph: Graph, kinds: np.ndarray, rng: np.random.Generator) -> Propagation:
    """Propagation from a random model, for states of the given kinds."""
    n_states = len(kinds)
    beliefs = (graph.kinds[:, None] == kinds) * rng.uniform(1, 2, (graph.n_contexts, n_states))
    beliefs /= beliefs.sum(axis=1, keepdims=True)
    flows = rng.uniform(1, 2, (n_states, graph.n_actions, n_states))
    run = Propagation(graph, beliefs, flows, kinds)
    for _ in range(round(HOLD * math.log(graph.n_contexts))):
        run.sweep(HELD_SIGNAL)
    return run.converge(10)
