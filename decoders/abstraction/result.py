"""The result of decoding: a map from observations to states, and a model of those states."""

from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from decoders.abstraction.archive import write_tree
from decoders.abstraction.context_table import ContextTable
from decoders.abstraction.history_tree import HistoryTree
from decoders.abstraction.labels import write_labels
from decoders.abstraction.state_maps import Classifier
from decoders.abstraction.verdict import Verdict
from decoders.data.action_bins import binned, nearest_bin
from decoders.data.batches import Batch
from decoders.data.episodes import Episodes
from decoders.data.vocabulary import Vocabulary
from decoders.data.windows import windowed
from decoders.support.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Abstraction:
    """Decoded states and their estimated dynamics.

    Attributes:
        classifier: Maps observations to states. Use it through `predict`.
        actions: The action behind each index of `transition`.
        transition: p(s' | s, a) as (S, A, S). A pair never tried gets the overall distribution
            of next states, and a terminal state leads to itself.
        reward: The mean reward as (S, A); zero without rewards.
        termination: The probability that a step ends the episode, as (S, A).
        start: The distribution of an episode's first state.
        terminal: Whether each state consists of observations that end the episode.
        pair_counts: How many steps the estimates of each state and action rest on.
        method: The name of the method that found the states.
        expected_error: The expected fraction of misclassified observations, if the data is a
            block MDP with this many states. None for methods that cannot say.
        verdict: Whether the states predict held-out data. None for methods that cannot say.
        state_evidence: For numbers of states that were tried, the log-evidence in nats against
            one state. The best supported number has the highest.
        episode_reliability: For each episode, the probability that it is not corrupted. None
            where episodes were not judged.
        action_bins: Into how many bins each coordinate of continuous actions was cut, if it was.
            `actions` are then the centres of the bins.
    """

    classifier: Classifier
    actions: Batch
    transition: np.ndarray
    reward: np.ndarray
    termination: np.ndarray
    start: np.ndarray
    terminal: np.ndarray
    pair_counts: np.ndarray
    method: str
    expected_error: float | None = None
    verdict: Verdict | None = None
    state_evidence: dict[int, float] = field(default_factory=dict)
    episode_reliability: np.ndarray | None = None
    action_bins: int | None = None

    @property
    def n_states(self) -> int:
        return self.transition.shape[0]

    @property
    def n_actions(self) -> int:
        return self.transition.shape[1]

    @property
    def history(self) -> int:
        """How many observations a state depends on. With several, `predict` takes windows."""
        return self.classifier.length if isinstance(self.classifier, HistoryTree) else 1

    def prepare(self, episodes: Episodes) -> Episodes:
        """Episodes as the abstraction sees them: actions in its bins, observations in windows."""
        if self.action_bins is not None:
            episodes = binned(episodes, self.actions)
        if self.history == 1:
            return episodes
        action = np.zeros(episodes.n_steps, int)
        if episodes.actions is not None:
            action = self.action_indices(episodes.actions)
        return windowed(episodes, action, self.history)

    def action_indices(self, actions: Any) -> np.ndarray:
        """Where each action of a batch, or its bin, is in `actions`; -1 for an unknown one."""
        if self.action_bins is not None:
            return nearest_bin(np.asarray(actions), self.actions)
        return self._action_numbers.lookup(actions)

    def predict(self, observations: Any) -> np.ndarray:
        """The most probable state of each observation in a batch, as (N,)."""
        return self.classifier.predict(observations)

    def predict_proba(self, observations: Any) -> np.ndarray:
        """The probability of each state, as (N, S). An unseen context gets the prior."""
        return self.classifier.predict_proba(observations)

    def unseen(self, observations: Any) -> np.ndarray:
        """Which observations of a batch the abstraction knows nothing about, as (N,)."""
        return self.classifier.unseen(observations)

    @property
    def has_contexts(self) -> bool:
        """Whether observations repeat, so that there are `contexts`, `visits` and an `emission`."""
        return isinstance(self.classifier, ContextTable)

    @property
    def contexts(self) -> Batch:
        """The distinct observations of the data, as a batch."""
        return self._table.contexts.values

    @property
    def visits(self) -> np.ndarray:
        """How often each of `contexts` was observed."""
        return self._table.visits

    @property
    def emission(self) -> np.ndarray:
        """q(x | s) as (S, n), with one column for each of `contexts`."""
        table = self._table
        labels = table.posterior.argmax(axis=1)
        emission = np.zeros((self.n_states, len(labels)))
        totals = np.bincount(labels, table.visits)
        emission[labels, np.arange(len(labels))] = table.visits / np.maximum(totals[labels], 1)
        return emission

    @property
    def distrusted_episodes(self) -> np.ndarray:
        """The positions in the source of the episodes unlike the rest: corrupted or unusual."""
        if self.episode_reliability is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(self.episode_reliability < 0.5)

    def save(self, path: PathLike) -> None:
        """Write one file, which `decoders.load` reads."""
        tree = {field.name: getattr(self, field.name) for field in fields(self)}
        tree["classifier"] = self.classifier.kind, self.classifier.to_tree()
        tree["verdict"] = self.verdict and asdict(self.verdict)
        write_tree(tree, path)

    def write_labels(self, path: PathLike, observations: Any = None) -> None:
        """Write `observation,state,confidence` as CSV, for a batch or else for `contexts`."""
        write_labels(self.classifier, path, self.contexts if observations is None else observations)

    @cached_property
    def _action_numbers(self) -> Vocabulary:
        return Vocabulary(self.actions)

    @property
    def _table(self) -> ContextTable:
        if not isinstance(self.classifier, ContextTable):
            raise ValueError("these observations never repeat, so there is no list of contexts")
        return self.classifier

    def __repr__(self) -> str:
        parts = [f"n_states={self.n_states}", f"n_actions={self.n_actions}"]
        if isinstance(self.classifier, ContextTable):
            parts.append(f"n_contexts={len(self.visits)}")
        parts.append(f"method={self.method!r}")
        if self.expected_error is not None:
            parts.append(f"expected_error={self.expected_error:.3f}")
        if self.verdict is not None:
            parts.append(f"verdict={self.verdict.outcome!r}")
        return f"Abstraction({', '.join(parts)})"
