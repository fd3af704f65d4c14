"""Turn observations of any form into rows of numbers."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.episodes import Episodes
from decoders.data.repairs import Repair
from decoders.data.stored import Stored
from decoders.data.vocabulary import Vocabulary
from decoders.support.limits import require_at_most

Encoder = Callable[[Any], Any]

MAX_WIDTH = 100_000
MAX_MAGNITUDE = 1e30
MAX_CATEGORIES = 256
ENCODER_BATCH = 256


@dataclass(frozen=True, eq=False)
class Layout:
    """How the parts of an observation make one vector.

    Attributes:
        form: An empty batch with the parts and shapes of the observations.
        categories: For each part that is an id or a word, the values that get a one-hot
            coordinate. None for the others.
    """

    form: Batch
    categories: tuple[np.ndarray | None, ...]

    @classmethod
    def of(cls, observations: Batch) -> "Layout":
        form = batches.apply(lambda part: np.empty((0, *part.shape[1:])), observations)
        layout = cls(form, tuple(map(_categories, batches.leaves(observations))))
        if not 0 < layout.width <= MAX_WIDTH:
            raise ValueError(
                f"an observation has {layout.width:,} numbers, and the decoder takes 1 to "
                f"{MAX_WIDTH:,}: shrink them, or pass an encoder"
            )
        return layout

    @cached_property
    def width(self) -> int:
        parts = zip(batches.leaves(self.form), self.categories, strict=True)
        return sum(math.prod(part.shape[1:]) if ids is None else len(ids) for part, ids in parts)

    def conform(self, observations: Batch) -> Batch:
        """The batch with its parts in the known order, or an error that says how it differs."""
        return batches.apply(_same_shape, self.form, observations)

    def vectors(self, observations: Batch, *, may_lack: bool = False) -> np.ndarray:
        """A batch that conforms, as (N, width) of any numeric type.

        A cell that is NaN is refused, unless the caller `may_lack` some.
        """
        columns = []
        for part, known in zip(batches.leaves(observations), self._vocabularies, strict=True):
            if known is None:
                columns.append(as_numbers(part).reshape(len(part), -1))
            else:
                columns.append(known.lookup(part)[:, None] == np.arange(len(known)))
        rows = columns[0] if len(columns) == 1 else np.hstack(columns)
        require_numbers(
            np.where(np.isnan(rows), 0, rows) if may_lack and rows.dtype.kind == "f" else rows
        )
        return rows

    @cached_property
    def _vocabularies(self) -> list[Vocabulary | None]:
        return [None if ids is None else Vocabulary(ids) for ids in self.categories]


def filled(episodes: Episodes) -> Episodes:
    """The episodes with each missing cell set to what the rest of its row suggests."""

    def fill(part: Any) -> Any:
        if part.dtype.kind != "f" or not (is_large or np.isnan(part).any()):
            return part
        sample = part[Repair.sample(len(part), part[:1].size)]
        filling = partial(_filled, Repair.of(sample.reshape(len(sample), -1)))
        return Stored.of([part]).through(filling) if is_large and part.ndim > 1 else filling(part)

    # A large log is filled as it is read, which spares a pass to look for missing cells.
    if not ((is_large := streaming.is_large(episodes.observations)) or episodes.is_unlogged.any()):
        return episodes
    return replace(episodes, observations=batches.apply(fill, episodes.observations))


def _filled(repair: Repair, part: np.ndarray) -> np.ndarray:
    if not np.isnan(part).any():
        return part
    return repair.filled(part.reshape(len(part), -1)).reshape(part.shape)


def as_numbers(part: np.ndarray) -> np.ndarray:
    """Text as numbers, if all of it is. A lone column of a CSV file is read as text."""
    if part.dtype == object:
        with suppress(ValueError):
            return part.astype(float)
    return part


def require_numbers(part: np.ndarray) -> None:
    if part.dtype.kind not in "biuf":
        raise ValueError("expected observations that are real numbers")
    if part.dtype.kind == "f" and part.size and not isinstance(part, Stored):  # until it is read
        largest = max(float(part.max()), -float(part.min()))
        if not math.isfinite(largest):
            raise ValueError("the observations hold NaN or infinite values")
        if largest > MAX_MAGNITUDE:
            raise ValueError(f"the observations hold values beyond ±{MAX_MAGNITUDE:g}")


def encode(encoder: Encoder, observations: Batch) -> np.ndarray:
    """The user's features of a batch, as (N, d). The encoder is given a few rows at a time."""
    total = batches.length(observations)
    for part in batches.leaves(observations):
        if part.dtype.kind == "f":
            require_numbers(part)
    features = np.empty((0, 0))
    for start in range(0, total, ENCODER_BATCH):
        size = min(ENCODER_BATCH, total - start)
        # A copy, since an encoder may well normalise its input in place.
        rows = batches.take(observations, np.arange(start, start + size))
        found = np.asarray(encoder(rows))
        if found.shape[:1] != (size,) or found.dtype.kind not in "biuf":
            raise ValueError(
                f"the encoder must return one row of numbers for each observation; for {size} it "
                f"returned {found.dtype} values of shape {found.shape}"
            )
        if not np.isfinite(found).all():
            raise ValueError("the encoder returned NaN or infinite values")
        found = found.reshape(size, -1)
        if not start:
            require_at_most(found.shape[1], MAX_WIDTH, "features from the encoder")
            features = np.empty((total, found.shape[1]), np.result_type(found, np.float32))
        if found.shape[1] != features.shape[1]:
            raise ValueError("the encoder returned rows of different lengths")
        features[start : start + size] = found
    return features


def _categories(part: np.ndarray) -> np.ndarray | None:
    if part.ndim > 1 or part.dtype.kind not in "iuO":
        require_numbers(part)
        return None
    values = Vocabulary.encode(part)[0].values
    if len(values) <= MAX_CATEGORIES:
        return values
    if (part := as_numbers(part)).dtype == object:
        raise ValueError(
            f"the observations hold {len(values):,} different texts, too many to treat as "
            "categories: pass an encoder, or leave that part out with keys="
        )
    require_numbers(part)
    return None


def _same_shape(known: np.ndarray, given: np.ndarray) -> np.ndarray:
    if given.shape[1:] != known.shape[1:]:
        raise ValueError(
            f"expected a batch of observations of shape {known.shape[1:]}, "
            f"got observations of shape {given.shape[1:]}"
        )
    return given
