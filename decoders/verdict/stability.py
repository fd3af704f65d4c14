"""Try a method on parts of a log: an answer should survive another seed and less data."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from decoders.data import batches
from decoders.data.holding_out import N_FOLDS
from decoders.data.log import Log
from decoders.encoders.base import Encoder
from decoders.model.tallies import tally
from decoders.support.scoring import misclassification
from decoders.verdict.result import Verdict
from decoders.verdict.score import score
from decoders.verdict.steps import Steps

TRIAL_FOLDS = 2  # which a method is not shown, when its trial is scored
PROBED = 2_000  # observations on which fits are compared
MOST_STEPS = 25_000  # in each half

# Fits a log with a seed that is so many above the user's.
Refit = Callable[[Log, int], Encoder]


@dataclass
class Trials:
    """Other fits of a log. Only their labels are kept, since a method may reuse one object."""

    log: Log
    labellings: list[np.ndarray] = field(default_factory=list)
    verdict: Verdict | None = None

    def hold_out(self, refit: Refit) -> None:
        """Fit without some folds, and score on those."""
        # If part of the data is too little for the method, or it is at fault, the real fit tells.
        with suppress(ValueError):
            encoder, log = (
                refit(self.log.without_folds(range(TRIAL_FOLDS)), 1),
                self.log.independent,
            )
            self.verdict = score(log, encoder, Steps.of(log, encoder), n_folds=TRIAL_FOLDS)
            self.labellings.append(self._labels(encoder))

    def halve(self, refit: Refit) -> None:
        """Fit each half, with seeds of their own."""
        for seed, folds in enumerate([range(N_FOLDS // 2), range(N_FOLDS // 2, N_FOLDS)], 1):
            with suppress(ValueError):
                half = self.log.without_folds(folds).sample(MOST_STEPS)
                self.labellings.append(self._labels(refit(half, seed)))

    def disagreement(self, encoder: Encoder) -> float | None:
        """The most `unrelatedness` between an answer and a trial, or None without trials."""
        return max(
            (unrelatedness(self._labels(encoder), one) for one in self.labellings), default=None
        )

    def held_out(self, encoder: Encoder) -> Verdict | None:
        """The trial's score, unless it found this very answer, which then owes no fold."""
        if (
            self.verdict is None
            or misclassification(self._labels(encoder), self.labellings[0]) == 0
        ):
            return None
        return self.verdict

    def _labels(self, encoder: Encoder) -> np.ndarray:
        observations = self.log.observations
        rows = np.random.default_rng(0).integers(batches.length(observations), size=PROBED)
        return encoder.predict(batches.take(observations, rows))


def unrelatedness(first: np.ndarray, second: np.ndarray) -> float:
    """0 if one labelling merges states of the other, and 1 if neither tells anything of the other.

    It is the share of a blind guess's errors that remain when one labelling is used to guess the
    other, in the better direction. An answer from less data may well be coarser.
    """
    overlap = tally((first.max() + 1, second.max() + 1), first, second)
    return float(
        min(
            (len(first) - table.max(axis=1).sum()) / max(len(first) - table.sum(axis=0).max(), 1)
            for table in (overlap, overlap.T)
        )
    )
