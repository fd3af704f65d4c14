"""Number the distinct values of a batch, and find the numbers of others later."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from decoders.data import batches, streaming
from decoders.data.batches import Batch
from decoders.data.hashing import hashes
from decoders.data.stored import Stored

UNSEEN = -1


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Distinct values, in an order that does not depend on the order they came in."""

    values: Batch

    @classmethod
    def encode(cls, batch: Batch) -> tuple["Vocabulary", np.ndarray]:
        """The vocabulary of a batch, and the int32 number of each of its rows."""
        if isinstance(batch, Stored):  # only its distinct rows are held
            _, first, kind = np.unique(hashes(batch), return_index=True, return_inverse=True)
            vocabulary, codes = cls.encode(batch[first])
            return vocabulary, codes[kind]
        if not isinstance(batch, np.ndarray):
            codes = np.column_stack([cls.encode(leaf)[1] for leaf in batches.leaves(batch)])
            first, codes = _number_rows(codes)
            return cls(batches.take(batch, first)), codes
        if batch.dtype.kind == "f" and not np.isfinite(batch).all():
            raise ValueError("the observations hold NaN or infinite values")
        batch = _as_ids(batch)
        if batch.dtype == object:
            values = sorted(set(batch))
            vocabulary = cls(np.array(values, dtype=object))
            return vocabulary, vocabulary.lookup(batch)
        if batch.ndim == 1 and batch.dtype.kind == "i":
            distinct, codes = number_integers(batch)
            return cls(distinct), codes
        first, codes = _number_rows(batch)
        return cls(batch[first]), codes

    @classmethod
    def union(cls, parts: Sequence["Vocabulary"]) -> tuple["Vocabulary", list[np.ndarray]]:
        """One vocabulary for all the parts, and the new numbers of each part's values."""
        filled = [part for part in parts if len(part)] or parts  # an empty part may be of any form
        whole, codes = cls.encode(batches.concatenate([part.values for part in filled]))
        return whole, np.split(codes, np.cumsum([len(part) for part in parts])[:-1])

    def __len__(self) -> int:
        return batches.length(self.values)

    def lookup(self, observations: Any) -> np.ndarray:
        """The number of each observation, or UNSEEN."""
        batch = batches.as_batch(observations)
        if streaming.is_stored(batch):
            return streaming.mapped(self.lookup, batch)
        if batches.length(batch) == 0:
            return np.empty(0, np.int32)
        batch = batches.apply(_check_form, self.values, batch)
        if not isinstance(batch, np.ndarray):
            parts, combinations = self._parts
            pairs = zip(parts, batches.leaves(batch), strict=True)
            return combinations.lookup(np.column_stack([part.lookup(leaf) for part, leaf in pairs]))
        batch = _as_ids(batch)
        if object in (batch.dtype, self.values.dtype):
            numbers = self._numbers_of_text
            return np.array([numbers.get(text, UNSEEN) for text in batches.as_text(batch)], "i4")
        stored = batch.astype(self.values.dtype)
        keys, wanted = self._keys, stored if self._holds_ids else _as_bytes(stored)
        at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        found = keys[at] == wanted
        if stored.dtype.kind != "f":  # 2.5 or 258 must not pass for the byte 2
            found &= (stored == batch).reshape(len(batch), -1).all(axis=1)
        return np.where(found, at, UNSEEN).astype(np.int32)

    @property
    def _holds_ids(self) -> bool:
        return self.values.ndim == 1 and self.values.dtype.kind == "i"

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.values if self._holds_ids else _as_bytes(self.values)

    @cached_property
    def _numbers_of_text(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(batches.as_text(self.values))}

    @cached_property
    def _parts(self) -> tuple[list["Vocabulary"], "Vocabulary"]:
        parts, codes = zip(*map(self.encode, batches.leaves(self.values)), strict=True)
        return list(parts), Vocabulary(np.column_stack(codes))


def number_integers(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct ids, and the int32 position of each id among them."""
    if len(ids) and ids.min() >= 0 and (top := int(ids.max())) < 4 * len(ids):
        present = np.zeros(top + 1, bool)
        present[ids[: 32 * len(present)]] = True  # which is enough if all ids are common
        if not present.all():
            present[ids[32 * len(present) :]] = True
        if present.all():
            return np.arange(len(present)), ids.astype(np.int32)
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[ids]

    import pyarrow as pa  # its hash table makes scattered ids nearly as cheap as dense ones

    encoded = pa.array(ids).dictionary_encode()
    distinct, rank = np.unique(np.asarray(encoded.dictionary), return_inverse=True)
    return distinct.astype(np.int64), rank.astype(np.int32)[np.asarray(encoded.indices)]


def _as_ids(batch: np.ndarray) -> np.ndarray:
    """Scalars that are whole numbers as signed integers, or as text if they do not fit."""
    if batch.ndim > 1 or batch.dtype.kind in "iO" or not len(batch):
        return batch
    if batch.dtype.kind == "f":
        is_whole = np.all((batch == np.round(batch)) & (np.abs(batch) <= 2**53))
        return batch.astype(np.int64) if is_whole else batch
    return batch.astype(np.int64) if int(batch.max()) < 2**63 else batches.as_text(batch)


def _as_bytes(array: np.ndarray) -> np.ndarray:
    """Each row as one sortable value."""
    if array.dtype.kind == "f":
        array = array + 0.0  # -0.0 equals 0.0 but has other bytes
    flat = np.ascontiguousarray(array).reshape(len(array), math.prod(array.shape[1:]))
    if not flat.shape[1]:
        raise ValueError("the observations are empty arrays")
    return flat.view(np.dtype((np.void, flat.shape[1] * flat.itemsize))).ravel()


def _number_rows(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, first, codes = np.unique(_as_bytes(array), return_index=True, return_inverse=True)
    return first, codes.astype(np.int32)


def _check_form(known: np.ndarray, given: np.ndarray) -> np.ndarray:
    if given.shape[1:] != known.shape[1:]:
        raise ValueError(
            f"expected a batch of observations of shape {known.shape[1:]}, "
            f"got observations of shape {given.shape[1:]}"
        )
    if given.dtype.kind == "f" and not np.isfinite(given).all():
        raise ValueError("the observations hold NaN or infinite values")
    return given
