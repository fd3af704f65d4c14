"""Find distinctions between states that no action moves and no reward follows."""

import numpy as np
from scipy.sparse import csr_array

from decoders.model.evidence import log_evidence
from decoders.model.merging import merged_while
from decoders.model.tallies import tally
from decoders.verdict.gains import (
    SIGNIFICANT,
    chance,
    entropy,
    gain,
    joint,
    sharing,
)
from decoders.verdict.steps import Steps
from decoders.verdict.sufficiency import TOLERANCE

MOST_SUCCESSORS = 32  # of each state, among which pairs are compared


def control_groups(steps: Steps) -> np.ndarray:
    """For each state, the first of the states that are one and the same for control.

    States are grouped if actions cannot choose between them. A group is then dissolved if its
    states differ in what they pay, or in which groups they lead to.
    """
    n_states = steps.n_states
    # Slow states seldom meet, so pairs of them prove little, whereas all their steps together do.
    if (
        actions_are_idle(steps.moves)
        and not (group := _confirmed(steps, np.zeros(n_states, int))).any()
    ):
        return group
    causes = _evidence_of_same_causes(steps.flows)
    # Copies of a state may well lead to different places, if what tells them apart persists.
    effects = np.maximum(_evidence_of_same_effects(steps.flows) - np.log(n_states), 0)
    evidence = causes + effects * ((causes != 0) & (causes > -SIGNIFICANT / 2))
    group = merged_while(evidence, lambda *pair: evidence[list(pair)].sum(axis=0), SIGNIFICANT / 2)
    return _confirmed(steps, np.unique(group, return_index=True)[1][group])


def actions_are_idle(steps: Steps) -> bool:
    """Whether actions show no effect, although transitions repeat enough for one to show."""
    usual = chance(steps.next_state, steps.state)
    repeats = sharing(steps.state, steps.next_state).mean()
    effect = gain(steps.next_state, usual, (steps.pair,), steps.state)
    return bool(repeats > SIGNIFICANT and not effect.size)


def _confirmed(steps: Steps, group: np.ndarray) -> np.ndarray:
    """The groups, less those whose states differ in what they pay or where they lead."""
    n_states = len(group)
    while np.any(group != np.arange(n_states)):
        # States that seldom take the same action have not been seen to be alike.
        tries = tally((n_states, steps.n_actions), steps.state, steps.action)
        spare, compared = np.zeros((2, n_states))
        for first in np.unique(group):
            own = tries[group == first]
            spare[first], compared[first] = (
                own.sum() - own.sum(axis=1).max(),
                own.sum() - own.max(axis=0).sum(),
            )
        differs = compared < spare / 4
        for some, target in (steps.moves, group[steps.moves.next_state]), (steps, steps.outcome):
            own = group[some.state]
            given, share = joint(own, some.action), np.bincount(own) / len(own)
            lost = gain(target, chance(target, given), (some.pair,), own).by_state
            differs[: len(lost)] |= lost > TOLERANCE * entropy(target, some.action) * share
        if not differs.any():
            break
        group = np.where(differs[group], np.arange(n_states), group)
    return group


def _evidence_of_same_causes(flows: np.ndarray) -> np.ndarray:
    """For two states, the log-odds that from any state the same actions lead to both, as (S, S).

    Pairs that never follow a common state get 0.
    """
    evidence = np.zeros((len(flows), len(flows)))
    for leaving in flows[flows.any(axis=(1, 2))]:
        arrivals = leaving.sum(axis=0)
        led_to = np.argsort(-arrivals, kind="stable")[
            : min(np.count_nonzero(arrivals), MOST_SUCCESSORS)
        ]
        tries = leaving.sum(axis=1)
        counts, tries = leaving[tries > 0][:, led_to].T, tries[tries > 0]
        prior = tries / tries.mean()  # centred on the logger's policy
        apart, together = (
            log_evidence(counts, prior),
            log_evidence(counts[:, None] + counts, prior),
        )
        evidence[np.ix_(led_to, led_to)] += together - apart - apart[:, None]
    return evidence


def _evidence_of_same_effects(flows: np.ndarray) -> np.ndarray:
    """How much better than a guess each of two states predicts the other's steps."""
    rows = flows.reshape(len(flows), -1)
    blind = (rows.sum(axis=0) + 0.5) / (rows.sum(axis=0) + 0.5).sum()
    prior = np.count_nonzero(rows, axis=1, keepdims=True) + 1.0  # as Witten and Bell smooth
    lift = np.log((rows / blind + prior) / (rows.sum(axis=1, keepdims=True) + prior))
    predicts = csr_array(rows) @ lift.T
    return (predicts + predicts.T) / 2
