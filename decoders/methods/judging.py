"""Give a bare state map what the default decoders bring themselves: a model and held-out scores."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from decoders.abstraction.diagnostics.holdout import judge
from decoders.abstraction.diagnostics.steps import Contexts, Steps
from decoders.abstraction.fitted_maps import abstraction_of_map
from decoders.abstraction.result import Abstraction
from decoders.abstraction.scoring import misclassification
from decoders.abstraction.state_maps import Classifier, UserMap
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.counts import Counts
from decoders.data.episodes import Episodes
from decoders.data.holding_out import hold_out
from decoders.methods.routing import counts_if_repeating
from decoders.support.limits import check_n_states

PROBED = 2_000  # observations on which two fits are compared


class Judge:
    """Models and scores the state maps of one log."""

    def __init__(
        self,
        data: Episodes | Counts,
        name: str,
        n_states: int | None = None,
        *,
        of_windows: bool = False,
    ) -> None:
        self.data, self.name, self.n_states = data, name, n_states
        # Windows overlap, so a table of them would predict the next one for no good reason.
        self.counts = counts = None if of_windows else counts_if_repeating(data)
        self.contexts = None if counts is None else Contexts(counts.contexts, counts.visits)

    def modelled(self, state_map: Any) -> Abstraction:
        found = abstraction_of_map(
            self.counts or self.data,
            classifier_of(state_map, self.counts or self.data, self.n_states),
            self.name,
        )
        claim = state_map.expected_error if isinstance(state_map, Abstraction) else None
        return replace(found, expected_error=claim)

    def of_fitted(self, state_map: Any) -> Abstraction:
        found = self.modelled(state_map)
        verdict = judge(None, Steps.of(self.data, found.classifier, self.contexts), self.contexts)
        return replace(found, verdict=replace(verdict, may_have_seen=True))

    def of_method(self, fit: Callable[[Any], Any], seed: int) -> tuple[Abstraction, float | None]:
        """The fit of all the data, judged by a fit of part of it, and how far the two disagree."""
        training, held_out = hold_out(self.data, np.random.default_rng(seed))
        observations = _observations(training)
        probe = batches.take(
            observations, slice(None, None, -(-batches.length(observations) // PROBED))
        )
        parts = None
        # This comes first, since a method may refit and return the same object each time. If part
        # of the data is too little for it, or it is at fault, the real fit will tell.
        with suppress(ValueError):
            trial = classifier_of(fit(training), self.counts or self.data, self.n_states)
            states = trial.predict(probe)
            parts = [Steps.of(part, trial, self.contexts) for part in (training, held_out)]
        if parts is None or not len(parts[0]):
            return self.of_fitted(fit(self.data)), None
        found = self.modelled(fit(self.data))
        verdict = judge(parts[0], parts[1], self.contexts)
        return replace(found, verdict=verdict), misclassification(states, found.predict(probe))


def classifier_of(state_map: Any, data: Episodes | Counts, n_states: int | None) -> Classifier:
    """Whatever a method returned for that many states, as a classifier."""
    if isinstance(state_map, Abstraction):
        state_map = state_map.classifier
    if not isinstance(state_map, Classifier):
        state_map = UserMap(state_map, None, _observations(data), n_states or 1)
    check_n_states(state_map.n_states)
    return state_map


def _observations(data: Episodes | Counts) -> Batch:
    return data.contexts.values if isinstance(data, Counts) else data.observations
