"""Means of logged values, each shrunk towards the coarser mean above it.

The value is a reward, or what follows a step. An action's mean is shrunk towards its state's,
and a context's towards its state's for the same action. How far depends on how well the other
steps of a cell predict one that is left out, which an analysis of variance gives in closed form.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from decoders.data.outcomes import analyse_variance, scatter

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SIGNIFICANT = 3.0  # standard errors by which the contexts of a state must be seen to differ
PRIOR_STEPS = 4.0  # what the variance of a group counts for in that of one of its cells
TINY = 1e-300


class Cells(NamedTuple):
    """The pairs of a context and an action that have data.

    Attributes:
        context, action, pair: For each cell. A pair of a state and an action is s·A + a.
        states, beliefs: For each context, its state and its chance of each state.
    """

    context: np.ndarray
    action: np.ndarray
    pair: np.ndarray
    states: np.ndarray
    beliefs: "csr_array"
    n_actions: int


class Moments(NamedTuple):
    """How many values each cell has, their sum, and the sum of their squares."""

    steps: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    def pooled(self, group: np.ndarray, n_groups: int) -> "Moments":
        return Moments(*(np.bincount(group, column, n_groups) for column in self))

    def where(self, keep: np.ndarray) -> "Moments":
        return Moments(*(column[keep] for column in self))

    @property
    def means(self) -> np.ndarray:
        return self.sums / np.maximum(self.steps, TINY)


class Shrunk(NamedTuple):
    """Posterior means and standard deviations, with a column for each action."""

    mean: np.ndarray
    error: np.ndarray


class Spread(NamedTuple):
    """The variance between the cells of each group, and that of each cell's mean."""

    between: np.ndarray
    noise: np.ndarray
    share: float  # of all variance that lies between cells


def standardised(cells: Moments, group: np.ndarray) -> tuple[Moments, np.ndarray]:
    """The cells with each group at mean 0 and variance 1, so that noisy groups count no more.

    Also flags the cells that can be compared: their group has others, and values that vary.
    """
    groups = cells.pooled(group, 0)
    variance = (scatter(*groups) / np.maximum(groups.steps - 1, 1))[group]
    compared = (variance > 0) & (groups.steps[group] > cells.steps) & (cells.steps >= 1)
    steps, variance = cells.steps[compared], variance[compared]
    gaps = (cells.means - groups.means[group])[compared] / np.sqrt(variance)
    return Moments(
        steps, steps * gaps, steps * gaps**2 + scatter(*cells)[compared] / variance
    ), compared


def differ(cells: Moments, group: np.ndarray) -> bool:
    """Whether the cells of a group demonstrably have different means."""
    variances = analyse_variance(*cells, group)
    return bool(variances.between > SIGNIFICANT * variances.between_error)


def contexts_differ(cells: Moments, layout: Cells) -> bool:
    """Whether the contexts of a state differ, either action by action or over all actions."""
    gaps, compared = standardised(cells, layout.pair)
    contexts = gaps.pooled(layout.context[compared], len(layout.states))
    seen = contexts.steps > 0
    return differ(gaps, layout.pair[compared]) or differ(contexts.where(seen), layout.states[seen])


def spread(cells: Moments, group: np.ndarray, n_groups: int) -> Spread:
    """One share of variance for all groups, each on its own scale: values vary most near a goal."""
    gaps, compared = standardised(cells, group)
    between, within, error = analyse_variance(*gaps, group[compared])
    between = max(between, error)  # finding no difference does not show that there is none
    share = between / (between + within) if between else 0.5
    groups = cells.pooled(group, n_groups)
    scatters, freedom = scatter(*groups), np.maximum(groups.steps - 1, 0)
    total = (scatters + scatters.sum() / max(freedom.sum(), 1)) / (freedom + 1) + TINY
    expected = PRIOR_STEPS * (1 - share) * total[group]
    variance = (scatter(*cells) + expected) / (cells.steps - 1 + PRIOR_STEPS)
    return Spread(share * total, variance / cells.steps, share)


def by_state(pairs: Moments, n_actions: int) -> Shrunk:
    """The mean of every state and action. An action never tried gets its state's mean."""
    tried, n_states = np.flatnonzero(pairs.steps), len(pairs.steps) // n_actions
    cells, state = pairs.where(tried), tried // n_actions
    between, noise, _ = spread(cells, state, n_states)
    weight = between[state] / (between[state] + noise)
    total = np.maximum(np.bincount(state, weight, n_states), TINY)
    centre = np.bincount(state, weight * cells.means, n_states) / total
    mean, variance = np.repeat(centre, n_actions), np.repeat(between, n_actions)
    mean[tried] += weight * (cells.means - centre[state])
    variance[tried] *= (1 - weight) * (1 + (1 - weight) / total[state])
    return Shrunk(mean.reshape(-1, n_actions), np.sqrt(variance).reshape(-1, n_actions))


def by_context(cells: Moments, layout: Cells) -> tuple[Shrunk, float]:
    """The mean of every context and action. Also gives the share of variance by context.

    A cell's mean is its state's for that action, plus a level that all the actions of its
    context share, plus an effect of its own.
    """
    context, pair, n_pairs = layout.context, layout.pair, layout.beliefs.shape[1] * layout.n_actions
    n_contexts, n_actions = len(layout.states), layout.n_actions
    between, noise, share = spread(cells, pair, n_pairs)
    scale, pairs = np.sqrt(between), cells.pooled(pair, n_pairs)
    noise = noise / between[pair]  # from here on, effects are in units of the scale
    gap = (cells.means - pairs.means[pair]) / scale[pair]
    common = common_share(gap, 1 / (1 + noise), context)

    # Contexts that favour an action lend it their level, which must be taken out of its mean.
    precision = 1 / (1 - common + noise)
    level_variance = common / (1 + common * np.bincount(context, precision, n_contexts))
    level = level_variance * np.bincount(context, precision * gap, n_contexts)
    weight = 1 / (1 + noise)
    sums = np.bincount(pair, weight * (cells.means - scale[pair] * level[context]), n_pairs)
    means = sums / np.maximum(np.bincount(pair, weight, n_pairs), TINY)
    steps = np.bincount(pair, cells.steps / (1 + share * (cells.steps - 1)), n_pairs)
    squares = steps * means**2 + np.maximum(steps - 1, 0) * between / share
    states = by_state(Moments(steps, steps * means, squares), n_actions)

    at, scales = (context, layout.action), scale.reshape(-1, n_actions)[layout.states]
    mean = layout.beliefs @ states.mean
    gap = (cells.means - mean[at]) / scale[pair]
    level = level_variance * np.bincount(context, precision * gap, n_contexts)
    mean += scales * level[:, None]
    own = (1 - common) * precision
    mean[at] += own * (cells.means - mean[at])
    variance = scales**2 * level_variance[:, None] + states.error[layout.states] ** 2
    variance[at] *= (1 - own) ** 2
    own_variance = scales**2 * (1 - common)
    own_variance[at] *= 1 - own
    return Shrunk(mean, np.sqrt(variance + own_variance)), share


def common_share(gap: np.ndarray, weight: np.ndarray, context: np.ndarray) -> float:
    """How much of a cell's gap from its state the other actions of its context have too."""

    def over_pairs_of_cells(values: np.ndarray) -> float:
        return float((np.bincount(context, values) ** 2).sum() - values @ values)

    together = over_pairs_of_cells(weight * gap) / max(over_pairs_of_cells(weight), 1e-9)
    return float(np.clip(together, 0, 0.95))
