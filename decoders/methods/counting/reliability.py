"""Tell sound episodes from corrupted ones.

In an episode of fidelity r, a step follows the model with probability r and is noise otherwise,
so a step that the model makes z times likelier has the likelihood 1 + r·(z − 1). Episodes have
one of two fidelities, which are learned along with how common each is.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from decoders.support.integers import range_sums

SHARES = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85])
# The two fidelities are learned from about this many episodes.
SAMPLE = 1_000
# Two fidelities must beat one by this many nats.
CONVINCING = 6.0
# Otherwise an episode is doubted only if that would wrong one clean dataset in this many.
FALSE_ALARMS = 200


class Lifts(NamedTuple):
    """Runs of episodes, each given as the lifts z of its steps and its episodes' offsets.

    Attributes:
        sample: About SAMPLE episodes from all over the log.
        runs: All of them, which need never be held at once.
        least: The least lift that the model can give.
    """

    sample: Iterable[tuple[np.ndarray, np.ndarray]]
    runs: Iterable[tuple[np.ndarray, np.ndarray]]
    least: float


@dataclass(frozen=True, eq=False)
class Reliability:
    """The probability that each episode is sound, and the relative fidelity of the others."""

    sound: np.ndarray
    fidelity: float

    @property
    def weights(self) -> np.ndarray:
        """What a step of each episode is worth."""
        return self.fidelity + (1 - self.fidelity) * self.sound


def assess(lifts: Lifts) -> Reliability:
    """Learn the fidelities from the sample, and judge every episode."""
    # A model fitted to a mixture is blurred, so sound episodes can have a fidelity above 1.
    highest = min(0.99 / (1 - min(lifts.least, 0.9)), 4.0)
    levels = np.append(np.linspace(0, 1, 9), np.linspace(1, max(highest, 1), 5)[1:])

    def log_odds(low: int, high: int) -> np.ndarray:
        both = np.concatenate([_by_fidelity(*run, levels[[low, high]]) for run in lifts.runs])
        return both[:, 1] - both[:, 0]

    sample = np.concatenate([_by_fidelity(*run, levels) for run in lifts.sample])
    likelihood = np.exp(np.maximum(sample - sample.max(axis=1, keepdims=True), -700))
    low, high = np.nonzero(levels[:, None] < levels)
    mixtures = [
        np.log(share * likelihood[:, low] + (1 - share) * likelihood[:, high]).sum(axis=0)
        for share in SHARES
    ]
    single = np.log(likelihood).sum(axis=0)
    if np.max(mixtures) < single.max() + CONVINCING:
        odds = log_odds(0, int(single.argmax()))
        return Reliability(expit(odds + math.log(FALSE_ALARMS * len(odds))), 0.0)

    which, pair = np.unravel_index(np.argmax(mixtures), np.shape(mixtures))
    odds, share = log_odds(low[pair], high[pair]), SHARES[which]
    for _ in range(10):
        sound = expit(odds - logit(share))
        share = (np.sum(1 - sound) + 0.5) / (len(sound) + 1)
    return Reliability(sound, float(levels[low[pair]] / levels[high[pair]]))


def _by_fidelity(lifts: np.ndarray, offsets: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The log-likelihood of each episode at each level."""
    likelihoods = (np.maximum(1 - level + level * lifts, 1e-9) for level in levels.tolist())
    return np.column_stack([range_sums(np.log(steps), offsets) for steps in likelihoods])
