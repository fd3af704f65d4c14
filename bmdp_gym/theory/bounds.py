"""The lower bound of Jedra, Lee, Proutière and Yun, and the quantities that it is made of.

See "Nearly Optimal Latent State Decoding in Block MDPs" (2023), theorem 1 and equations 28 to 30.
"""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, rel_entr, xlog1py

from bmdp_gym.model import BlockMDP
from bmdp_gym.support import checks
from bmdp_gym.theory.contexts import mean_occupancy, members, require_contexts

# I(x) / q is smooth in q, so a state with more emission probabilities than this is interpolated.
MAX_LEVELS = 48


def eta(model: BlockMDP) -> float:
    """η: the largest ratio of two state sizes, two emission probabilities of a state, or two
    transition probabilities in a row or column of an action. Infinite if a probability is 0."""
    groups = members(require_contexts(model))
    ratios = [_ratio(np.array([len(group) for group in groups]))]
    ratios += [_ratio(model.emission_probability[group]) for group in groups]
    ratios += [_ratio(model.transition, axis) for axis in (0, 2)]
    return max(ratios)


def _ratio(values: np.ndarray, axis: int = 0) -> float:
    return float((values.max(axis) / values.min(axis)).max()) if values.all() else math.inf


def context_information(model: BlockMDP, horizon: int) -> np.ndarray:
    """I(x; Φ) for each context, `(n,)`: how quickly data rules out its nearest rival state.

    The unit is nats for every n transitions. 0 means that the context cannot be decoded.

    Move x from state i to j, and scale its emission probability q by c. Let m(s, a) be the mean
    occupancy of the unaltered model, u = c·q·p(j|s,a) and v = q·p(i|s,a). I(x) is the least, over
    j and c, of

        n·Σ m(s,a)·[u·ln(u/v) + (1−u)·ln((1−u)/(1−v))] + n·c·q·Σ m(j,a)·KL(p(·|j,a) ‖ p(·|i,a))
    """
    occupancy = mean_occupancy(require_contexts(model), horizon)
    information = np.full(model.n_contexts, np.inf)
    if model.n_states == 1:
        return information
    for state, group in enumerate(members(model)):
        emission = model.emission_probability[group]
        levels = np.unique(emission[emission > 0])
        if len(levels) > MAX_LEVELS:
            levels = np.geomspace(levels[0], levels[-1], MAX_LEVELS)
        rivals = _Rivals(model, occupancy, state)
        slopes = [rivals.nearest(level) / level for level in levels]
        information[group] = model.n_contexts * emission * np.interp(emission, levels, slopes)
    return information


def model_information(model: BlockMDP, episodes: int, horizon: int) -> float:
    """I(Φ), such that the lower bound is exp(−(TH/n)·I(Φ))."""
    information = context_information(model, horizon)
    transitions = checks.whole_number("episodes", episodes) * horizon
    return -log_bound(model, information, transitions) * model.n_contexts / transitions


def lower_bound(model: BlockMDP, episodes: int, horizon: int) -> float:
    """(1/(2ηSn))·Σ exp(−(TH/n)·I(x)): as n grows, no decoder has a lower expected error."""
    information = model_information(model, episodes, horizon)
    return math.exp(-episodes * horizon / model.n_contexts * information)


def log_bound(model: BlockMDP, information: np.ndarray, transitions: int) -> float:
    total = logsumexp(-transitions / model.n_contexts * information)
    return float(total) - math.log(2 * eta(model) * model.n_states * model.n_contexts)


class _Rivals:
    """The divergence, in nats a step, of models that move one context of `state` elsewhere."""

    def __init__(self, model: BlockMDP, occupancy: np.ndarray, state: int) -> None:
        taken = occupancy > 0
        self.weights = occupancy[taken]
        self.entering = model.transition[taken].T  # p(j | s, a) as (S, pairs)
        self.state = state

        divergence = rel_entr(model.transition, model.transition[state]).sum(axis=2)
        self.leaving = (occupancy * np.where(taken, divergence, 0)).sum(axis=1)
        self.leaving[model.terminal != model.terminal[state]] = np.inf

        # As q → 0 the infimum over c has a closed form, which is never above the exact one.
        arrivals = self.entering @ self.weights
        cost = rel_entr(self.entering, self.entering[state]) @ self.weights + self.leaving
        self.possible = np.isfinite(cost) & (arrivals > 0)
        self.possible[state] = False
        self.best_scale = np.exp(-cost / np.where(self.possible, arrivals, np.nan))
        self.least_slope = arrivals[state] - arrivals * self.best_scale

    def nearest(self, emission: float) -> float:
        """min over j and c of I_j(x; c) / n, for a context with q = `emission`."""
        least = self._entering(self.state, 0, emission)  # c = 0: the context is never seen
        for rival in np.argsort(self.least_slope)[: np.count_nonzero(self.possible)]:
            if emission * self.least_slope[rival] >= least:
                break
            least = min(least, self._least(rival, emission))
        return max(least, 0)

    def _least(self, rival: int, emission: float) -> float:
        def divergence(log_altered: float) -> float:
            altered = math.exp(log_altered)
            return self._entering(rival, altered, emission) + altered * self.leaving[rival]

        guess = min(math.log(max(emission * self.best_scale[rival], 1e-300)), 0)
        span = guess - 10, min(guess + 10, 0)
        with np.errstate(invalid="ignore"):  # a sure transition makes the divergence infinite
            found = minimize_scalar(divergence, bounds=span, options={"xatol": 1e-7})
        return min(found.fun, divergence(guess))

    def _entering(self, rival: int, altered: float, emission: float) -> float:
        """The mean divergence between two coins: whether a step enters the context."""
        u, v = altered * self.entering[rival], emission * self.entering[self.state]
        return float(self.weights @ (rel_entr(u, v) + xlog1py(1 - u, -u) - xlog1py(1 - u, -v)))
