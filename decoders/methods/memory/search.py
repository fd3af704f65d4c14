"""Grow a chain by proposals, merge what they add in vain, and keep what the evidence supports."""

from operator import attrgetter

import numpy as np

from decoders.methods.memory.chain import Chain, Scored, Sequences
from decoders.methods.memory.coarsening import coarsest, pruned
from decoders.methods.memory.proposals import crossed, loosened, split
from decoders.model.evidence import DECISIVE

# The search stops past so many states, or so many of their transitions. It may first double them.
MOST_STATES, MOST_TRANSITIONS = 500, 5_000_000
TRIES = 2  # of each kind of proposal, before the search gives up
# Ever bolder simplifications, as the arguments of `coarsest` and `pruned`.
STEPS_TRUSTED, LEAST_SHARES = (1_000, 100, 30, 10, 10, 5, 3), (0.003, 0.03, 0.1, 0.3)
MENDING_BATCHES = 8

by_evidence = attrgetter("evidence")


def most_states(n_actions: int) -> int:
    """The number of states past which the search stops."""
    return min(MOST_STATES, int(np.sqrt(MOST_TRANSITIONS / n_actions)))


def search(
    data: Sequences, start: np.ndarray, source: np.ndarray, rng: np.random.Generator
) -> Scored:
    """The best chain that proposals lead to.

    Args:
        start, source: For each symbol, its state at the outset, and the state that it came from.
    """
    most, best = most_states(data.shape[0]), data.of_partition(start)
    failures = 0
    while failures < TRIES and best.chain.n_states <= most:
        if not failures:
            cues = crossed(data, best, start, source, 2 * most)
        proposals = filter(None, [next(cues, None), split(data, best.chain, rng)])
        found = max([best, *(simplified(data, one, rng) for one in proposals)], key=by_evidence)
        is_better = found.evidence > best.evidence + DECISIVE
        best, failures = (found, 0) if is_better else (best, failures + 1)
    return with_misreadings(data, best, rng)


def with_misreadings(data: Sequences, found: Scored, rng: np.random.Generator) -> Scored:
    """The chain whose states may emit any symbol, if that is better."""
    if (chain := loosened(data, found.chain, rng)) is None:
        return found
    loose = simplified(data, chain, rng)
    return loose if loose.evidence > found.evidence + DECISIVE else found


def simplified(data: Sequences, chain: Chain, rng: np.random.Generator) -> Scored:
    """The chain with states merged and dropped, for as long as that loses no evidence."""
    best = data.scored(chain)
    for simplify, degrees in (coarsest, STEPS_TRUSTED), (pruned, LEAST_SHARES):
        for degree in degrees:
            if (chain := simplify(best.chain, degree)).n_states < best.chain.n_states:
                found = data.scored(data.scored(data.trained(chain, MENDING_BATCHES, rng)).chain)
                if found.evidence < best.evidence - DECISIVE:
                    break
                best = found
    return best
