"""`decode` as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self
from warnings import warn

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from decoders.abstraction.result import Abstraction
from decoders.data import batches
from decoders.data.action_bins import binned
from decoders.data.batches import Batch
from decoders.data.episodes import Episodes
from decoders.data.log import Log, are_measurements
from decoders.data.vectors import filled
from decoders.decoding import decode
from decoders.methods.table import Method
from decoders.sources import samples
from decoders.support.threads import one_thread
from decoders.verdict.result import Verdict
from decoders.verdict.score import LEAST_GAIN, score
from decoders.verdict.steps import MOST_STEPS, MOST_VECTORS, Memory, Steps

# With metadata routing these reach `fit` and `score` unasked, since neither is right without them.
ROUTED = dict.fromkeys(["actions", "rewards", "lengths", "episodes"], True)


class Decoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Find the hidden states behind rows in time order. The settings are those of `decode`.

    Cross-validation must keep the rows in order, as the default folds and `GroupKFold` do. It hands
    actions and episodes to `score` if they are columns of `X`, or with metadata routing.

    Attributes:
        abstraction_: The `Abstraction`, with its model and verdict. `predict` takes each row alone,
            so ask its `filter` or `smooth` for states with memory.
    """

    __metadata_request__fit: ClassVar = ROUTED
    # `Pipeline.score` names sample_weight even where there is none. A real one is refused.
    __metadata_request__score: ClassVar = ROUTED | {"sample_weight": None}

    def __init__(
        self,
        n_states: int | None = None,
        *,
        method: str | Method = "auto",
        seed: int = 0,
        memory: bool = False,
        history: int = 1,
        action_bins: int | None = None,
        verdict: bool = True,
        robust: bool = True,
        effort: float | None = None,
        encoder: Callable[[Any], Any] | None = None,
        network: Any = None,
        device: str | None = None,
        kmedians: str = "numpy",
    ) -> None:
        self.n_states, self.method, self.seed = n_states, method, seed
        self.memory, self.history, self.action_bins = memory, history, action_bins
        self.verdict, self.robust, self.effort = verdict, robust, effort
        self.encoder, self.network, self.device, self.kmedians = encoder, network, device, kmedians

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        actions: Any = None,
        rewards: Any = None,
        lengths: Any = None,
        episodes: Any = None,
    ) -> Self:
        """Decode the states.

        Args:
            X: One observation a row, in time order: ids (flat or as a column), vectors or images.
                A data frame with columns such as `episode`, `action` or `reward` is read as a
                table. Without an `observation` column, its other columns are the observation.
            y: Ignored.
            actions, rewards: What leads from each row to the next. For an episode's last row they
                may be NaN, or be left out.
            lengths: The number of rows of each episode. By default all rows are one episode.
            episodes: Or the id of each row's episode, which cross-validation can cut with `X`.
        """
        log = self._read(X, y, actions, rewards, lengths, episodes, reset=True)
        self.abstraction_ = found = decode(log, **self.get_params(deep=False))
        self._n_features_out, self._had_episodes = found.n_states, episodes is not None
        is_blind = found.verdict and found.verdict.outcome in ("no structure", "too little data")
        if is_blind and self.n_states != 1:  # shuffled rows of an array leave no other trace
            warn(f"{found.verdict} The rows must be in time order, and not shuffled.", stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: Any = None, **steps: Any) -> np.ndarray:
        """`fit` with these `steps` as its keywords, and then `predict`."""
        return self.fit(X, y, **steps).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable state of each row of `X`, as (N,)."""
        batch = self._observations(X)
        return self.abstraction_.predict(batch)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The (N, S) probabilities of the states for the rows of `X`."""
        batch = self._observations(X)
        return self.abstraction_.predict_proba(batch)

    def transform(self, X: Any) -> np.ndarray:
        """The probabilities of the states, as features."""
        return self.predict_proba(X)

    def score(
        self,
        X: Any,
        y: Any = None,
        *,
        actions: Any = None,
        rewards: Any = None,
        lengths: Any = None,
        episodes: Any = None,
    ) -> float:
        """The verdict's held-out gain over one state on these rows, in nats a transition.

        The arguments are those of `fit`. Rows that lack the `actions` or `episodes` that `fit` had
        cannot be scored. The result is then the gain on the steps that `fit` held out, with a
        warning: a search would take an error for a tie, and return its first candidate.
        """
        check_is_fitted(self)
        found = self.abstraction_
        expected = None if found.verdict is None else _gain(found.verdict)
        data = self._read(X, y, actions, rewards, lengths, episodes, reset=False)
        lacks_actions = found.n_actions > 1 and data.actions is None
        is_uncut = lengths is None and episodes is None and data.n_episodes == 1
        if lacks_actions or (self._had_episodes and is_uncut):
            complaint = (
                f"score was not given the {'actions' if lacks_actions else 'episodes'} that fit "
                "had. To pass them through a search or a pipeline, make them columns of a data "
                "frame X, or call sklearn.set_config(enable_metadata_routing=True)."
            )
            if expected is None:
                raise ValueError(complaint)
            warn(f"{complaint} This is the gain on the steps that fit held out.", stacklevel=2)
            return expected
        gain = _gain(_scored(found, data))
        if expected is not None and expected > max(2 * gain, LEAST_GAIN):
            warn(
                "these rows gain under half as much as those that fit held out: they are too few, "
                "of another kind, or not consecutive, as in shuffled folds",
                stacklevel=2,
            )
        return gain

    def _read(self, X: Any, y: Any, *steps: Any, reset: bool) -> Episodes:
        batch = self._observations(X, reset=reset)
        if y is not None and np.asarray(y).shape[:1] != (batches.length(batch),):
            raise ValueError("y is ignored: give actions=, rewards= and lengths= by name")
        episodes = samples.episodes_of(X, *steps)
        return replace(episodes, observations=self._shaped(episodes.observations))

    def _observations(self, X: Any, *, reset: bool = False) -> Batch:
        """The observations of the rows, which must have the columns that `fit` had."""
        if not reset:
            check_is_fitted(self)
        batch = samples.observations_of(X)
        if reset:  # ids are flat everywhere else, while a measurement keeps its shape
            is_column = isinstance(batch, np.ndarray) and batch.shape[1:] == (1,)
            self._keeps_column = is_column and are_measurements(batch[:, 0])
        if samples.is_frame(frame := samples.observed(X)):
            validate_data(self, frame, reset=reset, skip_check_array=True)
        elif isinstance(batch, np.ndarray):
            features = batch[:, None] if batch.ndim == 1 else batch
            validate_data(self, features, reset=reset, skip_check_array=True)
        return self._shaped(batch)

    def _shaped(self, batch: Batch) -> Batch:
        """Single values as a column or flat, as `abstraction_` takes them."""
        if not isinstance(batch, np.ndarray) or batch.shape[1:] not in [(), (1,)]:
            return batch
        return batch.reshape(-1, 1) if self._keeps_column else batch.ravel()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "abstraction_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.three_d_array = inputs.string = inputs.allow_nan = True
        return tags


def _scored(found: Abstraction, episodes: Episodes) -> Verdict:
    """The held-out score of an abstraction on new episodes, all folds of which can be scored."""
    episodes = binned(episodes, found.actions) if found.action_bins else episodes
    log, encoder, memory = Log(filled(episodes)).independent, found.encoder.memoryless, None
    if found.has_memory:
        log = log.sample(MOST_STEPS)
        memory = Memory(found.n_states, replace(found, action_bins=None).filter)
    with one_thread():  # on the largest sample, so that all candidates meet the same steps
        return score(log, encoder, Steps.of(log, encoder, memory, MOST_VECTORS), with_table=False)


def _gain(verdict: Verdict) -> float:
    return verdict.abstraction - verdict.one_state
