"""The result of decoding: a map from observations to states, and a model of those states."""

from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from decoders.abstraction.archive import write_tree
from decoders.abstraction.labels import write_labels, write_steps
from decoders.data import streaming
from decoders.data.action_bins import binned, nearest_bin
from decoders.data.batches import Batch, as_batch
from decoders.data.copies import fingerprints
from decoders.data.episodes import Episodes
from decoders.data.vocabulary import Vocabulary
from decoders.encoders.base import Encoder
from decoders.encoders.table import ContextTable
from decoders.model.latent_model import LatentModel
from decoders.model.timescales import timescales
from decoders.sources import stream
from decoders.support.files import PathLike
from decoders.support.limits import MAX_BELIEFS, require_at_most
from decoders.verdict.result import Verdict

if TYPE_CHECKING:
    from decoders.abstraction.tracker import Tracker


@dataclass(frozen=True, eq=False, repr=False)
class Abstraction:
    """Decoded states and their estimated dynamics.

    Attributes:
        encoder: Maps observations to states. Use it through `predict`.
        actions: The action behind each index of `transition`.
        latent_model: How the states move, pay and end. Its arrays are attributes here too.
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
        distrusted_fingerprints: Hashes of the distrusted episodes, by which `distrusts` knows them.
    """

    encoder: Encoder
    actions: Batch
    latent_model: LatentModel
    method: str
    expected_error: float | None = None
    verdict: Verdict | None = None
    state_evidence: dict[int, float] = field(default_factory=dict)
    episode_reliability: np.ndarray | None = None
    action_bins: int | None = None
    distrusted_fingerprints: np.ndarray | None = None

    @property
    def transition(self) -> np.ndarray:
        """p(s' | s, a) as (S, A, S)."""
        return self.latent_model.transition

    @property
    def reward(self) -> np.ndarray:
        """The mean reward as (S, A)."""
        return self.latent_model.reward

    @property
    def termination(self) -> np.ndarray:
        """The probability that a step ends the episode, as (S, A)."""
        return self.latent_model.termination

    @property
    def start(self) -> np.ndarray:
        """The distribution of an episode's first state."""
        return self.latent_model.start

    @property
    def terminal(self) -> np.ndarray:
        """Whether each state consists of observations that end the episode."""
        return self.latent_model.terminal

    @property
    def pair_counts(self) -> np.ndarray:
        """How many steps the estimates of each state and action rest on."""
        return self.latent_model.pair_counts

    @cached_property
    def timescales(self) -> np.ndarray:
        """How many steps each slow process lasts under the logged policy, slowest first."""
        return timescales(self.latent_model)

    @property
    def n_states(self) -> int:
        """S."""
        return self.transition.shape[0]

    @property
    def n_actions(self) -> int:
        """A."""
        return self.transition.shape[1]

    @property
    def history(self) -> int:
        """How many observations `predict` takes at once. With several, it takes windows."""
        return self.encoder.window

    @property
    def has_memory(self) -> bool:
        """Whether a state depends on more than the latest observation."""
        return self.encoder.memoryless is not self.encoder

    def prepare(self, source: Any, **options: Any) -> Episodes:
        """Episodes as the abstraction sees them: actions in its bins, observations in windows.

        The `source` and the `options` are those of `decoders.read`.
        """
        episodes, action = self._read(source, options)
        return replace(episodes, observations=self.encoder.inputs(episodes, action))

    def filter(self, source: Any, **options: Any) -> np.ndarray:
        """The probability of each state, given each observation and its episode so far.

        Args:
            source, options: As for `decoders.stream`. Actions and rewards are evidence too.

        Returns:
            (N, S), with a row for each of `decoders.read(source).observations`.
        """
        return self._inferred(*self._read(source, options), smooth=False)

    def smooth(self, source: Any, **options: Any) -> np.ndarray:
        """As `filter` of the `source` and its `options`, but given each episode's future too."""
        return self._inferred(*self._read(source, options), smooth=True)

    def tracker(self) -> "Tracker":
        """An object that filters one running episode, with `reset` and `step`."""
        from decoders.abstraction.tracker import Tracker  # which loads Numba

        return Tracker(self.encoder, self.latent_model, self.action_indices)

    def _read(self, source: Any, options: dict[str, Any]) -> tuple[Episodes, np.ndarray]:
        episodes = stream(source, **options)
        if self.action_bins is not None:
            episodes = binned(episodes, self.actions)
        if episodes.actions is None or self.n_actions == 1:
            return episodes, np.zeros(episodes.n_steps, np.int16)
        return episodes, self.action_indices(episodes.actions)

    def _inferred(self, episodes: Episodes, action: np.ndarray, *, smooth: bool) -> np.ndarray:
        from decoders.model.inference import infer  # which loads Numba

        if episodes.actions is None and self.n_actions > 1:
            raise ValueError("these states move by actions, and the source has none")
        require_at_most(
            episodes.n_positions * self.n_states, MAX_BELIEFS, "probabilities of states"
        )
        inputs, model = self.encoder.inputs(episodes, action), self.latent_model
        if self.history > 1:
            return self.encoder.beliefs(inputs)
        evidence = self.encoder.evidence(inputs, model.occupancy)
        beliefs = infer(model, evidence, episodes, action, smooth=smooth).beliefs
        return beliefs if episodes.unlogged is None else beliefs[episodes.is_logged]

    def action_indices(self, actions: Any) -> np.ndarray:
        """Where each action of a batch, or its bin, is in `actions`; -1 for an unknown one."""
        if self.action_bins is not None:
            return nearest_bin(np.asarray(actions), self.actions)
        return self._action_numbers.lookup(actions)

    def predict(self, observations: Any) -> np.ndarray:
        """The most probable state of each of a batch of `observations`, as (N,)."""
        return self.encoder.predict(observations)

    def predict_proba(self, observations: Any) -> np.ndarray:
        """The (N, S) probabilities of the states for N `observations`. Unseen ids get the prior."""
        return streaming.mapped(self.encoder.predict_proba, as_batch(observations), self.n_states)

    def unseen(self, observations: Any) -> np.ndarray:
        """Which of a batch of `observations` the abstraction knows nothing about, as (N,)."""
        return streaming.mapped(self.encoder.unseen, as_batch(observations))

    @property
    def has_contexts(self) -> bool:
        """Whether observations repeat, so that there are `contexts`, `visits` and an `emission`."""
        return isinstance(self.encoder, ContextTable)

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

    def distrusts(self, episodes: Episodes) -> np.ndarray:
        """A flag for each run of some `episodes` that was distrusted, wherever it now lies."""
        if (hashes := self.distrusted_fingerprints) is None:  # formats 1 and 2 hold positions alone
            return np.isin(np.arange(episodes.n_episodes), self.distrusted_episodes)
        episodes = episodes if self.action_bins is None else binned(episodes, self.actions)
        forms = episodes, replace(episodes, rewards=None)
        return np.any([np.isin(fingerprints(form), hashes) for form in forms], axis=0)

    def save(self, path: PathLike) -> None:
        """Write one file at `path`, which `decoders.load` reads."""
        tree = {field.name: getattr(self, field.name) for field in fields(self)}
        model = tree.pop("latent_model")
        tree |= {field.name: getattr(model, field.name) for field in fields(model)}
        tree["classifier"] = self.encoder.kind, tree.pop("encoder").to_tree()
        tree["verdict"] = self.verdict and asdict(self.verdict)
        write_tree(tree, path)

    def write_labels(self, path: PathLike, observations: Any = None) -> None:
        """Write `observation,state,confidence` at `path`, for `observations` or `contexts`."""
        write_labels(self.encoder, path, self.contexts if observations is None else observations)

    def write_steps(self, path: PathLike, source: Any, **options: Any) -> None:
        """Write `episode,step,state,confidence` as CSV at `path`, for each smoothed observation.

        The `source` and the `options` are those of `decoders.read`.
        """
        write_steps(path, stream(source, **options), self.smooth, self.n_states)

    @cached_property
    def _action_numbers(self) -> Vocabulary:
        return Vocabulary(self.actions)

    @property
    def _table(self) -> ContextTable:
        if not isinstance(self.encoder, ContextTable):
            raise ValueError("these observations never repeat, so there is no list of contexts")
        return self.encoder

    def __repr__(self) -> str:
        parts = [f"n_states={self.n_states}", f"n_actions={self.n_actions}"]
        if isinstance(self.encoder, ContextTable):
            parts.append(f"n_contexts={len(self.visits)}")
        parts.append(f"method={self.method!r}")
        if self.expected_error is not None:
            parts.append(f"expected_error={self.expected_error:.3f}")
        if self.verdict is not None:
            parts.append(f"verdict={self.verdict.outcome!r}")
        return f"Abstraction({', '.join(parts)})"

    def _repr_html_(self) -> str:
        """What a notebook shows: the sizes, the verdict with its findings, and the timescales."""
        lines = [self.verdict, *self.verdict.findings] if self.verdict else ["There is no verdict."]
        if slowest := ", ".join(f"{steps:,.1f}" for steps in self.timescales[:3]):
            lines.append(f"The slowest timescales, in steps: {slowest}.")
        items = "".join(f"<li>{escape(str(line))}</li>" for line in lines)
        # The classes keep MathJax from reading dollar signs as formulas.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<code>{escape(repr(self))}</code><ul>{items}</ul></div>"
        )
