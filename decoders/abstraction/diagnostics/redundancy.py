"""Find distinctions between states that no action moves and no reward follows."""

import numpy as np
from scipy.special import gammaln

from decoders.abstraction.diagnostics.gains import SIGNIFICANT, chance, entropy, gain, joint
from decoders.abstraction.diagnostics.steps import Steps
from decoders.abstraction.diagnostics.sufficiency import TOLERANCE

MOST_SUCCESSORS = 32  # of each state, among which pairs are compared


def control_groups(steps: Steps, n_states: int) -> np.ndarray:
    """For each state, the first of the states that are one and the same for control.

    States are grouped if actions cannot choose between them. A group is then dissolved if its
    states differ in what they pay, or in which groups they lead to.
    """
    group = _agglomerate(_evidence_of_same_causes(steps, n_states))
    while np.any(group != np.arange(n_states)):
        own, differs = group[steps.state], np.zeros(n_states, bool)
        given, share = joint(own, steps.action), np.bincount(own) / len(own)
        for target in group[steps.next_state], steps.outcome:
            lost = gain(target, chance(target, given), steps.pair, own).by_state
            differs[: len(lost)] |= lost > TOLERANCE * entropy(target, steps.action) * share
        if not differs.any():
            break
        group = np.where(differs[group], np.arange(n_states), group)
    return group


def _evidence_of_same_causes(steps: Steps, n_states: int) -> np.ndarray:
    """For two states, the log-odds that from any state the same actions lead to both, as (S, S).

    Pairs that never follow a common state get 0.
    """
    n_actions = int(steps.action.max()) + 1
    evidence = np.zeros((n_states, n_states))
    order = np.argsort(steps.state.astype(np.int16), kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(steps.state[order])) + 1):
        cells = steps.next_state[own] * n_actions + steps.action[own]
        flows = np.bincount(cells, minlength=n_states * n_actions).reshape(n_states, n_actions)
        flows = flows[:, flows.any(axis=0)]
        prior = flows.sum(axis=0) / len(own) * flows.shape[1]  # centred on the logger's policy
        led_to = np.argsort(-flows.sum(axis=1), kind="stable")[:MOST_SUCCESSORS]
        led_to = led_to[flows[led_to].any(axis=1)]
        apart = _log_marginal(flows[led_to], prior)
        together = _log_marginal(flows[led_to, None] + flows[led_to], prior)
        evidence[np.ix_(led_to, led_to)] += together - apart - apart[:, None]
    return evidence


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
