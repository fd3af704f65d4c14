"""The latent model and the held-out score of any state map, from the data alone."""

from dataclasses import replace

import numpy as np

from decoders.abstraction.context_table import ContextTable, GeneralisingTable
from decoders.abstraction.estimation import abstraction_of_counts
from decoders.abstraction.result import Abstraction
from decoders.abstraction.state_maps import Classifier
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.vocabulary import Vocabulary


def abstraction_of_map(data: Episodes | Counts, classifier: Classifier, method: str) -> Abstraction:
    """Counts give an abstraction with contexts, and episodes one without."""
    if isinstance(data, Counts):
        posterior = classifier.predict_proba(data.contexts.values).astype(np.float32)
        found = abstraction_of_counts(data, posterior, method=method)
        if not isinstance(classifier, ContextTable):
            table = ContextTable.of(data, posterior)
            parts = table.contexts, table.posterior, table.visits, table.prior
            classifier = GeneralisingTable(*parts, classifier)
    else:
        states = classifier.predict(data.observations)
        actions, action = data.encode_actions()
        source, target = data.before_and_after(states)
        steps = (
            source,
            action,
            target,
            states[data.first_rows],
            data.rewards,
            data.step_ends_episode,
        )
        counts = Counts.from_steps(Vocabulary(np.arange(classifier.n_states)), actions, *steps)
        found = abstraction_of_counts(counts, np.eye(classifier.n_states), method=method)
    return replace(found, classifier=classifier)
