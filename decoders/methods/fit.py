"""What a method finds, and the abstraction that it makes with a log."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from decoders.abstraction.result import Abstraction
from decoders.data.copies import fingerprints
from decoders.data.log import Log
from decoders.encoders.base import Encoder
from decoders.encoders.clones import Clones, WindowFilter
from decoders.encoders.labelling import Labels
from decoders.encoders.table import ContextTable, GeneralisingTable
from decoders.encoders.user_map import UserMap
from decoders.model.endings import has_unlabelled_ends, with_termination
from decoders.model.latent_model import LatentModel
from decoders.model.tallies import Tallies
from decoders.support.limits import MAX_BELIEFS, MAX_MODEL_SIZE, check_n_states, require_at_most
from decoders.verdict.result import Finding

REWARDED_STEPS = 200_000  # from which the distribution of a table's rewards is estimated
SMOOTHED_BELIEFS = 100_000_000  # steps × states, from which a model with memory is estimated

# An answer that expects fewer errors than this leaves nothing for another to gain.
NEGLIGIBLE_ERROR = 0.01


@dataclass(frozen=True, eq=False)
class Fit:
    """An encoder, and what else its method knows. The other attributes are as in `Abstraction`.

    Attributes:
        flows: The (S, A, S) expected counts, if the encoder is a posterior that rests on the log.
        method: The route that was taken, by a method that has several.
        model: For states with memory, the model that tells them apart.
        findings: What the method knows to be amiss, for the verdict.
        labels: What the encoder says of a large log, if that is known already.
    """

    encoder: Encoder
    expected_error: float | None = None
    state_evidence: dict[int, float] = field(default_factory=dict)
    episode_reliability: np.ndarray | None = None
    flows: np.ndarray | None = None
    method: str | None = None
    model: LatentModel | None = None
    findings: tuple[Finding, ...] = ()
    labels: Labels | None = None

    @classmethod
    def of(cls, found: Any, log: Log, n_states: int | None = None) -> "Fit":
        """Whatever a method returned for that many states: a fit, an abstraction or a state map."""
        if isinstance(found, Fit):
            return found
        if isinstance(found, Abstraction):
            return cls._of_abstraction(found, log)
        if not isinstance(found, Encoder):
            found = UserMap(found, None, log.observations, n_states or 1)
        check_n_states(found.n_states)
        if log.repeats and not isinstance(found, ContextTable) and found.memoryless is found:
            require_at_most(
                log.counts.n_contexts * found.n_states,
                MAX_BELIEFS,
                "pairs of an observation and a state",
            )
            table = ContextTable.of(
                log.counts, found.predict_proba(log.counts.contexts.values).astype(np.float32)
            )
            found = GeneralisingTable(
                table.contexts, table.posterior, table.visits, table.prior, found
            )
        return cls(found)

    @classmethod
    def _of_abstraction(cls, found: Abstraction, log: Log) -> "Fit":
        reliability = flows = None
        if log.episodes is not None and len(found.distrusted_episodes):
            reliability = 1.0 - found.distrusts(log.episodes)
        has_posterior = found.has_contexts and found.expected_error is not None
        if has_posterior and log.repeats and np.array_equal(found.visits, log.counts.visits):
            flows = found.pair_counts[..., None] * found.transition
        is_cloned = isinstance(found.encoder, Clones | WindowFilter)
        model = found.latent_model if is_cloned else None
        return cls(found.encoder, found.expected_error, {}, reliability, flows, model=model)

    def with_copies(self, log: Log) -> "Fit":
        """The fit of a log's originals, as one of the whole log. Copies share their trust."""
        if log.without_copies is log:
            return self
        encoder, reliability = self.encoder, self.episode_reliability
        if isinstance(encoder, ContextTable) and len(encoder.visits) == log.counts.n_contexts:
            encoder = replace(encoder, visits=log.counts.visits)
        if reliability is not None:
            reliability = reliability[(np.cumsum(log.is_original) - 1)[log.originals]]
        return replace(self, encoder=encoder, episode_reliability=reliability)

    def trusted(self, log: Log) -> Log:
        """The log without its distrusted episodes, unless that leaves no step."""
        if self.episode_reliability is None or log.episodes is None:
            return log
        keep = self.episode_reliability >= 0.5
        return log.only(keep) if log.episodes.lengths @ keep else log

    def abstraction(self, log: Log, method: str) -> Abstraction:
        """The fit, with the latent model of the log's trusted episodes and no verdict yet."""
        size = self.encoder.n_states**2 * len(log.actions)
        require_at_most(size, MAX_MODEL_SIZE, "transition probabilities")
        hashes = None
        if (trusted := self.trusted(log)) is not log:
            assert log.episodes is not None and self.episode_reliability is not None
            hashes = fingerprints(log.episodes.select(self.episode_reliability < 0.5))
        return Abstraction(
            self.encoder,
            log.actions.values,
            self._model(trusted),
            self.method or method,
            self.expected_error,
            state_evidence=self.state_evidence,
            episode_reliability=self.episode_reliability,
            distrusted_fingerprints=hashes,
        )

    def _model(self, log: Log) -> LatentModel:
        from decoders.model.inference import (
            SURE,
            fitted,
            infer,
            refitted,
            with_reward_chances,
        )  # Numba

        encoder, guesses = self.encoder, log.episodes and has_unlabelled_ends(log.episodes)
        if self.model is not None:
            encoder = encoder.base if isinstance(encoder, WindowFilter) else encoder
            log = log.sample(SMOOTHED_BELIEFS // encoder.n_states)
            assert log.episodes is not None
            evidence = encoder.evidence(log.observations, self.model.occupancy)
            model = refitted(self.model, evidence, log.episodes, log.action, 1)
            if not guesses:
                return model
            beliefs = infer(model, evidence, log.episodes, log.action, smooth=False).beliefs
            return with_termination(model, log, beliefs.argmax(axis=1)[log.episodes.is_logged])
        # A table's doubt about a context is settled once for all its visits, unless it only
        # stands for a map whose states overlap.
        is_counted = isinstance(encoder, ContextTable) and (
            self.expected_error is not None or encoder.posterior.max(axis=1).min() > 1 - SURE
        )
        if log.episodes is not None and not (is_counted and log.can_be_listed):
            observations = encoder.inputs(log.episodes, log.action)
            states, beliefs, _ = self.labels or Labels.of(encoder, observations, screens=False)
            model = fitted(beliefs, states, log.episodes, log.action, len(log.actions))
            return with_termination(model, log, states) if guesses else model
        counts = log.counts
        is_own = isinstance(encoder, ContextTable) and encoder.contexts is counts.contexts
        posterior = encoder.posterior if is_own else encoder.beliefs(counts.contexts.values)  # type: ignore[attr-defined]
        flows = None
        if self.flows is not None and np.array_equal(encoder.visits, counts.visits):  # type: ignore[attr-defined]
            flows = self.flows * (counts.n_moves / max(self.flows.sum(), 1e-9))  # as for copies
        model = LatentModel.of(Tallies.of_counts(counts, posterior, flows))
        if guesses:
            model = with_termination(model, log, posterior.argmax(axis=1)[log.codes])
        if log.episodes is None or log.episodes.rewards is None:
            return model
        sample = log.sample(REWARDED_STEPS)
        assert sample.episodes is not None
        return with_reward_chances(
            model, sample.episodes, encoder.predict(sample.observations), sample.action
        )
