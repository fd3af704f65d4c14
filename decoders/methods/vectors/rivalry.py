"""Counting takes slow distractors for states, so its answer too must face the objective."""

import numpy as np

from decoders.data import batches
from decoders.data.log import Log
from decoders.encoders.base import Encoder
from decoders.methods.vectors.behaviour import Behaviour
from decoders.methods.vectors.chains import Chains
from decoders.methods.vectors.objective import Score, best_of

MOST_NUMBERS = 20_000_000  # steps × states, or steps × the numbers in an observation


def is_better_for_control(
    classified: Encoder, counted: Encoder, log: Log, rng: np.random.Generator
) -> bool:
    """Whether the classifier's states tell more of control, or as much and are far fewer."""
    width = sum(part[:1].size for part in batches.leaves(log.observations))
    most_steps = MOST_NUMBERS // max(counted.n_states, width)
    runs = Chains.split(log, most_steps, rng)
    observations = batches.take(log.observations, np.concatenate([part.rows for part in runs]))
    few, many = classified.predict(observations), counted.predict(observations)
    behaviour = Behaviour.estimate(np.eye(counted.n_states, dtype=np.float32)[many], *runs)
    scores = [Score.of(labels, *runs, behaviour) for labels in (many, few)]
    return best_of([score._replace(prediction=score.control) for score in scores]) == 1
