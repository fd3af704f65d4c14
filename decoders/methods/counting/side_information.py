"""What starts, rewards, terminations and visit counts say about the states of contexts."""

import numpy as np
from scipy.sparse import csr_array

from decoders.data.counts import Counts
from decoders.data.outcomes import Outcomes, Variances, analyse_variance, scatter
from decoders.methods.counting.covariates import Covariates

# More distinct final rewards than this are a noisy quantity, not a list of outcomes.
MAX_OUTCOMES = 12
# Even noiseless rewards are given this share of their total variance, to keep evidence finite.
LEAST_NOISE = 0.01
# Variances are estimated from about this many pairs of a context and an action.
SAMPLE = 100_000
MAX_VISIT_BINS = 24


def terminal_kinds(counts: Counts, n_states: int | None) -> tuple[np.ndarray, bool]:
    """0 for contexts where episodes go on, and 1, 2, … for terminal ones, by final reward.

    The flag says whether the terminal contexts of each kind all pay the same.
    """
    kinds = np.zeros(counts.n_contexts, np.int16)
    if (endings := counts.endings) is None or n_states == 1:
        return kinds, True
    terminal, (low, high) = _is_terminal(counts, endings), endings.reward_range or (0, 0)
    mean, square = (
        (sums / endings.steps)[terminal] for sums in endings.rescaled(low, high - low or 1)
    )
    outcomes, outcome = np.unique(mean.round(7), return_inverse=True)
    is_pure = np.allclose(mean**2, square) and len(outcomes) < min(
        n_states or np.inf, MAX_OUTCOMES + 1
    )
    kinds[endings.context[terminal]] = 1 + outcome * is_pure
    return kinds, is_pure


def _is_terminal(counts: Counts, endings: Outcomes) -> np.ndarray:
    """Which of the endings' contexts end every episode that reaches them, and not by chance."""
    never_left, n_ends = np.diff(counts.offsets)[endings.context] == 0, endings.steps.sum()
    if counts.outcomes is not None:  # a step may also leave for an observation that is not logged
        never_left &= ~np.isin(endings.context, counts.outcomes.context)
    if endings.steps[never_left].sum() < 0.9 * n_ends:  # episodes end in ordinary contexts too
        never_left &= (n_ends / counts.n_transitions) ** endings.steps * counts.n_contexts < 1
    return never_left


def starts_and_endings(counts: Counts) -> Covariates:
    """Whether a visit began an episode, what ending here paid, and what ended an episode."""
    n, steps, endings = counts.n_contexts, counts.outcomes, counts.endings
    contexts, arrivals = np.arange(n), counts.visits - counts.starts
    found = Covariates.binary(n, contexts, contexts * 0, counts.starts, arrivals)
    if steps is None or not steps.ended.any():
        return found
    ending = Covariates.binary(
        n, steps.context, steps.action, steps.ended, steps.steps - steps.ended
    )
    if endings is None:
        return found + ending
    if final := Rewards.if_varying(endings, n):
        found += final.covariates(trusting(final.overall), None)
    if (
        steps.ended.sum() > endings.steps[_is_terminal(counts, endings)].sum()
    ):  # or else the transitions say it all
        ends = np.bincount(endings.context, endings.steps, n)
        found += Covariates.binary(n, contexts, contexts * 0, ends, np.maximum(arrivals - ends, 0))
        found += ending
    return found


def visit_counts(counts: Counts, n_states: int) -> Covariates:
    """How often a context was seen, in coarse bins: states differ in how rare theirs are."""
    n_bins = np.clip(counts.n_contexts // (10 * n_states), 3, MAX_VISIT_BINS)
    cuts = np.unique(np.quantile(counts.visits, np.arange(1, n_bins) / n_bins, method="lower"))
    bins = np.searchsorted(cuts, counts.visits).astype(np.int32)
    entries = np.ones(len(bins), np.float32), bins, np.arange(len(bins) + 1, dtype=np.int32)
    return Covariates(csr_array(entries), np.zeros(bins.max() + 1, np.int64))


def trusting(variances: Variances) -> Variances:
    """The variances if contexts that pay differently were in different states."""
    return variances._replace(between=variances.between / 20)


class Rewards:
    """Rewards as evidence, by quasi-likelihood.

    A reward scaled to [0, 1] counts as that much "yes" and the rest "no", with a weight that gives
    its mean the right variance. That is exact for coin flips and close for Gaussian noise. Rewards
    that vary among a state's contexts get little weight, so that they do not drown the dynamics.
    """

    def __init__(self, outcomes: Outcomes, n_contexts: int, low: float, span: float) -> None:
        self.outcomes, self.n_contexts, self._scale = outcomes, n_contexts, (low, span)
        every = len(outcomes.steps) // SAMPLE + 1
        self._sample = outcomes.select(outcomes.context % every == outcomes.context[0] % every)
        self._sums = self._sample.steps, *self._sample.rescaled(low, span)
        self.overall = self.variances(None)

    @classmethod
    def if_varying(cls, outcomes: Outcomes | None, n_contexts: int) -> "Rewards | None":
        """The rewards, or None if they are absent or the action alone fixes them."""
        low, high = (outcomes and outcomes.reward_range) or (0, 0)
        if outcomes is None or low == high:
            return None
        rewards = cls(outcomes, n_contexts, low, high - low)
        return rewards if rewards.overall.within + rewards.overall.between > 1e-12 else None

    def variances(self, labels: np.ndarray | None) -> Variances:
        """Around the mean of each state and action. In a block MDP, `between` is zero."""
        steps, group = self._sample.steps, self._groups(labels)
        found = analyse_variance(*self._sums, group)
        if steps.sum() < len(steps) + 10 or not any(found):  # too few to tell the two apart
            pooled = scatter(*(np.bincount(group, sums) for sums in self._sums))
            return Variances(0.0, pooled.sum() / steps.sum(), 0.0)
        return found._replace(between=max(found.between, 0.0))

    def differ_within_states(self, variances: Variances) -> bool:
        """Whether the variance between contexts is more than chance and a few wrong labels."""
        return variances.between > 3 * variances.between_error + 0.01 * self.overall.between

    def covariates(self, variances: Variances, labels: np.ndarray | None) -> Covariates:
        steps, sums = (np.bincount(self._groups(labels), sums) for sums in self._sums[:2])
        of_coins = sums @ (1 - sums / np.maximum(steps, 1)) / steps.sum()
        within = max(variances.within, LEAST_NOISE * (self.overall.within + self.overall.between))
        # The floor keeps rewards that are always 0 or 1 at a weight of at least one a step.
        pairs, (low, span) = self.outcomes, self._scale
        weight = max(of_coins, within) / (within / pairs.steps + variances.between)
        yes = np.clip((pairs.reward_sum / pairs.steps - low) / span, 0, 1) * weight
        return Covariates.binary(self.n_contexts, pairs.context, pairs.action, yes, weight - yes)

    def _groups(self, labels: np.ndarray | None) -> np.ndarray:
        context, action = self._sample.context, self._sample.action.astype(np.int64)
        return action if labels is None else action * (labels.max() + 1) + labels[context]
