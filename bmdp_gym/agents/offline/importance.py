"""Cumulative, self-normalised importance weights for the steps of a log.

See Jiang and Li, "Doubly Robust Off-policy Value Evaluation for Reinforcement Learning", and Thomas
and Brunskill, "Data-Efficient Off-Policy Policy Evaluation for Reinforcement Learning".
"""

from typing import NamedTuple

import numpy as np

from bmdp_gym.agents.offline.chances import Chances
from bmdp_gym.agents.offline.span import Span
from bmdp_gym.agents.offline.steps import ENDED


class Weights(NamedTuple):
    """A weight for each row, such that a weighted sum of rewards estimates the return.

    Attributes:
        steps: The expected discounted length of the policy's episodes.
        unverified: How much of that has too few episodes behind it, or none.
        leaving: The chance that an episode comes to such a step.
    """

    of_row: np.ndarray
    steps: float
    unverified: float
    leaving: float


def cumulative_weights(chances: Chances, kept: np.ndarray, span: Span) -> Weights:
    """Follow the `kept` episodes from their starts.

    Weights are normalised among those that go on, so one that is cut short by a gap or a time
    limit passes its weight to the others, as in Kaplan and Meier's estimator.
    """
    steps, weights = chances.log.steps, np.zeros(len(kept))
    copies = np.bincount(steps.unit) / np.maximum(np.bincount(steps.unit, steps.is_original), 1)
    mass, supported, missed, followed = 1.0, 1.0, 0.0, 0
    length = unverified = leaving = 0.0
    for step, rows in enumerate(chances.log.rows_by_step[: chances.depth]):
        before = kept[rows] * (weights[rows - 1] * (steps.age[rows] > 0) if step else 1.0)
        if not (after := before * chances.ratios[rows]).any():
            break
        # Ratios average 1, unless the logger sometimes never does what the policy would.
        excess = (after - before) / before.sum()
        supported *= 1 - max(-excess.sum() - 3 * np.sqrt(excess**2 @ copies[steps.unit[rows]]), 0)
        after /= after.sum()
        effective = 1 / (after**2 @ copies[steps.unit[rows]])
        weights[rows], share = after, mass * span.discount**step
        length, followed = length + share, step + 1
        now = max(1 - supported * effective / (1 + effective), missed)
        unverified, leaving, missed = unverified + share * now, leaving + mass * (now - missed), now
        weights[rows] *= share
        mass *= max(1 - after @ (steps.following[rows] == ENDED), 0)
    rest = mass * span.weight(followed)
    return Weights(
        weights, length + rest, unverified + rest, leaving + mass * (1 - missed) * (rest > 0)
    )
