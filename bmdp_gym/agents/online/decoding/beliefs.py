"""Keep the beliefs about ids fresh between two decodings, which are too slow to repeat often."""

import numpy as np

from bmdp_gym.agents.online.experience import END, Steps
from decoders import Abstraction


class Beliefs:
    """What was decoded from `steps`, whose ids are below `n_ids`, and the model of it."""

    def __init__(self, abstraction: Abstraction, n_ids: int, steps: Steps) -> None:
        proba = abstraction.predict_proba(np.append(np.arange(n_ids + 1), END))
        self._decoded, self._unseen, self._at_end = np.split(proba, [n_ids, n_ids + 1])
        self._n_decoded_steps = len(steps.step)

        # How much likelier each next state is after a state and action than it is at large.
        flows = abstraction.pair_counts[..., None] * abstraction.transition
        arrivals = (flows.sum(axis=(0, 1)) + 1) / (flows.sum() + abstraction.n_states)
        self._lift = (flows / arrivals + 1) / (flows.sum(axis=2, keepdims=True) + 1)

        # A reward of any distribution counts by whether it beats the mean of its action.
        n_actions = abstraction.n_actions
        tries = np.bincount(steps.action, minlength=n_actions)
        self._usual = np.bincount(steps.action, steps.reward, n_actions) / np.maximum(tries, 1)
        counts = np.zeros((n_ids, n_actions, 2))
        np.add.at(counts, (steps.context, steps.action, self._pays_well(steps)), 1)
        counts = np.tensordot(self._decoded, counts, (0, 0)) + 0.5
        self._paying = counts / counts.sum(axis=2, keepdims=True)

    def _pays_well(self, steps: Steps) -> np.ndarray:
        return (steps.reward > self._usual[steps.action]).astype(np.int64)

    def given(self, steps: Steps, n_ids: int) -> np.ndarray:
        """`(n_ids, S)` by Bayes' rule, where `steps` begin with those that were decoded."""
        unseen = self._unseen.repeat(n_ids - len(self._decoded), axis=0)
        prior = np.concatenate([self._decoded, unseen, self._at_end])
        logs, fresh = np.log(prior + 1e-9), steps.select(slice(self._n_decoded_steps, None))
        for action in np.unique(fresh.action):
            taken, lift = fresh.select(fresh.action == action), self._lift[:, action]
            paying = self._paying[:, action, self._pays_well(taken)].T
            np.add.at(logs, taken.context, np.log(paying * (prior[taken.following] @ lift.T)))
            np.add.at(logs, taken.following, np.log((paying * prior[taken.context]) @ lift))
        beliefs = np.exp(logs - logs.max(axis=1, keepdims=True))[:-1]
        return beliefs / beliefs.sum(axis=1, keepdims=True)
