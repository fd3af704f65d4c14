"""Counting takes slow distractors for states, so its answer too must face the objective."""

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.data import batches
from decoders.data.episodes import Episodes
from decoders.methods.rich.behaviour import Behaviour
from decoders.methods.rich.chains import Chains
from decoders.methods.rich.objective import Score, choose

MOST_NUMBERS = 20_000_000  # steps × states, or steps × the numbers in an observation


def is_better_for_control(
    classified: Abstraction, counted: Abstraction, episodes: Episodes, rng: np.random.Generator
) -> bool:
    """Whether the classifier's states tell more of control, or as much and are far fewer."""
    actions, action = episodes.encode_actions()
    width = sum(part[:1].size for part in batches.leaves(episodes.observations))
    most_steps = MOST_NUMBERS // max(counted.n_states, width)
    runs = Chains.of(episodes, action, len(actions)).split(most_steps, rng)
    observations = batches.take(episodes.observations, np.concatenate([part.rows for part in runs]))
    few, many = classified.predict(observations), counted.predict(observations)
    behaviour = Behaviour.estimate(np.eye(counted.n_states, dtype=np.float32)[many], *runs)
    scores = [Score.of(labels, *runs, behaviour) for labels in (many, few)]
    return choose(scores, by_control=True) == 1
