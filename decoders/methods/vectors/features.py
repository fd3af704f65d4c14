"""The log as the search sees it: runs for training and to hold out, and features of both."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoders.data.repairs import Repair
from decoders.encoders.networks import Layers, Network
from decoders.methods.vectors.behaviour import Behaviour
from decoders.methods.vectors.chains import Chains, Sample
from decoders.support.whitening import Reader, Whitening

ROWS_PER_COMPONENT = 8
MOST_MOMENTS = 20_000_000  # actions × components²


@dataclass(frozen=True, eq=False)
class Features:
    """Whitened vectors of the training runs, followed by those of the held-out runs.

    `read` gives the same rows before whitening: the observations after `repair`, or what
    `network` makes of those.
    """

    read: Reader
    training: Chains
    held_out: Chains
    whitening: Whitening
    white: np.ndarray
    network: Network | None = None
    source: "Features | None" = None
    repair: Repair | None = None

    @classmethod
    def of(cls, read: Reader, training: Chains, held_out: Chains) -> "Features":
        most = min(len(training) // ROWS_PER_COMPONENT, (MOST_MOMENTS / training.n_actions) ** 0.5)
        whitening = Whitening.fit(read, len(training), max(int(most), 2))
        white = whitening.apply(read, len(training) + len(held_out))
        return cls(read, training, held_out, whitening, white)

    def restricted(self, columns: np.ndarray) -> "Features":
        """The features of these coordinates alone."""
        part = Features.of(lambda rows: self.read(rows)[:, columns], self.training, self.held_out)
        basis = np.zeros((len(self.whitening.mean), part.white.shape[1]))
        basis[columns] = part.whitening.basis
        whitening = replace(self.whitening, basis=basis, spread=part.whitening.spread)
        return replace(self, whitening=whitening, white=part.white, source=self)

    def through(self, network: Network, outputs: np.ndarray) -> "Features":
        """The features of a network's `outputs` for the same rows."""
        learned = Features.of(outputs.__getitem__, self.training, self.held_out)
        return replace(learned, network=network, source=self, repair=self.repair)

    @cached_property
    def behaviour(self) -> Behaviour:
        """One estimate for all features that share a source, so that their scores compare."""
        if self.source is not None:
            return self.source.behaviour
        return Behaviour.estimate(self.white, self.training, self.held_out)

    @property
    def is_trained(self) -> bool:
        """Whether the features come from weights that were fitted to the training runs."""
        return self.network is not None and not (
            isinstance(self.network, Layers) and not self.network.dense
        )

    @property
    def rows(self) -> np.ndarray:
        """Where each row is among the observations of the episodes."""
        return np.concatenate([self.training.rows, self.held_out.rows])

    @property
    def samples(self) -> tuple[Sample, Sample]:
        first, second = np.split(self.white, [len(self.training)])
        return Sample(self.training, first), Sample(self.held_out, second)
