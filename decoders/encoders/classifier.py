"""The classifier that generalises to new vectors and images."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from decoders.data import batches
from decoders.data.batches import Batch
from decoders.data.repairs import Repair
from decoders.data.vectors import Layout, encode
from decoders.encoders.base import Encoder
from decoders.encoders.networks import Layers, Network, network_from_tree, network_to_tree
from decoders.encoders.novelty import Region
from decoders.encoders.radial import RadialBasis
from decoders.encoders.scorer import Scorer, features_of, softmax
from decoders.support.chunking import chunks
from decoders.support.whitening import Whitening


@dataclass(frozen=True, eq=False)
class VectorClassifier(Encoder):
    """Scores `(x - mean) @ basis`, where x is an observation as a vector, or its encoding.

    With an `encoder`, `layout` describes its output and `source_form` the observations. With a
    `network`, x is what that makes of the vector. An x outside any of `regions` is unseen.
    A `repair` comes before the network.
    """

    kind: ClassVar[str] = "vectors"

    layout: Layout
    mean: np.ndarray
    basis: np.ndarray
    scorer: Scorer
    source_form: Batch | None = None
    encoder: Callable[[Any], Any] | None = None
    network: Network | None = None
    regions: tuple[Region, ...] = ()
    repair: Repair | None = None

    @classmethod
    def of(cls, layout: Layout, whitening: Whitening, scorer: Scorer) -> "VectorClassifier":
        basis = whitening.basis
        if not scorer.radial:  # two linear maps make one
            basis = basis @ scorer.weights
            scorer = scorer._replace(weights=np.eye(len(scorer.bias), dtype=np.float32))
        return cls(layout, whitening.mean, basis, scorer)

    @property
    def n_states(self) -> int:
        return len(self.scorer.bias)

    @property
    def is_approximate(self) -> bool:
        """Whether the states are cells of a continuous state."""
        return bool(self.scorer.continuous)

    def predict_proba(self, observations: Any) -> np.ndarray:
        batch = self._conform(observations)
        proba = np.empty((batches.length(batch), self.n_states))
        for rows, centred in self._centred(batch):
            white = centred @ self.basis
            log_odds = self.scorer.log_odds(features_of(white, self.scorer.radial))
            proba[rows] = softmax(log_odds, self.scorer.sharpness)
        return proba

    def unseen(self, observations: Any) -> np.ndarray:
        return self.novelty(observations) > 1

    def novelty(self, observations: Any) -> np.ndarray:
        batch = self._conform(observations)
        found = np.zeros(batches.length(batch))
        is_bytes = all(part.dtype.itemsize == 1 for part in batches.leaves(batch))
        is_single = is_bytes and self.network is None and self.encoder is None
        regions = self._single_regions if is_single else self.regions
        for rows, centred in self._centred(batch) if regions else ():
            centred = centred.astype(np.float32) if is_single else centred
            found[rows] = np.max([region.excess(centred) for region in regions], axis=0)
            if self.repair is not None:  # one wild cell is a fault, and many are something new
                vectors = self._vectors(batches.take(batch, rows))
                is_wild = (vectors < self.repair.low) | (vectors > self.repair.high)
                found[rows][is_wild.mean(axis=1) >= 0.5] = np.inf
        return found

    @cached_property
    def _single_regions(self) -> list[Region]:
        """In single precision, which is twice as quick, and enough for pictures of bytes."""
        return [Region(p.astype("f"), c.astype("f"), reach) for p, c, reach in self.regions]

    def _centred(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        for rows in chunks(
            batches.length(batch), max(self.layout.width, *self.scorer.weights.shape)
        ):
            vectors = self._vectors(batches.take(batch, rows))
            vectors = vectors if self.repair is None else self.repair(vectors)
            yield rows, (vectors if self.network is None else self.network(vectors)) - self.mean

    def _conform(self, observations: Any) -> Batch:
        batch = batches.as_batch(observations)
        layout = self.layout if self.source_form is None else Layout(self.source_form, ())
        return layout.conform(batch) if batches.length(batch) else batch

    def _vectors(self, batch: Batch) -> np.ndarray:
        if self.encoder is not None:
            batch = encode(self.encoder, batch)
            if batch.shape[1] != self.layout.width:
                raise ValueError(
                    f"the encoder returned {batch.shape[1]:,} features, but the one that this "
                    f"abstraction was learned with returned {self.layout.width:,}"
                )
        return self.layout.vectors(batch, may_lack=self.repair is not None)

    def to_tree(self) -> dict[str, Any]:
        return {
            "form": self.layout.form,
            "categories": self.layout.categories,
            "source_form": self.source_form,
            "mean": self.mean,
            "basis": self.basis,
            "weights": self.scorer.weights,
            "bias": self.scorer.bias,
            "bumps": self.scorer.radial,
            "sharpness": self.scorer.sharpness,
            "continuous": self.scorer.continuous,
            "network": self.network and network_to_tree(self.network),
            "regions": self.regions,
            "repair": self.repair,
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
        network: dict[str, Any] | None = None,
        regions: tuple[tuple[np.ndarray, np.ndarray, float], ...] = (),
        repair: tuple[np.ndarray, ...] | None = None,
        **linear: Any,
    ) -> "VectorClassifier":
        layout = Layout(form, categories)
        scorer = Scorer(radial=tuple(RadialBasis(*arrays) for arrays in bumps), **linear)
        learned, probe = network and network_from_tree(network), np.zeros((1, layout.width))
        mending = None if repair is None else Repair(*repair)
        if mending and not mending.fits(layout.width):
            raise ValueError("the repair of the classifier does not fit it")
        if learned:
            probe = learned(probe) if isinstance(learned, Layers) else mean[None]
        if mean.shape != probe.shape[1:] or scorer.weights.shape[1:] != scorer.bias.shape:
            raise ValueError("the arrays of the classifier do not fit together")
        known = tuple(Region(*parts) for parts in regions)
        if not all(region.fits(len(mean)) for region in known):
            raise ValueError("the regions of the classifier do not fit it")
        if not np.isfinite(scorer((probe - mean) @ basis)).all():
            raise ValueError("the classifier holds NaN or infinite values")
        return cls(layout, mean, basis, scorer, source_form, None, learned or None, known, mending)
