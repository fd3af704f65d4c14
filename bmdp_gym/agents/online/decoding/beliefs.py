"""Keep the beliefs about ids fresh between two decodings, which are too slow to repeat often."""

import numpy as np

from bmdp_gym.agents.online.experience import END, Steps
from decoders import Abstraction


class Beliefs:
    """What was decoded from `steps`, whose ids are below `n_ids`, and the model of it."""

    def __init__(self, abstraction: Abstraction, n_ids: int, steps: Steps) -> None:
        self._latent, self._n_decoded_steps = abstraction.latent_model, len(steps.step)
        self._decoded = abstraction.predict_proba(np.arange(n_ids + 1))  # the last is unseen

    def given(self, steps: Steps, n_ids: int) -> np.ndarray:
        """`(n_ids, S)` by Bayes' rule, where `steps` begin with those that were decoded."""
        from decoders.model.inference import dynamics_of, levels_of  # Numba is slow to import

        latent, prior = self._latent, self._decoded.take(np.arange(n_ids), axis=0, mode="clip")
        transition, chances, _, usual = dynamics_of(latent)
        ending = (latent.termination * latent.pair_counts + 0.5) / (latent.pair_counts + 1)
        logs, fresh = np.log(prior + 1e-9), steps.select(slice(self._n_decoded_steps, None))
        for action in np.unique(fresh.action):
            taken = fresh.select(fresh.action == action)
            goes_on = (taken.following != END)[:, None]
            outcome = chances[action, levels_of(latent, taken.reward, len(goes_on))]
            outcome = outcome * np.where(goes_on, 1 - ending[:, action], ending[:, action])
            lift = transition[action] / usual  # how much likelier each next state is than at large
            onward = np.where(goes_on, prior[taken.following] @ lift.T, 1)
            np.add.at(logs, taken.context, np.log(outcome * onward))
            np.add.at(
                logs, taken.following, goes_on * np.log((outcome * prior[taken.context]) @ lift)
            )
        beliefs = np.exp(logs - logs.max(axis=1, keepdims=True))
        return beliefs / beliefs.sum(axis=1, keepdims=True)
