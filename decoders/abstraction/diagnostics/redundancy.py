"""Find distinctions between states that no action moves and no reward follows."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from decoders.abstraction.diagnostics.gains import (
    SIGNIFICANT,
    chance,
    entropy,
    gain,
    joint,
    sharing,
)
from decoders.abstraction.diagnostics.steps import Steps
from decoders.abstraction.diagnostics.sufficiency import TOLERANCE

MOST_SUCCESSORS = 32  # of each state, among which pairs are compared


def control_groups(steps: Steps, n_states: int) -> np.ndarray:
    """For each state, the first of the states that are one and the same for control.

    States are grouped if actions cannot choose between them. A group is then dissolved if its
    states differ in what they pay, or in which groups they lead to.
    """
    # Slow states seldom meet, so pairs of them prove little, whereas all their steps together do.
    if _actions_are_idle(steps) and not (group := _confirmed(steps, np.zeros(n_states, int))).any():
        return group
    flows = steps.flows
    causes = _evidence_of_same_causes(flows)
    # Copies of a state may well lead to different places, if what tells them apart persists.
    effects = np.maximum(_evidence_of_same_effects(flows) - np.log(n_states), 0)
    may_be_copies = (causes != 0) & (causes > -SIGNIFICANT / 2)
    group = np.arange(n_states)
    group[: len(flows)] = _agglomerate(causes + effects * may_be_copies)
    return _confirmed(steps, group)


def _actions_are_idle(steps: Steps) -> bool:
    """Whether actions show no effect, although transitions repeat enough for one to show."""
    usual = chance(steps.next_state, steps.state)
    repeats = sharing(steps.state, steps.next_state).mean()
    effect = gain(steps.next_state, usual, (steps.pair,), steps.state)
    return bool(repeats > SIGNIFICANT and not effect.size)


def _confirmed(steps: Steps, group: np.ndarray) -> np.ndarray:
    n_states = len(group)
    while np.any(group != np.arange(n_states)):
        own, differs = group[steps.state], np.zeros(n_states, bool)
        given, share = joint(own, steps.action), np.bincount(own) / len(own)
        for target in group[steps.next_state], steps.outcome:
            lost = gain(target, chance(target, given), (steps.pair,), own).by_state
            differs[: len(lost)] |= lost > TOLERANCE * entropy(target, steps.action) * share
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
            _log_marginal(counts, prior),
            _log_marginal(counts[:, None] + counts, prior),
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


def _log_marginal(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    by_action = (gammaln(counts + prior) - gammaln(prior)).sum(axis=-1)
    return by_action - gammaln(counts.sum(axis=-1) + prior.sum()) + gammaln(prior.sum())


def _agglomerate(evidence: np.ndarray) -> np.ndarray:
    group = np.arange(len(evidence))
    np.fill_diagonal(evidence, -np.inf)
    while evidence.max() > SIGNIFICANT / 2:
        kept, merged = sorted(divmod(int(evidence.argmax()), len(evidence)))
        group[group == merged] = kept
        evidence[kept] = evidence[:, kept] = evidence[kept] + evidence[merged]
        evidence[merged] = evidence[:, merged] = -np.inf
    return group
