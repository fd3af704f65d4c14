"""Mergeable tallies of what steps paid and whether they ended their episode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoders.data.vocabulary import number_integers


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One row for each pair of a context and an action that occurs, sorted.

    Attributes:
        steps, ended: How many steps the pair has, and how many of them terminated.
        reward_sum, reward_squares: The sum of their rewards and of the squares.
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
        contexts, actions, row = _number_pairs(context, action)
        steps, totals, squares = np.zeros((3, len(contexts)))
        np.add.at(steps, row, 1.0)
        ends = np.bincount(row[:0] if ended is None else row[ended], minlength=len(steps))
        if rewards is None:
            return cls(contexts, actions, steps, ends, totals, squares, None)
        for begin in range(0, len(row), _CHUNK):
            paid = rewards[begin : begin + _CHUNK].astype(float)
            np.add.at(totals, row[begin : begin + _CHUNK], paid)
            np.add.at(squares, row[begin : begin + _CHUNK], paid**2)
        extremes = float(rewards.min()), float(rewards.max())
        return cls(contexts, actions, steps, ends, totals, squares, extremes)

    @classmethod
    def uneventful(cls, context: np.ndarray, action: np.ndarray, count: np.ndarray) -> "Outcomes":
        """Sum up counted steps that have no rewards and ended nothing."""
        contexts, actions, row = _number_pairs(context, action)
        ends, totals, squares = np.zeros((3, len(contexts)))
        return cls(contexts, actions, np.bincount(row, count), ends, totals, squares, None)

    @classmethod
    def merge(cls, parts: Sequence["Outcomes"]) -> "Outcomes | None":
        if not parts:
            return None
        ranges = [part.reward_range for part in parts if part.reward_range is not None]
        if 0 < len(ranges) < len(parts):
            raise ValueError("some of the sources have rewards and others have none")

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts])

        context, action, row = _number_pairs(joined("context"), joined("action"))
        steps, ended, totals, squares = (
            np.bincount(row, joined(name))
            for name in ("steps", "ended", "reward_sum", "reward_squares")
        )
        extremes = (float(np.min(ranges)), float(np.max(ranges))) if ranges else None
        return cls(context, action, steps, ended, totals, squares, extremes)

    def renumbered(self, context: np.ndarray, action: np.ndarray) -> "Outcomes":
        return replace(self, context=context[self.context], action=action[self.action])


_CHUNK = 1 << 18


def _number_pairs(
    context: np.ndarray, action: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs as two columns, and the row of each given pair."""
    width = int(action.max()) + 1
    pair = context.astype(np.int32)
    pair *= width
    pair += action
    distinct, row = number_integers(pair)
    return (distinct // width).astype(np.int32), (distinct % width).astype(np.int16), row
