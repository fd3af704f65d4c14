"""What starts, rewards, terminations and visit counts say about the states of contexts."""

from typing import NamedTuple

import numpy as np

from decoders.data.counts import Counts
from decoders.data.outcomes import Outcomes
from decoders.methods.counting.traits import Traits

# More distinct final rewards than this are a noisy quantity, not a list of outcomes.
MAX_OUTCOMES = 12
# Even noiseless rewards are given this share of their total variance, to keep evidence finite.
LEAST_NOISE = 0.01
MAX_VISIT_BINS = 24


def terminal_kinds(counts: Counts, n_states: int | None) -> tuple[np.ndarray, bool]:
    """0 for contexts where episodes go on, and 1, 2, … for terminal ones, by final reward.

    The flag says whether the terminal contexts of each kind all pay the same.
    """
    kinds = np.zeros(counts.n_contexts, np.int16)
    if (endings := counts.endings) is None or n_states == 1:
        return kinds, True
    terminal = is_terminal(counts)[endings.context]
    steps = endings.steps[terminal]
    low, high = endings.reward_range or (0, 0)
    mean, square = (sums[terminal] / steps for sums in endings.rescaled(low, high - low or 1))
    outcomes, outcome = np.unique(mean.astype(np.float32), return_inverse=True)
    is_pure = np.allclose(mean**2, square) and len(outcomes) <= MAX_OUTCOMES
    is_pure = is_pure and len(outcomes) < (n_states or np.inf)
    kinds[endings.context[terminal]] = 1 + outcome * is_pure
    return kinds, is_pure


def is_terminal(counts: Counts) -> np.ndarray:
    """Which contexts end every episode that reaches them, and not by coincidence."""
    terminal = np.zeros(counts.n_contexts, bool)
    if (endings := counts.endings) is not None:
        never_left = np.diff(counts.offsets)[endings.context] == 0
        n_ends = endings.steps.sum()
        if endings.steps[never_left].sum() < 0.9 * n_ends:  # episodes end in ordinary contexts too
            chance = (n_ends / counts.n_transitions) ** endings.steps
            never_left &= chance * counts.n_contexts < 1
        terminal[endings.context[never_left]] = True
    return terminal


def start_traits(counts: Counts) -> Traits:
    """Whether a visit began an episode."""
    contexts = np.arange(counts.n_contexts)
    arrivals = counts.visits - counts.starts
    return Traits.yes_or_no(counts.n_contexts, contexts, contexts * 0, counts.starts, arrivals)


def ending_traits(counts: Counts) -> Traits:
    """What an episode paid on ending here, and whether an action or an arrival ended it."""
    n, steps, endings = counts.n_contexts, counts.outcomes, counts.endings
    parts = [Traits.none(n)]
    if steps is None or endings is None:
        return parts[0]
    if final := Rewards.vary(endings, n):
        parts.append(final.traits(final.overall._replace(between=final.overall.between / 20)))
    if not is_terminal(counts)[endings.context].all():  # or else the transitions say it all
        contexts, ends = np.arange(n), np.bincount(endings.context, endings.steps, n)
        went_on = np.maximum(counts.visits - counts.starts - ends, 0)
        parts.append(Traits.yes_or_no(n, contexts, contexts * 0, ends, went_on))
        went_on = steps.steps - steps.ended
        parts.append(Traits.yes_or_no(n, steps.context, steps.action, steps.ended, went_on))
    return Traits.join(parts)


def visit_traits(counts: Counts, n_states: int) -> Traits:
    """How often a context was seen, in coarse bins: states differ in how rare theirs are."""
    n_bins = np.clip(counts.n_contexts // (10 * n_states), 3, MAX_VISIT_BINS)
    cuts = np.unique(np.quantile(counts.visits, np.arange(1, n_bins) / n_bins, method="lower"))
    return Traits.one_of(np.searchsorted(cuts, counts.visits))


class RewardNoise(NamedTuple):
    """Variances of rewards scaled to [0, 1], around the means of their states and actions.

    Attributes:
        within: From one step to the next in one context.
        between: From one context to another in one state. Zero in a block MDP.
        bernoulli: What the variance would be if rewards were coin flips with those means.
    """

    within: float
    between: float
    bernoulli: float


class Rewards:
    """Rewards as evidence, by quasi-likelihood.

    A reward scaled to [0, 1] counts as that much "yes" and the rest "no", with a weight that gives
    its mean the right variance. That is exact for coin flips and close for Gaussian noise. Rewards
    that vary among a state's contexts get little weight, so that they do not drown the dynamics.
    """

    def __init__(self, outcomes: Outcomes, n_contexts: int) -> None:
        assert outcomes.reward_range is not None
        low, high = outcomes.reward_range
        self.outcomes, self.n_contexts = outcomes, n_contexts
        sums, squares = outcomes.rescaled(low, high - low)
        self._mean = np.clip(sums / outcomes.steps, 0, 1)
        scatter = max(squares.sum() - self._mean @ sums, 0)
        self._repeats = outcomes.steps.sum() - len(sums)
        self._within = scatter / max(self._repeats, 1)
        self.overall = self.noise(np.zeros(n_contexts, np.int16))

    @classmethod
    def vary(cls, outcomes: Outcomes | None, n_contexts: int) -> "Rewards | None":
        """The rewards, or None if they are absent or the action alone fixes them."""
        if outcomes is None or outcomes.reward_range is None or not np.ptp(outcomes.reward_range):
            return None
        rewards = cls(outcomes, n_contexts)
        return rewards if rewards.overall.within + rewards.overall.between > 1e-12 else None

    def noise(self, labels: np.ndarray) -> RewardNoise:
        steps, action = self.outcomes.steps, self.outcomes.action
        cell = labels[self.outcomes.context].astype(np.int32) * (int(action.max()) + 1) + action
        totals = np.bincount(cell, steps)
        means = np.bincount(cell, steps * self._mean) / np.maximum(totals, 1)
        bernoulli = max(totals @ (means * (1 - means)) / totals.sum(), 1e-6)
        squares = (self._mean - means[cell]) ** 2
        if self._repeats < 10:  # too few to tell the two variances apart
            return RewardNoise(steps @ squares / steps.sum(), 0.0, bernoulli)
        between = (steps @ squares - len(steps) * self._within) / steps.sum()
        return RewardNoise(self._within, max(between, 0.0), bernoulli)

    def varies_within_states(self, noise: RewardNoise) -> bool:
        """Whether the variance between contexts is more than chance and a few wrong labels."""
        chance = 3 * noise.within * np.sqrt(2 * len(self._mean)) / self.outcomes.steps.sum()
        return bool(noise.between > chance + 0.01 * self.overall.between)

    def traits(self, noise: RewardNoise) -> Traits:
        steps, context, action = self.outcomes.steps, self.outcomes.context, self.outcomes.action
        within = max(noise.within, LEAST_NOISE * (self.overall.within + self.overall.between))
        # The floor keeps rewards that are always 0 or 1 at a weight of at least one a step.
        weight = max(noise.bernoulli, within) / (within / steps + noise.between)
        yes = weight * self._mean
        return Traits.yes_or_no(self.n_contexts, context, action, yes, weight - yes)
