"""Counting takes slow distractors for states, so its answer too must face the objective."""

import numpy as np

from decoders.data import batches
from decoders.data.episodes import UNKNOWN
from decoders.data.log import Log
from decoders.encoders.base import Encoder
from decoders.methods.vectors.behaviour import Behaviour
from decoders.methods.vectors.chains import Chains
from decoders.methods.vectors.objective import Score, best_of

MOST_STEPS, MOST_NUMBERS = 50_000, 10_000_000  # the second is steps × states


def is_better_for_control(
    classified: Encoder, counted: Encoder, log: Log, rng: np.random.Generator
) -> bool:
    """Whether the classifier's states tell more of control, or as much and are far fewer."""
    runs = Chains.split(log, min(MOST_STEPS, MOST_NUMBERS // counted.n_states), rng)
    rows = np.concatenate([part.rows for part in runs])
    codes, first, context = np.unique(log.codes[rows], return_index=True, return_inverse=True)
    contexts = batches.take(log.counts.contexts.values, codes)
    # Counting has seen the held-out runs, so contexts that only they hold count for neither.
    few, many = (
        np.where(first < len(runs[0]), each.predict(contexts), UNKNOWN)[context]
        for each in (classified, counted)
    )
    behaviour = Behaviour.estimate(np.eye(counted.n_states, dtype=np.float32)[many], *runs)
    scores = [Score.of(labels, *runs, behaviour) for labels in (many, few)]
    return best_of([score._replace(prediction=score.control) for score in scores]) == 1
