"""Mergeable tallies of what steps paid and whether they ended, and their analysis of variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from decoders.data.edge_list import Edges
from decoders.data.vocabulary import number_integers
from decoders.support.integers import type_holding

# Sums of larger rewards could overflow.
LARGEST_REWARD = 1e290


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One row for each pair of a context and an action that occurs, sorted.

    Attributes:
        steps, ended: How many steps the pair has, and how many of them terminated.
        reward_sum, reward_squares: The sum of their rewards and of the squares. Rewards whose
            squares would overflow or lose their differences are first rescaled: see `rescaled`.
        reward_range: The least and the greatest single reward, or None without rewards.
    """

    context: np.ndarray
    action: np.ndarray
    steps: np.ndarray
    ended: np.ndarray
    reward_sum: np.ndarray
    reward_squares: np.ndarray
    reward_range: tuple[float, float] | None

    @classmethod
    def tally(
        cls,
        context: np.ndarray,
        action: np.ndarray,
        rewards: np.ndarray | None,
        ended: np.ndarray | None,
    ) -> "Outcomes":
        """Sum up single steps."""
        extremes = None if rewards is None else (float(rewards.min()), float(rewards.max()))
        if abs(largest := max(extremes or [0], key=abs)) > LARGEST_REWARD:
            raise ValueError(f"a reward of {largest:g} is too large to add up; rescale the rewards")
        origin, unit = _scale_of_squares(extremes)
        pairs, width, row = _number_pairs(context, action)
        steps = np.zeros(len(pairs), type_holding(len(row)))
        np.add.at(steps, row, steps.dtype.type(1))
        # As the parts of a complex number, both sums are reached by one visit to memory.
        sums = np.zeros(len(pairs), complex)
        for begin in range(0, len(row), _CHUNK) if rewards is not None else ():
            paid = rewards[begin : begin + _CHUNK].astype(complex)  # type: ignore[index]
            paid.imag = ((paid.real - origin) / unit) ** 2
            np.add.at(sums, row[begin : begin + _CHUNK], paid)
        ends = np.bincount(row[:0] if ended is None else row[ended], minlength=len(steps))
        ends = ends.astype(steps.dtype)
        del row
        found = cls(
            *_unpaired(pairs, width), steps.astype(float), ends, sums.real, sums.imag, extremes
        )
        return found.select(steps > 0)

    @classmethod
    def uneventful(cls, edges: Edges) -> "Outcomes":
        """Sum up counted steps that have no rewards and ended nothing."""
        offsets, action, steps, _ = edges.by_action()
        context = np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))
        ends, totals, squares = np.zeros((3, len(steps)))
        return cls(context, action, steps.astype(float), ends, totals, squares, None)

    @classmethod
    def merge(cls, parts: Sequence["Outcomes"]) -> "Outcomes | None":
        if not parts:
            return None
        ranges = [part.reward_range for part in parts if part.reward_range is not None]
        if 0 < len(ranges) < len(parts):
            raise ValueError("some of the sources have rewards and others have none")

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts])

        pairs, width, row = _number_pairs(joined("context"), joined("action"))
        steps, ended, sums = (np.bincount(row, joined(n)) for n in ("steps", "ended", "reward_sum"))
        extremes = (float(np.min(ranges)), float(np.max(ranges))) if ranges else None
        squares = np.concatenate([part.rescaled(*_scale_of_squares(extremes))[1] for part in parts])
        found = cls(
            *_unpaired(pairs, width), steps, ended, sums, np.bincount(row, squares), extremes
        )
        return found.select(steps > 0)

    def rescaled(self, origin: float, unit: float) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's sum of (reward − origin) / unit, and of its squares."""
        own_origin, own_unit = _scale_of_squares(self.reward_range)
        if (origin, unit) == (own_origin, own_unit) == (0, 1):
            return self.reward_sum, self.reward_squares
        own_sums = (self.reward_sum - own_origin * self.steps) / own_unit
        spread = np.sqrt(scatter(self.steps, own_sums, self.reward_squares)) * own_unit / unit
        sums = (self.reward_sum - origin * self.steps) / unit
        return sums, spread**2 + sums**2 / self.steps

    def select(self, rows: np.ndarray) -> "Outcomes":
        columns = self.context, self.action, self.steps, self.ended, self.reward_sum
        context, action, steps, ended, sums = (column[rows] for column in columns)
        return Outcomes(
            context, action, steps, ended, sums, self.reward_squares[rows], self.reward_range
        )

    def renumbered(self, context: np.ndarray, action: np.ndarray) -> "Outcomes":
        return replace(self, context=context[self.context], action=action[self.action])


class Variances(NamedTuple):
    """Of the true means of a group's cells, and of single values within a cell.

    `between_error` is the standard error of `between` if the cells of a group do not differ.
    """

    between: float
    within: float
    between_error: float


def scatter(steps: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The sum of squared distances from the mean, with rounding errors set to zero."""
    total = squares - sums**2 / np.maximum(steps, 1e-12)
    return np.where(total > 1e-14 * squares * steps, total, 0)


def analyse_variance(
    steps: np.ndarray, sums: np.ndarray, squares: np.ndarray, group: np.ndarray
) -> Variances:
    """Estimate both variances by the method of moments. The arrays have one entry a cell."""
    size = np.bincount(group, steps)
    between_freedom = len(steps) - np.count_nonzero(size)
    within_freedom = steps.sum() - len(steps)
    if between_freedom < 1 or within_freedom < 1e-6:
        return Variances(0.0, 0.0, 0.0)
    size = size[group]
    means = sums / steps
    gaps = means - np.bincount(group, sums)[group] / size
    gaps[np.abs(gaps) < 1e-9 * np.abs(means)] = 0
    within = scatter(steps, sums, squares).sum() / within_freedom
    typical_steps = steps @ (1 - steps / size) / between_freedom
    between = (steps @ gaps**2 / between_freedom - within) / typical_steps
    error = within * np.sqrt(2 / between_freedom + 2 / within_freedom) / typical_steps
    return Variances(between, within, error)


_CHUNK = 1 << 18


def _scale_of_squares(extremes: tuple[float, float] | None) -> tuple[float, float]:
    """The origin and unit of `reward_squares`: 0 and 1, unless the rewards are extreme."""
    low, high = extremes or (0, 0)
    size, span = max(-low, high), high - low
    if not size or (1e-100 < size < 1e100 and not 0 < span < 1e-4 * size):
        return 0.0, 1.0
    return low, span or size


def _number_pairs(context: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
    """Sorted numbers `context * width + action`, the width, and each given pair's row among them.

    Where pairs are few, those that are not given have a row too, which spares looking rows up.
    """
    width = int(action.max()) + 1
    pair = context.astype(np.int32)
    pair *= width
    pair += action
    if (top := int(pair.max())) < len(pair) / 2:
        return np.arange(top + 1, dtype=np.int32), width, pair
    distinct, row = number_integers(pair)
    return distinct, width, row


def _unpaired(pairs: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    return (pairs // width).astype(np.int32), (pairs % width).astype(np.int16)
