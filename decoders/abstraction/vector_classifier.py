"""The classifier that generalises to new vectors and images."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from decoders.abstraction.radial import Bumps
from decoders.abstraction.scorer import Scorer, features_of, softmax
from decoders.abstraction.state_maps import Classifier
from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.vectors import Encoder, Layout, encode
from decoders.support.chunking import chunks
from decoders.support.whitening import Whitening


@dataclass(frozen=True, eq=False)
class VectorClassifier(Classifier):
    """Scores `(x - mean) @ basis`, where x is an observation as a vector, or its encoding.

    With an `encoder`, `layout` describes its output and `source_form` the observations.
    """

    kind: ClassVar[str] = "vectors"

    layout: Layout
    mean: np.ndarray
    basis: np.ndarray
    scorer: Scorer
    source_form: Batch | None = None
    encoder: Encoder | None = None

    @classmethod
    def of(cls, layout: Layout, whitening: Whitening, scorer: Scorer) -> "VectorClassifier":
        basis = whitening.basis
        if not scorer.bumps:  # two linear maps make one
            basis = basis @ scorer.weights
            scorer = scorer._replace(weights=np.eye(len(scorer.bias), dtype=np.float32))
        return cls(layout, whitening.mean, basis, scorer)

    @property
    def n_states(self) -> int:
        return len(self.scorer.bias)

    def predict_proba(self, observations: Any) -> np.ndarray:
        batch = self._conform(observations)
        proba = np.empty((batches.length(batch), self.n_states))
        for rows in chunks(len(proba), max(len(self.mean), len(self.scorer.weights))):
            white = (self._vectors(batches.take(batch, rows)) - self.mean) @ self.basis
            log_odds = self.scorer.log_odds(features_of(white, self.scorer.bumps))
            proba[rows] = softmax(log_odds, self.scorer.sharpness)
        return proba

    def unseen(self, observations: Any) -> np.ndarray:
        return np.zeros(batches.length(self._conform(observations)), bool)

    def _conform(self, observations: Any) -> Batch:
        batch = batches.as_batch(observations)
        layout = self.layout if self.source_form is None else Layout(self.source_form, ())
        return layout.conform(batch) if batches.length(batch) else batch

    def _vectors(self, batch: Batch) -> np.ndarray:
        if self.encoder is not None:
            batch = encode(self.encoder, batch)
            if batch.shape[1] != len(self.mean):
                raise ValueError(
                    f"the encoder returned {batch.shape[1]:,} features, but the one that this "
                    f"abstraction was learned with returned {len(self.mean):,}"
                )
        return self.layout.vectors(batch)

    def to_tree(self) -> dict[str, Any]:
        return {
            "form": self.layout.form,
            "categories": self.layout.categories,
            "source_form": self.source_form,
            "mean": self.mean,
            "basis": self.basis,
            **self.scorer._asdict(),
        }

    @classmethod
    def from_tree(
        cls,
        form: Batch,
        categories: tuple[np.ndarray | None, ...],
        source_form: Batch | None,
        mean: np.ndarray,
        basis: np.ndarray,
        bumps: tuple[tuple[np.ndarray, np.ndarray], ...],
        **linear: Any,
    ) -> "VectorClassifier":
        layout = Layout(form, categories)
        scorer = Scorer(bumps=tuple(Bumps(*arrays) for arrays in bumps), **linear)
        if mean.shape != (layout.width,) or scorer.weights.shape[1:] != scorer.bias.shape:
            raise ValueError("the arrays of the classifier do not fit together")
        if not np.isfinite(scorer(mean[None] * 0 @ basis)).all():
            raise ValueError("the classifier holds NaN or infinite values")
        return cls(layout, mean, basis, scorer, source_form)
