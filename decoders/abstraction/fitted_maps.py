"""The abstraction of any state map: its latent model, from the data alone."""

from dataclasses import replace

import numpy as np

from decoders.abstraction.context_table import ContextTable, GeneralisingTable
from decoders.abstraction.estimation import abstraction_of_counts
from decoders.abstraction.result import Abstraction
from decoders.abstraction.state_maps import Classifier
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.vocabulary import Vocabulary
from decoders.support.limits import MAX_BELIEFS, MAX_MODEL_SIZE, require_at_most


def abstraction_of_map(data: Episodes | Counts, classifier: Classifier, method: str) -> Abstraction:
    """Counts give an abstraction with contexts, and episodes one without."""
    if isinstance(data, Counts):
        _check_size(data.n_contexts, data.n_actions, classifier.n_states)
        posterior = classifier.predict_proba(data.contexts.values).astype(np.float32)
        found = abstraction_of_counts(data, posterior, method=method)
        if not isinstance(classifier, ContextTable):
            table = ContextTable.of(data, posterior)
            parts = table.contexts, table.posterior, table.visits, table.prior
            classifier = GeneralisingTable(*parts, classifier)
    else:
        states = classifier.predict(data.observations)
        actions, action = data.encode_actions()
        _check_size(1, len(actions), classifier.n_states)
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


def _check_size(n_contexts: int, n_actions: int, n_states: int) -> None:
    require_at_most(n_contexts * n_states, MAX_BELIEFS, "pairs of an observation and a state")
    require_at_most(n_states**2 * n_actions, MAX_MODEL_SIZE, "transition probabilities")
