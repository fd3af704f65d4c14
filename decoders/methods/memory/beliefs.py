"""States of not knowing yet, without which a plan would never go and look.

A chain may guess a hidden cue from the start, or branch when the cue is seen. Both predict alike,
but a plan on the first takes for known what is only guessed.
"""

import numpy as np

from decoders.methods.memory.chain import Scored, Sequences
from decoders.methods.memory.coarsening import coarsest
from decoders.methods.memory.search import STEPS_TRUSTED
from decoders.model.evidence import DECISIVE
from decoders.model.filtering import NONE, forward, forward_backward
from decoders.verdict.gains import joint

POSSIBLE = 0.1  # the least belief in a state that counts


def with_doubts(data: Sequences, found: Scored) -> Scored:
    """The chain with a state for each set of states between which the filter wavers.

    It is left as it is unless rewards reveal what observations left open, and the new states are
    few and predict as well.
    """
    if data.shape[1] == 1:
        return found
    (emission, dynamics), sets, revealed = found.chain.parameters(), [], 0.0
    keys = np.random.default_rng(0).integers(2**20, size=found.chain.n_states)
    for batch in data.batches:
        blind = batch._replace(level=np.full_like(batch.level, NONE))
        sets.append((forward(emission, blind, dynamics).beliefs > POSSIBLE) @ keys)
        chances = dynamics.levels[batch.action, batch.level]
        with_rewards, without = (
            (forward_backward(emission, runs, dynamics).beliefs * chances).sum(axis=1) + 1e-9
            for runs in (batch, blind)
        )
        revealed += np.log(with_rewards / without) @ (batch.action != NONE)
    if revealed < DECISIVE:
        return found
    family = found.chain.family[found.states]
    _, example, states = np.unique(joint(family, np.concatenate(sets)), True, True)
    if len(example) > 2 * found.chain.n_states:
        return found
    chain = coarsest(data.counted(states, family[example]), STEPS_TRUSTED[0])
    wavering = data.scored(chain)
    return wavering if wavering.likelihood > found.likelihood - DECISIVE else found
