"""The estimators of a policy's return, on a log or on a part of it."""

from dataclasses import replace

import numpy as np

from bmdp_gym.agents.offline import model_checks
from bmdp_gym.agents.offline.chances import AnyPolicy, Chances
from bmdp_gym.agents.offline.decoded_log import DecodedLog
from bmdp_gym.agents.offline.empirical_model import contexts_matter
from bmdp_gym.agents.offline.importance import cumulative_weights
from bmdp_gym.agents.offline.policy_value import PolicyValue
from bmdp_gym.agents.offline.span import Span
from bmdp_gym.agents.offline.steps import ENDED
from decoders.model.drift import trend

MODEL, ROBUST, SAMPLING = "model-based", "doubly robust", "importance sampling"
AMPLE = 100  # effective episodes


class Estimator:
    """The choices that are made once, on the whole log, and kept for each part of it.

    Attributes:
        doubts: The checks that the model failed.
        whole, weights: The policy in the model of the whole log, and its importance weights.
    """

    def __init__(self, log: DecodedLog, policy: AnyPolicy, span: Span, seed: int) -> None:
        propensities, remembered = model_checks.logger_of(log)
        self.doubts, timings = model_checks.about_states(log, remembered)
        self.log = log = replace(
            log, steps=replace(log.steps, propensity=propensities), timings=timings
        )
        self.span = span = Span(min(span.steps, log.end or span.steps), span.discount)
        self.chances, self.all = (
            Chances(policy, log, span.steps, seed),
            np.ones(len(log.pair), bool),
        )
        self.rewards = log.steps.reward + log.known[log.steps.context, log.steps.action]
        self.whole = whole = PolicyValue(log, self.all, self.chances, span, False, True)
        is_unproven = log.repeats and log.verdict and log.verdict.outcome == "too little data"
        if is_unproven or contexts_matter(log, whole.probes):
            self.whole = whole = PolicyValue(log, self.all, self.chances, span, True, True)
        self.weights = cumulative_weights(self.chances, self.all, span)
        self.doubts += model_checks.about_policy(self.chances, whole.residuals, remembered)

    def values(self, method: str, kept: np.ndarray, chances: Chances) -> np.ndarray:
        """The model's estimate from the `kept` rows, or 0 if it is not needed, and a method's."""
        modelled = 0.0
        if method != MODEL:
            weights, length, *_ = cumulative_weights(chances, kept, self.span)
        if method == SAMPLING:  # steps that no episode reaches count like the others
            corrected = length * np.average(self.rewards, weights=weights + 1e-300)
        else:
            by_context = self.whole.table.by_context
            solved = PolicyValue(self.log, kept, chances, self.span, by_context, method == ROBUST)
            modelled = solved.value
            corrected = modelled + (weights @ solved.residuals if method == ROBUST else 0)
        return np.array([modelled, corrected])

    def blended(self, modelled: float, robust: float) -> float:
        """The doubly robust value if it differs significantly, and otherwise one in between.

        Where few episodes follow the policy, weights add more noise than they remove bias. So only
        the steps that many follow correct the model, and by less the noisier they are.
        """
        log, weights, residuals = self.log, self.weights.of_row, self.whole.residuals
        if model_checks.z_score(log, weights, residuals) > model_checks.SIGNIFICANT:
            return robust
        step = np.maximum(log.steps.step, 0)
        weights = (
            weights
            * (np.bincount(step, weights) ** 2 >= AMPLE * np.bincount(step, weights**2))[step]
        )
        trust = 1 - max(model_checks.z_score(log, weights, residuals), 1) ** -2
        return modelled + trust * weights @ residuals

    def possible_returns(self) -> tuple[float, float]:
        """The least and the greatest return, if no step pays beyond what the log shows."""
        steps, known = self.log.steps, self.log.known[self.chances.asked]
        ended = steps.following == ENDED
        going_on = ~ended & (steps.step != self.span.steps - 1)
        rewards, bounds = [steps.reward], []
        if self.log.timings:  # a reward that follows a line may pay more, or less, at other steps
            slope = trend(steps.step, group := 2 * self.log.pair + ended, steps.reward)[group]
            last_step = min(self.span.steps - 1, steps.step.max())
            rewards += [steps.reward + slope * (step - steps.step) for step in (0, last_step)]
        for sign in -1, 1:
            paid = np.max(sign * np.array(rewards), axis=0) + (sign * known).max()
            each, last = paid[going_on if going_on.any() else self.all].max(), paid.max()
            longest = last if ended.all() else (self.span.weight() - 1) * each + last
            bounds.append(max(longest, last if ended.any() else longest))
        return -bounds[0], bounds[1]
