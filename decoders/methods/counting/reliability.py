"""Tell sound episodes from corrupted ones.

In an episode of fidelity r, a step follows the model with probability r and is noise otherwise,
so a step that the model makes z times likelier has the likelihood 1 + r·(z − 1). Episodes have
one of two fidelities, which are learned along with how common each is.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from decoders.support.compiled import kernel, over_contexts

SHARES = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85])
# The two fidelities are learned from about this many episodes.
SAMPLE = 1_000
# Two fidelities must beat one by this many nats.
CONVINCING = 6.0
# Otherwise an episode is doubted only if that would wrong one clean dataset in this many.
FALSE_ALARMS = 200
# So many likelihoods can be multiplied without underflow.
AT_ONCE = 24


@dataclass(frozen=True, eq=False)
class Reliability:
    """The probability that each episode is sound, and the relative fidelity of the others."""

    sound: np.ndarray
    fidelity: float

    @property
    def weights(self) -> np.ndarray:
        """What a step of each episode is worth."""
        return self.fidelity + (1 - self.fidelity) * self.sound


def assess(runs: Iterable[tuple[np.ndarray, np.ndarray]], least_lift: float) -> Reliability:
    """Judge runs of episodes, each given as the lifts z of its steps and its episodes' offsets."""
    # A model fitted to a mixture is blurred, so sound episodes can have a fidelity above 1.
    highest = min(0.99 / (1 - min(least_lift, 0.9)), 4.0)
    levels = np.append(np.linspace(0, 1, 9), np.linspace(1, max(highest, 1), 5)[1:])
    logs = np.concatenate([_by_fidelity(*run, levels) for run in runs])

    sample = logs[:: len(logs) // SAMPLE + 1]
    likelihood = np.exp(np.maximum(sample - sample.max(axis=1, keepdims=True), -700))
    low, high = np.nonzero(levels[:, None] < levels)
    mixtures = [
        np.log(share * likelihood[:, low] + (1 - share) * likelihood[:, high]).sum(axis=0)
        for share in SHARES
    ]
    single = np.log(likelihood).sum(axis=0)
    if np.max(mixtures) < single.max() + CONVINCING:
        odds = logs[:, single.argmax()] - logs[:, 0]
        return Reliability(expit(odds + math.log(FALSE_ALARMS * len(logs))), 0.0)

    which, pair = np.unravel_index(np.argmax(mixtures), np.shape(mixtures))
    odds, share = logs[:, high[pair]] - logs[:, low[pair]], SHARES[which]
    for _ in range(10):
        sound = expit(odds - logit(share))
        share = (np.sum(1 - sound) + 0.5) / (len(sound) + 1)
    return Reliability(sound, float(levels[low[pair]] / levels[high[pair]]))


def _by_fidelity(lifts: np.ndarray, offsets: np.ndarray, levels: np.ndarray) -> np.ndarray:
    logs = np.zeros((len(offsets) - 1, len(levels)))
    over_contexts(_log_likelihoods, offsets, offsets, lifts, levels, logs)
    return logs


@kernel
def _log_likelihoods(
    begin: int,
    end: int,
    offsets: np.ndarray,
    lifts: np.ndarray,
    levels: np.ndarray,
    out: np.ndarray,
) -> None:
    product = np.ones(len(levels))
    for episode in range(begin, end):
        for first in range(offsets[episode], offsets[episode + 1], AT_ONCE):
            for step in range(first, min(first + AT_ONCE, offsets[episode + 1])):
                for level in range(len(levels)):
                    product[level] *= max(1 + levels[level] * (lifts[step] - 1), 1e-9)
            for level in range(len(levels)):
                out[episode, level] += math.log(product[level])
                product[level] = 1
