"""Ways to give a chain more memory."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from decoders.methods.memory.chain import Chain, Scored, Sequences
from decoders.model.evidence import DECISIVE
from decoders.verdict.cues import Cue, gains, visits
from decoders.verdict.gains import joint

# A state gets two copies, and more for each nat of doubt about its steps, while all are few.
COPIES_A_NAT, MOST_COPIES, FEW_COPIES = 6, 8, 600
TRIES_A_COPY = 5  # of each action
SPLITTING_BATCHES, LOOSENING_BATCHES, LOOSENESS = 96, 32, 0.05
MOST_LOOSE = 200  # states, of which each step then weighs every pair
FEW_SYMBOLS = 12


def split(data: Sequences, chain: Chain, rng: np.random.Generator) -> Chain | None:
    """Perturbed copies of each state, which EM pulls apart. None if nothing is left to predict.

    These are the clones of George et al., "Clone-Structured Graph Representations Enable Flexible
    Learning and Vicarious Evaluation of Cognitive Maps".
    """
    doubt = chain.doubt()
    wanted = np.minimum(np.round(2 + COPIES_A_NAT * doubt / chain.visits), MOST_COPIES)
    copies = np.clip(chain.visits // (TRIES_A_COPY * data.shape[0]), 1, wanted).astype(int)
    if np.sum(doubt) < DECISIVE or copies.max() == 1:
        return None
    while copies.sum() > FEW_COPIES and copies.max() > 2:
        copies = np.minimum(copies, copies.max() - 1)
    *tables, family = chain.taken(np.repeat(np.arange(chain.n_states), copies))
    share = 1 / np.repeat(copies, copies)
    tables[0] = tables[0] * share[:, None]
    tables = [table * share * rng.exponential(size=table.shape) for table in tables]
    return data.trained(Chain._make([*tables, family]), SPLITTING_BATCHES, rng)


def crossed(
    data: Sequences, found: Scored, start: np.ndarray, source: np.ndarray, most: int
) -> Iterator[Chain]:
    """The states crossed with each cue that helps, the best first. EM finds no distant cue.

    Args:
        start, source: As for `search`.
        most: The most states that a proposal may have.
    """
    symbol, whole = (np.append(part, len(part))[data.runs.row] for part in (start, source))
    state, opens = found.states, np.unique(data.first)
    cues = [Cue("", opens, symbol[opens] + 1), *visits(symbol, symbol)]
    cues += [cue for cue in visits(whole, symbol) if np.ptp(cue.values)]
    for pair in combinations(np.unique(symbol), 2) if len(set(start)) <= FEW_SYMBOLS else ():
        positions = np.flatnonzero(np.isin(symbol, pair))  # each of two signals cancels the other
        cues.append(Cue("", positions, symbol[positions] + 1))
    sizes = np.array([gain.size for gain in gains(cues, data.steps(state))])
    for index in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 0)]:
        value = cues[index].at(np.arange(len(state)), data.first)
        _, example, pairs = np.unique(joint(state, value), return_index=True, return_inverse=True)
        if len(example) <= most:
            yield data.counted(pairs, found.chain.family[state[example]])


def loosened(data: Sequences, chain: Chain, rng: np.random.Generator) -> Chain | None:
    """Let each state emit any symbol, so that a misread one needs no state of its own.

    None if that is not needed, or too slow.
    """
    if chain.n_states > MOST_LOOSE or chain.doubt().sum() < DECISIVE:
        return None
    usual = np.outer(chain.emitted.sum(axis=1), chain.visits / chain.visits.sum())
    loose = chain._replace(emitted=chain.emitted + LOOSENESS * usual)
    loose = data.trained(loose, LOOSENING_BATCHES, rng)
    return loose if loose.emitted[chain.emitted == 0].sum() > DECISIVE else None
